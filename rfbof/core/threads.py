"""The one thread pool. Kernels release the GIL, and libraries are held to one thread inside it.

Nothing here is a generator: a caller that stopped reading one would leave the libraries held.
"""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import TypeVar

import cv2
import joblib
from threadpoolctl import ThreadpoolController

from rfbof.core.errors import RfbofError
from rfbof.core.progress import bar

Item = TypeVar("Item")
Result = TypeVar("Result")

RESULTS_AHEAD = 4  # For each thread.

_jobs: ContextVar[int | None] = ContextVar("jobs", default=None)
_in_pool: ContextVar[bool] = ContextVar("in_pool", default=False)


def job_count() -> int:
    """The threads in use. By default that is every core that the process may use, under any container's quota."""
    return _jobs.get() or joblib.cpu_count()


@contextmanager
def use_jobs(jobs: int | None) -> Iterator[None]:
    """Run the block on `jobs` threads. As in joblib, -1 is every core and -2 all but one. None changes nothing."""
    if jobs == 0:
        raise RfbofError("The number of jobs is 0. Give 1 or more, -1 for every core, or -2 for all but one.")
    if jobs is None:
        jobs = _jobs.get()
    elif jobs < 0:
        jobs = max(joblib.cpu_count() + 1 + jobs, 1)
    token = _jobs.set(jobs)
    try:
        yield
    finally:
        _jobs.reset(token)


@lru_cache(maxsize=1)
def _scan_libraries(_modules_loaded: int) -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _blas_libraries() -> ThreadpoolController:
    # The scan takes milliseconds, so it is repeated only after an import, which may load another BLAS.
    return _scan_libraries(len(sys.modules))


class _LibraryHold:
    """Holds limits that belong to the whole process, from the first caller in until the last one out.

    Only the thread that set OpenBLAS's limit can restore it. So if the first caller leaves before the others, it
    restores the limit, and a thread of our own sets it again for them.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._after_the_last = ExitStack()

    def _hand_over(self) -> None:
        limits = ExitStack()
        keeper = self._after_the_last.enter_context(ThreadPoolExecutor(1, "rfbof-limits"))
        self._after_the_last.callback(keeper.submit, limits.close)
        keeper.submit(lambda: limits.enter_context(_blas_libraries().limit(limits=1))).result()

    @contextmanager
    def held(self) -> Iterator[None]:
        own_limits = ExitStack()
        with self._lock:
            own_limits.enter_context(_blas_libraries().limit(limits=1))
            is_first = not self._callers
            self._callers += 1
            if is_first:
                self._after_the_last.callback(cv2.setNumThreads, cv2.getNumThreads())
                cv2.setNumThreads(0)  # Not 1, which OpenCV ignores on macOS.
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                own_limits.close()
                if not self._callers:
                    self._after_the_last.close()
                elif is_first:
                    self._hand_over()


_hold = _LibraryHold()


def serial_libraries() -> AbstractContextManager[None]:
    """Hold BLAS and OpenCV to one thread, so that floats are summed in one order."""
    return _hold.held()


def _enter_pool() -> None:
    _in_pool.set(True)
    _jobs.set(1)
    _blas_libraries().select(threading_layer="openmp").limit(limits=1)  # This limit ends with the thread.


def _run_in_order(function: Callable[[Item], Result], items: Iterable[Item], take: Callable[[Result], object]) -> None:
    jobs = job_count()
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(jobs, "rfbof", initializer=_enter_pool)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > RESULTS_AHEAD * jobs:
                take(pending.popleft().result())
        while pending:
            take(pending.popleft().result())
    finally:
        pool.shutdown(cancel_futures=True)


def parallel_each(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    take: Callable[[Result], object],
    title: str = "",
    unit: str = "image",
) -> None:
    """Hand each `function(item)` to `take`, in order and in the calling thread. Only a few wait in memory.

    With a `title`, a bar shows the progress.
    """
    if _in_pool.get():
        for item in items:
            take(function(item))
        return
    count = len(items) if isinstance(items, Sized) else None
    with serial_libraries():
        if count == 1:  # In this thread, where the work may use the pool itself.
            take(function(next(iter(items))))
        elif title:
            with bar(title, count, unit) as progress:
                _run_in_order(function, items, lambda result: (take(result), progress.update()))
        else:
            _run_in_order(function, items, take)


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], title: str = "", unit: str = "image"
) -> list[Result]:
    """Every `function(item)`, in order."""
    results: list[Result] = []
    parallel_each(function, items, results.append, title, unit)
    return results


def slices(length: int, size: int) -> list[slice]:
    """Cut a range into pieces of a fixed size, which keeps results independent of the thread count."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
