"""Running tasks on a Dask cluster, and saying so when it has no workers or goes away."""

import logging
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from rfbof.core.cache import CODE_DIGEST
from rfbof.core.errors import RfbofError, warn
from rfbof.core.progress import announce

CONNECT_SECONDS, POLL_SECONDS = 10, 1


def _work(code: str, function: Callable[..., Any], arguments: Sequence[Any]) -> tuple[Any, list[str]]:
    if code != CODE_DIGEST:
        raise RfbofError(
            "A worker has other versions of rfbof or its libraries. Install the same ones on every machine."
        )
    with warnings.catch_warnings(record=True) as caught:
        return function(*arguments), [str(warning.message) for warning in caught]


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
    logger = logging.getLogger("distributed.client")
    logger.addFilter(_drop)
    try:
        yield client
    finally:
        with suppress(OSError, CancelledError):
            client.close()
        logger.removeFilter(_drop)


def _finished(client: Any, address: str, futures: set[Any]) -> Iterator[Any]:
    from distributed import wait

    had_workers = None
    while futures:
        if client.status != "running":
            raise ConnectionError
        has_workers = bool(client.nthreads())
        if not has_workers and had_workers is not False:
            state = "has no workers left" if had_workers else "has no workers yet"
            warn(f"The scheduler {state}. Waiting for `dask worker {address}`.")
        elif has_workers and had_workers is False:
            announce("A worker has joined.")
        had_workers = has_workers
        with suppress(TimeoutError):
            done, futures = wait(futures, POLL_SECONDS, "FIRST_COMPLETED")
            yield from done


def map_on_cluster(
    function: Callable[..., Any], tasks: Sequence[Sequence[Any]], address: str
) -> Iterator[tuple[int, Any]]:
    """Each task's number and `function(*task)`, as they finish. Nothing runs here, and late workers get their share."""
    with _connected(address) as client, client.as_current():
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        run = uuid.uuid4().hex
        try:
            numbers = {
                client.submit(_work, CODE_DIGEST, function, task, key=f"rfbof-{run}-{number}", priority=-number): number
                for number, task in enumerate(tasks)
            }
            for future in _finished(client, address, set(numbers)):
                result, messages = future.result()
                for message in messages:
                    warn(message)
                yield numbers.pop(future), result
        except KilledWorker as error:  # Dask gives up on a task once several workers have died holding it.
            raise RfbofError(
                "Workers keep dying, often for want of memory. Give them more and run again to resume."
            ) from error
        except Exception as error:  # What a lost connection raises depends on the moment.
            if client.status == "running" and not isinstance(error, CancelledError | ConnectionError | CommClosedError):
                raise
            raise RfbofError(f"The Dask scheduler at {address} has gone. Run again to resume.") from error
