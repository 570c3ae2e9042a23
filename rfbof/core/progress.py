"""Notes, progress bars and seconds for each step. All are off unless a caller asks for them."""

import sys
import threading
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


class Bar(tqdm):
    """Without tqdm's lasting thread, and without its lock, which fixes how multiprocessing starts processes."""

    monitor_interval = 0


Bar.set_lock(threading.RLock())


@contextmanager
def show_progress() -> Iterator[None]:
    """Write notes and progress bars to stderr inside the block."""
    token = _visible.set(True)
    _announced.append(set())
    try:
        yield
    finally:
        _announced.pop()
        _visible.reset(token)


def note(message: str) -> None:
    """Print on stderr, above any progress bar."""
    Bar.write(message, file=sys.stderr)


def announce(message: str) -> None:
    if _visible.get():
        note(message)


def announce_once(message: str) -> None:
    if _announced and message not in _announced[-1]:
        _announced[-1].add(message)
        note(message)


def bar(title: str, total: int | None, unit: str, *, overall: bool = False, **options: Any) -> Bar:
    """A bar with the time remaining. A log file gets only the `overall` one, and seldom."""
    is_terminal = sys.stderr.isatty()
    is_shown = _visible.get() and (is_terminal or overall)
    options.setdefault("delay", 0 if overall else 0.5)
    return Bar(
        desc=title,
        total=total,
        unit=unit,
        leave=overall,
        mininterval=0.1 if is_terminal else 10,
        disable=not is_shown,
        **options,
    )


def track(items: Iterable[Item], title: str, total: int, unit: str = "image") -> Iterable[Item]:
    return bar(title, total, unit, iterable=items)


@contextmanager
def record_seconds() -> Iterator[dict[str, float]]:
    """Collect the wall-clock seconds of each `timed` step inside the block."""
    seconds: dict[str, float] = defaultdict(float)
    token = _seconds.set(seconds)
    try:
        yield seconds
    finally:
        _seconds.reset(token)


@contextmanager
def timed(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    if (seconds := _seconds.get()) is not None:
        seconds[name] += time.perf_counter() - start
