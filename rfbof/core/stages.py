"""The one way in which equal work is done once.

A stage is a function `stage(subject, *settings)`. Its key is the subject's key, its own name and those arguments.
It is given nothing else, so no setting can be missing from the key.
"""

import threading
import time
from collections.abc import Callable, Hashable, Sequence
from functools import wraps
from typing import Any, Protocol, TypeVar, cast

Stage = TypeVar("Stage", bound=Callable[..., Any])

PICTURE_MEMORY_BYTES = 896 * 2**20
_NOT_RUN = object()


class Store(Protocol):
    """Keeps results for longer than their subject lives."""

    def get(self, kind: type[Any], key: Any) -> Any | None: ...

    def put(self, key: Any, result: Any) -> None: ...


class Subject:
    """What stages work on, such as one picture or one training set.

    `key` says which one it is, to the `stores`. The first of those is asked first.
    """

    def __init__(self, key: Hashable = None, stores: Sequence[Store] = ()) -> None:
        self.key = key
        self.stores = stores
        self.results: dict[Hashable, Any] = {}


def shared(stage: Stage) -> Stage:
    """Run a stage once for each subject and settings."""

    @wraps(stage)
    def run(subject: Subject, *settings: Hashable) -> Any:
        key = (stage, *settings)
        if (result := subject.results.get(key, _NOT_RUN)) is _NOT_RUN:  # Settings are slow to hash.
            result = subject.results[key] = stage(subject, *settings)
        return result

    return cast(Stage, run)


def kept(kind: type[Any]) -> Callable[[Stage], Stage]:
    """Like `shared`, and the result, of type `kind`, also goes to the subject's stores."""

    def decorate(stage: Stage) -> Stage:
        name = f"{stage.__module__}.{stage.__qualname__}"

        @wraps(stage)
        def run(subject: Subject, *settings: Hashable) -> Any:
            key = (subject.key, name, *settings)
            lacking = []
            for store in subject.stores:
                if (result := store.get(kind, key)) is not None:
                    break
                lacking.append(store)
            else:
                result = stage(subject, *settings)
            for store in lacking:
                store.put(key, result)
            return result

        return cast(Stage, shared(run))

    return decorate


class Memory:
    """A store for the length of one command. With a `limit` in bytes, results must have `nbytes`.

    It keeps what arrives until it is full. Passes scan the pictures in order, so evicting the oldest would never hit.
    If the command is `fresh`, what earlier ones left on the disk for its pictures is not used.
    """

    def __init__(self, limit: int | None = PICTURE_MEMORY_BYTES, *, fresh: bool = False) -> None:
        self.fresh_since = time.time() if fresh else 0
        self._limit = limit
        self._used = 0
        self._results: dict[Any, Any] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets one that keeps nothing."""
        return Memory, (0,)

    def _size(self, result: Any) -> int:
        return 0 if self._limit is None else result.nbytes

    def get(self, kind: type[Any], key: Any) -> Any | None:
        return self._results.get(key)

    def put(self, key: Any, result: Any) -> None:
        with self._lock:
            used = self._used + self._size(result)
            if key not in self._results and (self._limit is None or used <= self._limit):
                self._results[key] = result
                self._used = used

    def retain(self, is_wanted: Callable[[Any], bool]) -> None:
        """Make room, by forgetting each subject whose key is not wanted."""
        with self._lock:
            for key in list(self._results):
                if not is_wanted(key[0]):
                    self._used -= self._size(self._results.pop(key))
