"""Running tasks on a Dask cluster, and saying so when it has no workers or goes away."""

import logging
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import Any

from rfbof.core.cache import CODE_DIGEST
from rfbof.core.errors import RfbofError, warn
from rfbof.core.progress import announce
from rfbof.core.remote import answer

CONNECT_SECONDS, POLL_SECONDS = 10, 1
TASKS_AHEAD = 3  # For each of the workers' threads.


def _drop(record: logging.LogRecord) -> bool:
    return False


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise RfbofError("--scheduler needs Dask. Install rfbof with its 'dask' extra.") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RfbofError(f"No Dask scheduler answers at {address}. Start one with `dask scheduler`.") from error
    # Dask logs pages of tracebacks when a scheduler goes. One line of ours says it.
    loggers = [logging.getLogger(f"distributed.{name}") for name in ("client", "batched")]
    for logger in loggers:
        logger.addFilter(_drop)
    try:
        yield client
    finally:
        with suppress(OSError, CancelledError):
            client.close()
        for logger in loggers:
            logger.removeFilter(_drop)


class Cluster:
    """Runs `function(*task)` for each task. Nothing runs here, and workers that join late get their share."""

    def __init__(self, client: Any, address: str) -> None:
        self._client = client
        self._address = address
        self._had_workers: bool | None = None
        self._threads = 1

    def _submit(self, function: Callable[..., Any], task: Sequence[Any], number: int) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            key = f"rfbof-{uuid.uuid4().hex}"
            return self._client.submit(answer, CODE_DIGEST, function, task, key=key, priority=-number)

    def _count_workers(self) -> None:
        if self._client.status != "running":
            raise ConnectionError
        threads = sum(self._client.nthreads().values())
        if not threads and self._had_workers is not False:
            state = "has no workers left" if self._had_workers else "has no workers yet"
            warn(f"The scheduler {state}. Waiting for `dask worker {self._address}`.")
        elif threads and self._had_workers is False:
            announce("A worker has joined.")
        self._had_workers, self._threads = bool(threads), max(threads, 1)

    def _finished(self, futures: set[Any]) -> Iterator[Any]:
        from distributed import wait

        while futures:
            self._count_workers()
            done: Iterable[Any] = ()
            with suppress(TimeoutError), self._client.as_current():
                done, futures = wait(futures, POLL_SECONDS, "FIRST_COMPLETED")
            yield from done

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        try:
            yield
        except KilledWorker as error:  # Dask gives up on a task once several workers have died holding it.
            raise RfbofError(
                "Workers keep dying, often for want of memory. Give them more and run again to resume."
            ) from error
        except Exception as error:  # What a lost connection raises depends on the moment.
            is_lost = isinstance(error, CancelledError | ConnectionError | CommClosedError)
            if self._client.status == "running" and not is_lost:
                raise
            raise RfbofError(f"The Dask scheduler at {self._address} has gone. Run again to resume.") from error

    def as_finished(self, function: Callable[..., Any], tasks: Sequence[Sequence[Any]]) -> Iterator[tuple[int, Any]]:
        """Each task's number and result."""
        with self._explaining():
            numbers = {self._submit(function, task, number): number for number, task in enumerate(tasks)}
            for future in self._finished(set(numbers)):
                yield numbers.pop(future), future.result().unpack()

    def in_order(self, function: Callable[..., Any], tasks: Iterable[Sequence[Any]]) -> Iterator[Any]:
        """Only a few tasks and results wait in memory."""
        pending: deque[Any] = deque()

        def first() -> Any:
            return next(self._finished({pending.popleft()})).result().unpack()

        with self._explaining():
            for number, task in enumerate(tasks):
                pending.append(self._submit(function, task, number))
                if len(pending) > TASKS_AHEAD * self._threads:
                    yield first()
            while pending:
                yield first()


_current: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


def current_cluster() -> Cluster | None:
    return _current.get()


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    with _connected(address) as client:
        yield Cluster(client, address)


@contextmanager
def use_scheduler(address: str | None) -> Iterator[None]:
    """With an address, passes over pictures run on that cluster inside the block."""
    with connect(address) if address else nullcontext() as cluster:
        token = _current.set(cluster)
        try:
            yield
        finally:
            _current.reset(token)
