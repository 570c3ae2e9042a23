"""Notes, progress bars and seconds for each step. All are off unless a caller asks for them."""

import io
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

LOG_SECONDS = 10  # Between lines of progress, where stderr is not a terminal.

_visible = ContextVar("visible", default=False)
_announced: list[set[str]] = []  # Not a context variable, since pool threads announce too.
_seconds: ContextVar[dict[str, float] | None] = ContextVar("seconds", default=None)


class Bar(tqdm):
    """Without tqdm's lasting thread, and without its lock, which fixes how multiprocessing starts processes."""

    monitor_interval = 0


class LogLines(Bar):
    """Whichever step is running writes a plain line, once nothing has been said of progress for a while."""

    written_at = 0.0

    def __init__(self, **options: Any) -> None:
        super().__init__(**options | {"file": io.StringIO(), "unit_scale": False})

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None and self.n and time.monotonic() - LogLines.written_at >= LOG_SECONDS:
            LogLines.written_at = time.monotonic()
            done = "{n:,} of {total:,} {unit}s, {remaining} left" if self.total else "{unit} {n:,}"
            print(self.format_meter(**self.format_dict | {"bar_format": "{desc}: " + done}), file=sys.stderr)
        return True


Bar.set_lock(threading.RLock())


@contextmanager
def show_progress() -> Iterator[None]:
    """Write notes and progress bars to stderr inside the block."""
    token = _visible.set(True)
    _announced.append(set())
    LogLines.written_at = time.monotonic()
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
    """A bar with the time remaining. An `overall` one appears at once, and stays."""
    options |= {"desc": title, "total": total, "unit": unit, "miniters": 1, "disable": not _visible.get()}
    if not sys.stderr.isatty():
        return LogLines(leave=False, **options)
    return Bar(leave=overall, **{"delay": 0 if overall else 0.5} | options)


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
