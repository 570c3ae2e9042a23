"""Finished work on disk, under a key of its settings, its images' content and the code that made it."""

import hashlib
import inspect
import json
import os
import platform
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, TypeVar

import cv2

import rfbof
from rfbof.core.errors import RfbofError, warn
from rfbof.core.files import cache_folder
from rfbof.core.kinds import registered_kinds
from rfbof.core.schema import Record
from rfbof.core.storage import load_record, save_record

Cached = TypeVar("Cached", bound=Record)

DEFAULT_LIMIT_GB = 2.0
LIBRARIES = (
    "numpy",
    "numba",
    "onnxruntime",
    "pillow",
    "pillow-heif",
    "PyWavelets",
    "scikit-learn",
    "scipy",
    "tifffile",
)
PRESENTATION = ("cli", "report")  # Packages that cannot change a result.
TRIMMED_SHARE = 0.9

_bytes_used: dict[Path, int] = {}
_counting = threading.Lock()


@cache
def versions() -> dict[str, str]:
    found = {"rfbof": rfbof.__version__, "python": platform.python_version(), "opencv": cv2.__version__}
    for name in LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def digest(*things: Any) -> str:
    """A digest of JSON values and settings."""
    text = json.dumps(things, default=lambda settings: [type(settings).__name__, settings.model_dump()])
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _code_digest() -> str:
    package = Path(rfbof.__file__).parent
    files = [path for path in sorted(package.glob("*/*.py")) if path.parent.name not in PRESENTATION]
    return digest(versions(), [hashlib.sha256(path.read_bytes()).hexdigest() for path in files])


# Taken on import, so that it describes the code that is running even if the files are then edited.
CODE_DIGEST = _code_digest()


@cache
def _outside_code(kind: type) -> str:
    """The source file of a kind that is registered from outside the package."""
    try:
        return digest(Path(inspect.getfile(kind)).read_text(errors="replace"))
    except (OSError, TypeError):  # Typed at a prompt, so nothing can show that it is the same in another process.
        return uuid.uuid4().hex


def size_limit() -> int:
    text = os.environ.get("RFBOF_CACHE_GB") or str(DEFAULT_LIMIT_GB)
    try:
        return int(float(text) * 10**9)
    except (ValueError, OverflowError):
        raise RfbofError(f"RFBOF_CACHE_GB is '{text}'. Give a number of gigabytes, such as 2.") from None


@dataclass(frozen=True)
class Cache:
    """A store of records. With `fresh`, nothing is read, but what is computed is still kept.

    With `not_before`, only what was kept since that time is read.
    """

    fresh: bool = False
    not_before: float = 0
    folder: Path = field(default_factory=lambda: cache_folder() / "units")

    def path_of(self, kind: type[Record], key: Any) -> Path:
        outside = [_outside_code(one) for one in registered_kinds() if not one.__module__.startswith("rfbof.")]
        return self.folder / f"{digest(CODE_DIGEST, outside, key)}.{kind.__name__.lower()}.rfbof"

    def get(self, kind: type[Cached], key: Any) -> Cached | None:
        if self.fresh:
            return None
        path = self.path_of(kind, key)
        with suppress(RfbofError, OSError):  # Missing, damaged or just evicted: it is computed again.
            if path.stat().st_mtime < self.not_before:
                return None
            record = load_record(path, kind)
            with suppress(OSError):
                os.utime(path)
            return record
        return None

    def put(self, key: Any, result: Record) -> None:
        try:
            save_record(result, self.path_of(type(result), key), is_precious=False)
        except OSError as error:
            warn(
                f"Finished work cannot be kept in {self.folder} ({error.strerror}). Set RFBOF_CACHE to another folder."
            )

    def put_within_limit(self, key: Any, result: Record) -> None:
        """For many small entries, in any command. Their sizes are added up, and the folder is seldom listed."""
        self.put(key, result)
        with _counting, suppress(OSError):
            if self.folder in _bytes_used:
                _bytes_used[self.folder] += self.path_of(type(result), key).stat().st_size
            else:
                _bytes_used[self.folder] = sum(size for _, size in self.entries())
            if _bytes_used[self.folder] > (limit := size_limit()):
                _bytes_used[self.folder] = int(TRIMMED_SHARE * limit)
                self.trim(_bytes_used[self.folder])

    def entries(self) -> list[tuple[Path, int]]:
        """Each entry and its size, most recently used first."""
        found = []
        for path in self.folder.glob("*.rfbof"):
            with suppress(OSError):
                found.append((path, path.stat()))
        return [(path, stat.st_size) for path, stat in sorted(found, key=lambda entry: -entry[1].st_mtime_ns)]

    def trim(self, limit: int) -> None:
        """Remove the least recently used entries that do not fit in `limit` bytes."""
        for path, size in self.entries():
            if size <= limit:
                limit -= size
            else:
                with suppress(OSError):
                    path.unlink()
