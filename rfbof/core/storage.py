"""The one file format for models, indexes and cached work: an uncompressed zip of JSON and .npy arrays."""

import json
import math
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import ValidationError

from rfbof import __version__
from rfbof.core.errors import RfbofError
from rfbof.core.files import check_writable, replacing
from rfbof.core.schema import Record, UnknownKind

FORMAT_VERSION = 2
ARRAY = "$array"
FIRST_NAME_OFFSET = 30  # Where a zip's first member's name starts.

Stored = TypeVar("Stored", bound=Record)
Migration = Callable[[dict[str, Any]], dict[str, Any]]


def _manifest_name(kind: type[Record]) -> str:
    return f"rfbof-{kind.__name__.lower()}.json"


def _first_member(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(100)[FIRST_NAME_OFFSET:].decode("latin-1")


def stored_kind(path: Path) -> str:
    """Such as "model" or "index". Anything else for a file that is not ours."""
    return _first_member(path).removeprefix("rfbof-").partition(".json")[0]


def stored_format(path: Path) -> int:
    """Of a file that has been loaded, and so is whole."""
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(archive.namelist()[0]))["format"]


def check_destination(path: Path, kind: type[Record]) -> None:
    """Refuse, before the long work, an output path that cannot be written or that holds something else."""
    is_taken = path.is_file() and path.stat().st_size > 0
    if path.is_dir() or (is_taken and not _first_member(path).startswith(_manifest_name(kind))):
        what = kind.__name__.lower()
        raise RfbofError(f"{path} exists and is not an rfbof {what}. Remove it or choose another name.")
    check_writable(path.parent)


def save_record(record: Record, path: Path) -> None:
    arrays: list[np.ndarray] = []

    def set_aside(array: np.ndarray) -> dict[str, str]:
        arrays.append(array)
        return {ARRAY: f"{len(arrays) - 1}.npy"}

    manifest = {"format": FORMAT_VERSION, "written_by": __version__, "content": record.model_dump()}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_manifest_name(type(record))), json.dumps(manifest, default=set_aside))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        # A header must not make us allocate more than the file holds.
        if member.tell() + math.prod(shape) * dtype.itemsize != archive.getinfo(name).file_size:
            raise ValueError("an array is not of its stated size")
    with archive.open(name) as member:
        return np.lib.format.read_array(member, allow_pickle=False)


def _read(archive: zipfile.ZipFile, path: Path, kind: type[Stored], from_format_1: Migration | None) -> Stored:
    members = archive.infolist()
    if any(m.compress_type for m in members) or sum(m.file_size for m in members) > path.stat().st_size:
        raise ValueError("it is compressed or cut short")
    unread = set(archive.namelist())

    def restore(value: dict[str, Any]) -> Any:
        if list(value) != [ARRAY]:
            return value
        unread.remove(value[ARRAY])
        return _read_array(archive, value[ARRAY])

    manifest = json.loads(archive.read(_manifest_name(kind)), object_hook=restore)
    if manifest["format"] > FORMAT_VERSION:
        raise RfbofError(
            f"{path} is in format {manifest['format']}, from a newer rfbof; this one reads up to {FORMAT_VERSION}. "
            "Upgrade rfbof."
        )
    content = manifest["content"]
    if manifest["format"] == 1 and from_format_1:
        content = from_format_1(content)
    try:
        return kind.model_validate(content)
    except ValidationError as failure:
        cause = failure.errors()[0].get("ctx", {}).get("error")
        if isinstance(cause, UnknownKind):
            raise RfbofError(f"{path} needs a kind that is not registered here, or is damaged: {cause}") from failure
        raise


def _check_kind(path: Path, kind: type[Record]) -> None:
    what = kind.__name__.lower()
    if not path.is_file():
        raise RfbofError(f"There is no {what} file at {path}.")
    if not _first_member(path).startswith(_manifest_name(kind)):
        other = stored_kind(path)
        actual = f"It is an rfbof {other}." if other in ("model", "index") else "It is damaged or of another kind."
        raise RfbofError(f"{path} is not an rfbof {what}. {actual}")


def load_record(path: Path, kind: type[Stored], from_format_1: Migration | None = None) -> Stored:
    """Read and check a whole file. No code in it is ever run."""
    _check_kind(path, kind)
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(archive, path, kind, from_format_1)
    except (RfbofError, MemoryError):
        raise
    except Exception as error:  # Damage surfaces as almost anything in zipfile, json, NumPy and pydantic.
        raise RfbofError(
            f"{path} is a damaged {kind.__name__.lower()}. Restore it from a copy, or remove it and make it again."
        ) from error
