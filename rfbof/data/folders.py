"""Finding pictures in folders."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from rfbof.core.errors import RfbofError

_READABLE = (
    "apng avif bmp dib gif heic heif hif j2k jfif jp2 jpe jpeg jpf jpg jpx mpo pbm pgm png pnm ppm tif tiff webp"
)
# Pictures that cannot be read are still found, so that they are named instead of silently left out.
_UNSUPPORTED = "arw cr2 cr3 dcm dng exr jxl nef orf psd raf rw2 svg tga"
IMAGE_SUFFIXES = frozenset(f".{suffix}" for suffix in f"{_READABLE} {_UNSUPPORTED}".split())
# What operating systems and file servers keep beside people's files, in lower case. Hidden names are skipped too.
SYSTEM_NAMES = frozenset(
    {"__macosx", "__pycache__", "lost+found", "system volume information", "thumbs.db", "desktop.ini"}
    | {"$recycle.bin", "recycler", "#recycle", "@recycle", "network trash folder", "temporary items"}
    | {"@eadir", "@__thumb", "#snapshot", "@recently-snapshot"}
)


def is_image_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_NAMES


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    visible = (entry for entry in os.scandir(folder) if not _is_clutter(entry.name))
    return sorted(visible, key=lambda entry: os.fsencode(entry.name))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()


def subfolders(folder: Path) -> list[str]:
    """Visible subfolders in byte order, without links that lead back up."""
    here = folder.resolve()
    return [e.name for e in _entries(folder) if _is_folder(e) and not here.is_relative_to(Path(e).resolve())]


class Listing:
    """Everything under a folder, by its path from there. Links are followed, and no folder is walked twice."""

    def __init__(self, root: Path) -> None:
        self.pictures: dict[str, str] = {}  # With the real path of each. A link comes after the file that it names.
        self.other_files: list[str] = []
        self.repeated_folders: dict[str, str] = {}  # Links to a folder that was walked under another name.
        top = root.resolve()
        self._walked = {str(folder): "" for folder in (top, *top.parents)}
        self._links: list[tuple[os.DirEntry[str], str]] = []
        self._walk(str(top), "")
        for entry, name in self._links:  # The list grows as linked folders are walked.
            self._visit(os.path.realpath(entry), name, _is_folder(entry))

    def _walk(self, folder: str, prefix: str) -> None:
        for entry in _entries(folder):
            if entry.is_symlink():
                self._links.append((entry, prefix + entry.name))
            else:
                self._visit(entry.path, prefix + entry.name, entry.is_dir())

    def _visit(self, real: str, name: str, is_folder: bool) -> None:
        if is_folder and real not in self._walked:
            self._walked[real] = name
            self._walk(real, f"{name}/")
        elif is_folder:
            self.repeated_folders[name] = self._walked[real]
        elif is_image_name(name):
            self.pictures[name] = real
        else:
            self.other_files.append(name)


def find_images(root: Path) -> list[str]:
    """Every picture under `root`, once, as a relative path, in byte order. A link yields to the file that it names."""
    first_names: dict[str, str] = {}
    for name, real in Listing(root).pictures.items():
        first_names.setdefault(real, name)
    return sorted(first_names.values(), key=os.fsencode)


def expand_paths(paths: Iterable[str | os.PathLike[str]]) -> Iterator[str]:
    """Files as they were given, and the pictures inside folders."""
    for path in map(Path, paths):
        if not path.is_dir():
            yield str(path)
        elif names := find_images(path):
            yield from (str(path / name) for name in names)
        else:
            raise RfbofError(f"There are no pictures in {path}.")
