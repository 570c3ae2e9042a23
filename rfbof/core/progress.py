"""Progress bars and seconds per stage. Both are off unless a caller asks for them."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

_visible = ContextVar("visible", default=False)
_announced: list[set[str]] = []  # Not a context variable, since pool threads announce too.
_seconds: ContextVar[dict[str, float] | None] = ContextVar("seconds", default=None)


@contextmanager
def show_progress() -> Iterator[None]:
    """Draw progress bars on stderr inside the block."""
    token = _visible.set(True)
    _announced.append(set())
    try:
        yield
    finally:
        _announced.pop()
        _visible.reset(token)


def announce_once(message: str) -> None:
    if _announced and message not in _announced[-1]:
        _announced[-1].add(message)
        tqdm.write(message, file=sys.stderr)


def bar(description: str, total: int | None, unit: str, *, overall: bool = False, **options: Any) -> tqdm:
    """A bar with the time remaining. A log file gets only the `overall` one, and seldom."""
    terminal = sys.stderr.isatty()
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        leave=overall,
        mininterval=0.1 if terminal else 10,
        disable=not (_visible.get() and (terminal or overall)),
        **{"delay": 0 if overall else 0.5, **options},
    )


def track(items: Iterable[Item], description: str, total: int, unit: str = "image") -> Iterable[Item]:
    return bar(description, total, unit, iterable=items)


@contextmanager
def record_stages() -> Iterator[dict[str, float]]:
    """Collect the wall-clock seconds of each `stage` entered inside the block."""
    seconds: dict[str, float] = defaultdict(float)
    token = _seconds.set(seconds)
    try:
        yield seconds
    finally:
        _seconds.reset(token)


@contextmanager
def stage(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    if (seconds := _seconds.get()) is not None:
        seconds[name] += time.perf_counter() - start
