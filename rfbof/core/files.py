"""Where things are kept, and writing a file so that it is whole or absent."""

import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_cache_path

from rfbof.core.errors import RfbofError

ABANDONED_AFTER_SECONDS = 3600


def data_folder() -> Path:
    return Path(os.environ.get("RFBOF_DATA") or user_cache_path("rfbof") / "data").expanduser()


def cache_folder() -> Path:
    return Path(os.environ.get("RFBOF_CACHE") or user_cache_path("rfbof") / "work").expanduser()


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise RfbofError(f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, 'CSV UTF-8').") from None


def check_writable(folder: Path) -> None:
    """Refuse an output folder that cannot be made or written, before the long work."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        problem = "cannot be written" if existing.is_dir() else "is a file, not a folder"
        raise RfbofError(f"{existing} {problem}. Choose another place for the output.")


def check_output(path: Path, option: str, suffixes: tuple[str, ...]) -> None:
    """Refuse, before the long work, a place that cannot be written or that holds another kind of file."""
    check_writable(path.parent)
    if path.is_dir() or (path.exists() and path.suffix.lower() not in suffixes):
        raise RfbofError(f"{option} would replace {path}. Give a name that ends in {suffixes[0]}.")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="surrogateescape"))


@cache
def _remove_abandoned(folder: Path) -> None:
    """Clear what a killed process left, once for each folder."""
    for leftover in folder.glob(".rfbof-*.partial"):
        with suppress(OSError):
            if time.time() - leftover.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                leftover.unlink()


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """A write that fails, as on a full disk, does not itself say to which file."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


@contextmanager
def replacing(path: Path, *, is_precious: bool = True) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only once whole: on the disk itself, if it cannot be made again."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(path.parent)
    partial = path.with_name(f".rfbof-{uuid.uuid4().hex}.partial")
    try:
        with naming(path), partial.open("xb") as file:
            with suppress(OSError):  # There may be no file yet, or a disk without permissions.
                shutil.copymode(path, partial)
            yield file
            file.flush()
            if is_precious:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
