"""Copying pictures into a folder for each class. Nothing is ever moved or replaced."""

import filecmp
import itertools
import re
import shutil
from pathlib import Path

from rfbof.data.names import as_file_name

# What would leave the folder, hide the file, or be refused by some file system.
UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^[. ]|[. ]$')
MOST_NAME_BYTES = 200


def folder_name(label: str) -> str:
    safe = UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", label)
    shortened = safe.encode(errors="surrogateescape")[:MOST_NAME_BYTES]
    return as_file_name(safe if len(shortened) < MOST_NAME_BYTES else shortened.decode(errors="ignore"))


def copy_into(picture: Path, label: str, target: Path) -> None:
    """Under its own name or, if another picture has that, with a number. One that is there already is left."""
    folder = target / folder_name(label)
    folder.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        copy = folder / (picture.name if number == 1 else f"{picture.stem}-{number}{picture.suffix}")
        try:
            file = copy.open("xb")
        except FileExistsError:
            if copy.is_file() and filecmp.cmp(picture, copy, shallow=False):
                return
            continue
        try:
            with file, picture.open("rb") as original:
                shutil.copyfileobj(original, file)
            shutil.copystat(picture, copy)
        except BaseException:
            copy.unlink()  # Half a picture would pass for a whole one.
            raise
        return
