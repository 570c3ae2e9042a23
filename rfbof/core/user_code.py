"""Python code that a config names. It can be named only inside `allowing_code`, so no stored file ever runs any."""

import hashlib
import importlib
import importlib.util
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import model_validator

from rfbof.core.errors import RfbofError
from rfbof.core.schema import Settings

_is_allowed = ContextVar("is_allowed", default=False)
_importing = threading.Lock()


@contextmanager
def allowing_code(is_allowed: bool) -> Iterator[None]:
    token = _is_allowed.set(is_allowed)
    try:
        yield
    finally:
        _is_allowed.reset(token)


@contextmanager
def blaming(call: str) -> Iterator[None]:
    """Report a failure of the user's code in one message, with its place."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename == call.rpartition(":")[0]]
        place = f" at line {own[-1].lineno}" if own else ""
        raise RfbofError(f"{call} failed{place} ({type(error).__name__}): {error}") from error


def _is_file(source: str) -> bool:
    return source.endswith(".py")


def _source_digest(source: str) -> str:
    """Of the code and the Python files beside it, which it may import. A package's version counts too."""
    file, version = source, ""
    if not _is_file(source):
        file = getattr(importlib.import_module(source), "__file__", None) or ""
        version = str(getattr(sys.modules[source.partition(".")[0]], "__version__", ""))
    files = [Path(file), *sorted(Path(file).parent.glob("*.py"))] if file else []
    contents = b"".join(hashlib.sha256(path.read_bytes()).digest() for path in files)
    return hashlib.sha256(version.encode() + contents).hexdigest()[:32]


def _run_file(path: Path) -> ModuleType:
    """The files beside it can be imported, as a script's can. Any that were before are read again."""
    for neighbour in path.parent.glob("*.py"):
        if (
            getattr(sys.modules.get(neighbour.stem), "__file__", None) == str(neighbour)
            and neighbour.stem != "__main__"
        ):
            del sys.modules[neighbour.stem]
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    module = ModuleType(f"rfbof_user_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), str(path), "exec"), module.__dict__)
    return module


@cache
def _load(call: str, digest: str) -> Callable[..., Any]:
    source, _, name = call.rpartition(":")
    with blaming(call):
        if _source_digest(source) != digest:
            raise ValueError("the code is not the same as when the run began")
        return getattr(_run_file(Path(source)) if _is_file(source) else importlib.import_module(source), name)


class NamesCode(Settings):
    """`call` is "file.py:name" or "module:name". The `digest` of its source is filled in, and so is in every key."""

    call: str
    digest: str = ""

    @model_validator(mode="before")
    @classmethod
    def _pin_code(cls, data: Any) -> Any:
        if not isinstance(data, Mapping) or "call" not in data:
            return data
        source, _, name = str(data["call"]).rpartition(":")
        if not _is_allowed.get():
            raise ValueError(
                "'type: python' names code. If you trust it, pass --allow-code to `rfbof run`. "
                "A model or an index never holds any"
            )
        if not (source and name):
            raise ValueError('\'call\' should be such as "mine.py:describe" or "sklearn.svm:SVC"')
        source = str(Path(source).expanduser().absolute()) if _is_file(source) else source
        with blaming(call := f"{source}:{name}"):
            return {**data, "call": call, "digest": _source_digest(source)}

    def function(self) -> Callable[..., Any]:
        with _importing:
            return _load(self.call, self.digest)


def are_self_contained(settings: Iterable[object]) -> bool:
    """Whether they call no code from outside the package, and so do the same in a new process."""
    return all(type(one).__module__.startswith("rfbof.") and not isinstance(one, NamesCode) for one in settings)
