"""What may be given as a picture: a path, a file's bytes, an open file, a Pillow image or an array."""

import io
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from rfbof.core.errors import RfbofError


@dataclass(frozen=True, eq=False)
class FileContent:
    """What an open file held. A picture is read in several passes and threads, which an open file cannot serve."""

    content: bytes
    name: str | None
    problem: str = ""  # Why a file had no content to give.

    @classmethod
    def of(cls, path: str) -> "FileContent":
        try:
            with _open_path(path) as file:
                return cls(file.read(), path)
        except (OSError, ValueError) as error:
            return cls(b"", path, getattr(error, "strerror", None) or str(error))


Source = str | os.PathLike[str] | bytes | BinaryIO | FileContent | np.ndarray | Image.Image


def as_source(item: Any) -> Source:
    if isinstance(item, bytes | bytearray | memoryview):
        return FileContent(bytes(item), None)
    if not hasattr(item, "read"):
        return item
    if isinstance(item, io.TextIOBase) or getattr(item, "closed", False):
        raise RfbofError("A picture's file must be open, in binary mode: open(path, 'rb').")
    if hasattr(item, "seekable") and item.seekable():
        item.seek(0)
    name = getattr(item, "name", None)
    return FileContent(item.read(), name if isinstance(name, str) else None)


def as_sources(images: Iterable[Source]) -> list[Source]:
    """A list, from any collection of pictures: a stack of arrays, or a table's one column of paths, too."""
    shape: tuple[int, ...] = getattr(images, "shape", ())
    if shape[1:] == (1,) and np.asarray(images).dtype.kind in "OU":
        return list(map(as_source, np.asarray(images)[:, 0]))
    is_one_array = len(shape) == 2 or shape[2:] in ((1,), (3,), (4,))
    is_one_file = isinstance(images, str | os.PathLike | bytes | bytearray) or hasattr(images, "read")
    if is_one_array or is_one_file or not isinstance(images, Iterable):
        raise RfbofError("Pass a list of pictures, even for one: [path] or [array].")
    return list(map(as_source, images))


def path_of(source: Source) -> str | None:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def source_name(source: Source, position: int | None = None) -> str:
    name = source.name if isinstance(source, FileContent) else path_of(source)
    if name is not None:
        return name
    return "An image" if position is None else f"image {position}"


def open_source(source: Source) -> BinaryIO | None:
    """The file behind a source, if it has one."""
    if isinstance(source, FileContent):
        if source.problem:
            raise ValueError(source.problem)
        return io.BytesIO(source.content)
    if isinstance(source, Image.Image):
        # Pillow scrambles an uncompressed TIFF with an orientation when it loads one by path.
        is_unloaded_tiff = source.format == "TIFF" and getattr(source, "tile", None) and not source.tell()
        name = getattr(source, "filename", "")
        return Path(name).open("rb") if is_unloaded_tiff and name else None
    return None if (name := path_of(source)) is None else _open_path(name)


def _open_path(name: str) -> BinaryIO:
    path = Path(name)
    if not path.is_file():
        raise ValueError("it is a folder" if path.is_dir() else "there is no such file")
    return path.open("rb")
