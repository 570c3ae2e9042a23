"""The one thread pool. Kernels release the GIL, and libraries are held to one thread inside it."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import TypeVar

import cv2
from threadpoolctl import ThreadpoolController

from rfbof.core.errors import RfbofError

Item = TypeVar("Item")
Result = TypeVar("Result")

_jobs: ContextVar[int | None] = ContextVar("jobs", default=None)
_limit_lock = threading.Lock()
_limits = ExitStack()
_limit_holders = 0


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def job_count() -> int:
    return _jobs.get() or _cores()


@contextmanager
def use_jobs(jobs: int | None) -> Iterator[None]:
    """Run the block on `jobs` threads: -1 is every core, and None changes nothing. Results never depend on it."""
    if jobs is not None and jobs < 1 and jobs != -1:
        raise RfbofError(f"The number of jobs is {jobs}. Give 1 or more, or -1 for every core.")
    token = _jobs.set(_cores() if jobs == -1 else jobs or _jobs.get())
    try:
        yield
    finally:
        _jobs.reset(token)


@lru_cache(maxsize=1)
def _libraries(_modules_loaded: int) -> ThreadpoolController:
    # The scan takes milliseconds, so it is repeated only after an import, which may load another BLAS.
    return ThreadpoolController()


@contextmanager
def serial_libraries() -> Iterator[None]:
    """Hold BLAS, OpenMP and OpenCV to one thread, so that floats are summed in one order."""
    global _limit_holders
    with _limit_lock:
        _limits.enter_context(_libraries(len(sys.modules)).limit(limits=1))
        if not _limit_holders:
            _limits.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(0)  # Not 1, which OpenCV ignores on macOS.
        _limit_holders += 1
    try:
        yield
    finally:
        with _limit_lock:
            _limit_holders -= 1
            if not _limit_holders:
                _limits.close()


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `function(item)` in order, with only a few results in memory. Nested calls run serially."""
    jobs = job_count()
    if jobs == 1 and threading.current_thread().name.startswith("rfbof"):
        yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    with serial_libraries():
        pool = ThreadPoolExecutor(jobs, "rfbof", initializer=_jobs.set, initargs=(1,))
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > 4 * jobs:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def blocks(length: int, size: int) -> list[slice]:
    """Cut a range into pieces of a fixed size, which keeps results independent of the thread count."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
