"""Records as files, for models and cached work: an uncompressed zip of JSON and .npy arrays."""

import json
import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
from pydantic import ValidationError

from rfbof import __version__
from rfbof.core.errors import RfbofError
from rfbof.core.files import check_writable, replacing
from rfbof.core.schema import Record, UnknownKind

FORMAT_VERSION = 2
ARRAY = "$array"
FIRST_NAME_OFFSET = 30  # Where a zip's first member's name starts.
MAPPED_MAGIC = b"rfbof-index\n"

Stored = TypeVar("Stored", bound=Record)
Migration = Callable[[dict[str, Any]], dict[str, Any]]


def _kind_name(kind: type[Record]) -> str:
    return kind.__name__.lower()


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(100)


def is_mapped(path: Path) -> bool:
    """Whether it is laid out as `mapped_file.py` has it, and not as a zip."""
    return _head(path).startswith(MAPPED_MAGIC)


def stored_kind(path: Path) -> str:
    """Such as "model" or "index". Nothing for a file that is not ours."""
    if is_mapped(path):
        return "index"
    name, suffix, _ = _head(path)[FIRST_NAME_OFFSET:].decode("latin-1").partition(".json")
    return name.removeprefix("rfbof-") if suffix and name.startswith("rfbof-") else ""


def stored_format(path: Path) -> int:
    """Of a zip that has been loaded, and so is whole."""
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(archive.namelist()[0]))["format"]


def check_destination(path: Path, what: str) -> None:
    """Refuse, before the long work, an output path that cannot be written or that holds something else."""
    is_taken = path.is_file() and path.stat().st_size > 0
    if path.is_dir() or (is_taken and stored_kind(path) != what):
        raise RfbofError(f"{path} exists and is not an rfbof {what}. Remove it or choose another name.")
    check_writable(path.parent)


def check_kind(path: Path, what: str) -> None:
    if not path.is_file():
        raise RfbofError(f"There is no {what} file at {path}.")
    if (other := stored_kind(path)) != what:
        actual = f"It is an rfbof {other}." if other in ("model", "index") else "It is damaged or of another kind."
        raise RfbofError(f"{path} is not an rfbof {what}. {actual}")


def check_format(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise RfbofError(
            f"{path} is in format {version}, from a newer rfbof; this one reads up to {FORMAT_VERSION}. Upgrade rfbof."
        )


@contextmanager
def reporting_damage(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except (RfbofError, MemoryError):
        raise
    except Exception as error:  # Damage surfaces as almost anything in zipfile, json, NumPy and pydantic.
        cause = error.errors()[0].get("ctx", {}).get("error") if isinstance(error, ValidationError) else None
        if isinstance(cause, UnknownKind):
            raise RfbofError(f"{path} needs a kind that is not registered here, or is damaged: {cause}") from error
        raise RfbofError(
            f"{path} is a damaged {what}. Restore it from a copy, or remove it and make it again."
        ) from error


def write_record(record: Record, file: IO[bytes]) -> None:
    arrays: list[np.ndarray] = []

    def set_aside(array: np.ndarray) -> dict[str, str]:
        arrays.append(array)
        return {ARRAY: f"{len(arrays) - 1}.npy"}

    manifest = {"format": FORMAT_VERSION, "written_by": __version__, "content": record.model_dump()}
    with zipfile.ZipFile(file, "w") as archive:
        first = zipfile.ZipInfo(f"rfbof-{_kind_name(type(record))}.json")
        archive.writestr(first, json.dumps(manifest, default=set_aside))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def save_record(record: Record, path: Path, *, is_precious: bool = True) -> None:
    with replacing(path, is_precious=is_precious) as file:
        write_record(record, file)


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        # A header must not make us allocate more than the file holds.
        if member.tell() + math.prod(shape) * dtype.itemsize != archive.getinfo(name).file_size:
            raise ValueError("an array is not of its stated size")
    with archive.open(name) as member:
        return np.lib.format.read_array(member, allow_pickle=False)


def read_manifest(file: IO[bytes]) -> dict[str, Any]:
    """With each array in its place. No code in the file is ever run."""
    length = file.seek(0, 2)
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if any(member.compress_type for member in members) or sum(member.file_size for member in members) > length:
            raise ValueError("it is compressed or cut short")
        unread = set(archive.namelist())

        def restore(value: dict[str, Any]) -> Any:
            if list(value) != [ARRAY]:
                return value
            unread.remove(value[ARRAY])
            return _read_array(archive, value[ARRAY])

        return json.loads(archive.read(members[0]), object_hook=restore)


def load_record(path: Path, kind: type[Stored], from_format_1: Migration | None = None, what: str = "") -> Stored:
    """Read and check a whole file. `what` it is called, if not by the name of its `kind`."""
    what = what or _kind_name(kind)
    check_kind(path, what)
    with reporting_damage(path, what), path.open("rb") as file:
        manifest = read_manifest(file)
        check_format(path, manifest["format"])
        content = manifest["content"]
        if manifest["format"] == 1 and from_format_1:
            content = from_format_1(content)
        return kind.model_validate(content)
