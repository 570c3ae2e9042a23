"""Parts of a job, kept in the cache only until the job is done, so that one that was stopped resumes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from rfbof.core.cache import Cache, size_limit
from rfbof.core.progress import announce_once
from rfbof.core.schema import Record

Saved = TypeVar("Saved", bound=Record)


class Checkpoints:
    """A store for one job. Once it holds as much as the cache may, it keeps what it has and takes no more."""

    def __init__(self, job: str) -> None:
        self._job = job
        self._cache = Cache()
        self._room = size_limit()
        self._paths: list[Path] = []
        self._cache.trim(self._room)  # Jobs that were stopped and never resumed must not pile up.

    def _count(self, kind: type[Record], key: Any) -> None:
        path = self._cache.path_of(kind, (self._job, key))
        with suppress(OSError):
            self._room -= path.stat().st_size
            self._paths.append(path)

    def get(self, kind: type[Saved], key: Any) -> Saved | None:
        if saved := self._cache.get(kind, (self._job, key)):
            announce_once("Resuming from a run that was stopped.")
            self._count(kind, key)
        return saved

    def put(self, key: Any, result: Record) -> None:
        if self._room > 0:
            self._cache.put((self._job, key), result)
            self._count(type(result), key)

    @contextmanager
    def until_done(self) -> Iterator[None]:
        """What is kept or found inside the block is removed if that ends without an error."""
        first, room = len(self._paths), self._room
        yield
        for path in self._paths[first:]:
            with suppress(OSError):
                path.unlink()
        del self._paths[first:]
        self._room = room


@dataclass(frozen=True)
class Shelf(Generic[Saved]):
    """The numbered checkpoints of one step."""

    checkpoints: Checkpoints
    kind: type[Saved]
    step: Any
    is_final: Callable[[Saved], bool] = lambda _: True  # Whether doing it again would give the same.

    def get(self, number: int) -> Saved | None:
        return self.checkpoints.get(self.kind, (self.step, number))

    def put(self, number: int, result: Saved) -> None:
        if self.is_final(result):
            self.checkpoints.put((self.step, number), result)
