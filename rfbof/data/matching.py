"""Finding the picture that a label file's cell names, in time linear in the rows and the files."""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from rfbof.core.errors import RfbofError
from rfbof.data import names
from rfbof.data.folders import Listing, is_image_name, subfolders
from rfbof.data.table_files import NoLabels

UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts one before a file's own name.
ASK_FOR_FOLDER = "Name the pictures' folder with --image-folder (dataset.image_folder in a config)."


class Mention(NamedTuple):
    """A row of a label file. Its label and role help to choose between files of the same name."""

    line: int
    name: str
    label: str
    role: str


def _key(name: str) -> str:
    return names.as_text(name).casefold().replace("\N{NO-BREAK SPACE}", " ")


def _endings(path: str) -> list[str]:
    """The path, and what is left of it as each leading folder is dropped."""
    steps = path.split("/")
    return ["/".join(steps[start:]) for start in range(len(steps))]


def _folder_before(file: str, written: str) -> str:
    """The folder of `file` that the written path leaves unsaid."""
    return "/".join(file.split("/")[: -1 - written.count("/")])


class PictureFinder:
    """The pictures in and under `folder`, by their path from it. It is walked only if some name needs that."""

    def __init__(self, folder: Path, pictures: Sequence[str] | None = None) -> None:
        self.folder = folder
        self._given = pictures

    def _neighbours(self) -> list[str]:
        """For a label file in a folder of its own, such as meta/ beside images/."""
        parent = self.folder.resolve().parent
        beside = [name for name in subfolders(parent) if names.is_container(name) or names.role_of(name)]
        return [f"../{name}/{picture}" for name in beside for picture in Listing(parent / name).pictures]

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        pictures = self._given
        if pictures is None:
            pictures = list(Listing(self.folder).pictures) or self._neighbours()
        found = defaultdict(list)
        for picture in pictures:
            for ending in _endings(_key(picture)):
                found[ending].append(picture)
                found[ending.rpartition(".")[0]].append(picture)
        return dict(found)

    def _as_written(self, cell: str) -> str | None:
        for spelling in dict.fromkeys([cell, cell.replace("\\", "/")]):
            name = names.as_file_name(spelling)
            if os.path.isfile(os.path.join(self.folder, name)):  # noqa: PTH113, PTH118  # Five times as quick.
                return Path(name).as_posix()
        return None

    def candidates(self, cell: str) -> tuple[str, list[str]]:
        """The longest ending of the cell's path that some pictures have, and those pictures.

        That finds an id with no extension, and a path from another machine or from a web application.
        """
        path = posixpath.normpath(_key(cell).replace("\\", "/").rpartition("?d=")[2])
        endings = _endings(names.without_zero_decimals(path))
        for ending in (*endings, UPLOAD_PREFIX.sub("", endings[-1])):
            if ending in self._by_ending:
                return ending, self._by_ending[ending]
        return path, []

    def knows(self, cell: str) -> bool:
        return bool(cell) and bool(self._as_written(cell) or self.candidates(cell)[1])

    def match(self, path: Path, mentions: Sequence[Mention]) -> list[str]:
        """Each row's picture. One that is not found keeps its name, and is reported with the unreadable ones."""
        found = [self._as_written(mention.name) for mention in mentions]
        if not all(found):
            found = self._search(path, mentions, found)
        if not any(found):
            raise NoLabels(
                f"None of the pictures in {path}, such as '{mentions[0].name}', is in or under {self.folder}. "
                f"{ASK_FOR_FOLDER}"
            )
        return [file or names.as_file_name(mention.name) for mention, file in zip(mentions, found, strict=True)]

    def _search(self, path: Path, mentions: Sequence[Mention], exact: list[str | None]) -> list[str | None]:
        options = [self.candidates(mention.name) for mention in mentions]
        coverage: Counter[str] = Counter()
        for ending, rows in Counter(ending for ending, _ in options).items():
            for folder in {_folder_before(file, ending) for file in self._by_ending.get(ending, ())}:
                coverage[folder] += rows
        # Where most paths are right as they stand, the rest are missing, and a namesake elsewhere is not them.
        are_whole_paths = 2 * sum(map(bool, exact)) > len(mentions)

        found = []
        named_by: dict[str, Mention] = {}
        for mention, file, (ending, files) in zip(mentions, exact, options, strict=True):
            if file is None:
                if are_whole_paths:
                    whole = posixpath.normpath(_key(mention.name).replace("\\", "/"))
                    files = [one for one in files if ending == whole and not _folder_before(one, ending)]
                file = _choose(path, mention, ending, files, coverage)
            if (
                file
                and (first := named_by.setdefault(file, mention)).label != mention.label
                and first.name != mention.name
            ):
                raise RfbofError(
                    f"{path}, lines {first.line} and {mention.line}: '{first.name}' and '{mention.name}' both lead to "
                    f"{file}. {ASK_FOR_FOLDER}"
                )
            found.append(file)
        return found


def _choose(path: Path, mention: Mention, ending: str, files: list[str], coverage: Counter[str]) -> str | None:
    """Among namesakes, the one that the row's role, its label, the other rows, or its exact spelling points to."""

    def folders(file: str) -> list[str]:
        return names.as_text(file).split("/")[:-1]

    def has_role(file: str) -> bool:
        return bool(mention.role) and mention.role in map(names.mentioned_role, folders(file))

    def has_label(file: str) -> bool:
        return mention.label in folders(file)

    def rows_in_folder(file: str) -> int:
        return coverage[_folder_before(file, ending)]

    def is_picture_not_mask(file: str) -> bool:
        return not any(map(names.is_annotation, folders(file)))

    def is_spelt_so(file: str) -> bool:
        return is_image_name(mention.name) and file.endswith(mention.name)

    for merit in (has_role, has_label, is_picture_not_mask, rows_in_folder, is_spelt_so):
        if len(files) > 1:
            best = max(map(merit, files))
            files = [file for file in files if merit(file) == best]
    if len(files) > 1:
        raise RfbofError(
            f"{path}, line {mention.line}: '{mention.name}' could be {files[0]} or {files[1]}. "
            f"Write the whole path. Or: {ASK_FOR_FOLDER}"
        )
    return files[0] if files else None
