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
SYSTEM_NAMES = frozenset({"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})


def is_image_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    visible = (entry for entry in os.scandir(folder) if entry.name[0] != "." and entry.name not in SYSTEM_NAMES)
    return sorted(visible, key=lambda entry: os.fsencode(entry.name))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()


def subfolders(folder: Path) -> list[str]:
    """Visible subfolders in byte order, without links that lead back up."""
    here = folder.resolve()
    return [e.name for e in _entries(folder) if _is_folder(e) and not here.is_relative_to(Path(e).resolve())]


def find_images(root: Path) -> list[str]:
    """Every picture under `root`, once, as a relative path, in byte order. A link yields to the file that it names."""
    top = root.resolve()
    seen, found = {str(folder) for folder in (top, *top.parents)}, []
    links: list[tuple[os.DirEntry[str], str]] = []

    def visit(real: str, name: str, is_folder: bool) -> None:
        if real not in seen:
            seen.add(real)
            if is_folder:
                walk(real, f"{name}/")
            elif is_image_name(name):
                found.append(name)

    def walk(folder: str, prefix: str) -> None:
        for entry in _entries(folder):
            if entry.is_symlink():
                links.append((entry, prefix + entry.name))
            elif entry.is_dir() or is_image_name(entry.name):
                visit(entry.path, prefix + entry.name, entry.is_dir())

    walk(str(top), "")
    for entry, name in links:  # The list grows as linked folders are walked.
        visit(os.path.realpath(entry), name, _is_folder(entry))
    return sorted(found, key=os.fsencode)


def expand_paths(paths: Iterable[str | os.PathLike[str]]) -> Iterator[str]:
    """Files as they were given, and the pictures inside folders."""
    for path in map(Path, paths):
        if not path.is_dir():
            yield str(path)
        elif names := find_images(path):
            yield from (str(path / name) for name in names)
        else:
            raise RfbofError(f"There are no pictures in {path}.")
