"""Sending units of work to a Dask cluster, through joblib."""

import warnings
from collections.abc import Iterator, Sequence

import joblib

from rfbof.core.cache import CODE_DIGEST, Cache, size_limit
from rfbof.core.errors import RfbofError, warn
from rfbof.core.progress import record_seconds
from rfbof.core.stages import Memory
from rfbof.core.threads import use_jobs
from rfbof.data.screening import file_digest
from rfbof.experiment.tasks import Task
from rfbof.experiment.units import Outcome, run_units
from rfbof.methods.method import Method

CONNECT_SECONDS = 10
Report = tuple[int, list[tuple[Method, Outcome]], dict[str, float], list[str]]


def _by_codebook(methods: Sequence[Method]) -> list[list[Method]]:
    """Methods on the same learned codebook travel together. A fusion's codebooks go to one worker."""
    units: dict[object, list[Method]] = {}
    for method in methods:
        learned = [part.learning_key() for part in method.part_settings]
        units.setdefault((method.mirror, method.pictures, *learned), []).append(method)
    return list(units.values())


def _work(number: int, task: Task, methods: list[Method], code: str, fresh: bool, jobs: int) -> Report:
    if code != CODE_DIGEST:
        raise RfbofError(
            "A worker has other versions of rfbof or its libraries. Install the same ones on every machine."
        )
    examples = task.split.train + task.split.test
    for example, path in zip(examples, task.dataset.paths(examples), strict=True):
        if file_digest(path) != example.digest:
            raise RfbofError(
                f"A worker does not see the same {path}. Put the dataset at the same path on every machine."
            )
    cache = Cache(fresh)
    with use_jobs(jobs), record_seconds() as seconds, warnings.catch_warnings(record=True) as caught:
        outcomes = list(run_units(task, methods, cache, Memory()))
    cache.trim(size_limit())
    return number, outcomes, dict(seconds), [str(warning.message) for warning in caught]


def run_on_cluster(
    pending: dict[Task, list[Method]], address: str, fresh: bool, jobs: int | None, seconds: dict[str, float]
) -> Iterator[tuple[Task, Method, Outcome]]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise RfbofError("--scheduler needs Dask. Install rfbof with its 'dask' extra.") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise RfbofError(f"No Dask scheduler answers at {address}. Start one with `dask scheduler`.") from error
    tasks = list(pending)
    units = (
        joblib.delayed(_work)(number, task.for_any_folder(), methods, CODE_DIGEST, fresh, jobs or 1)
        for number, task in enumerate(tasks)
        for methods in _by_codebook(pending[task])
    )
    with client:
        if not client.nthreads():
            warn(f"The scheduler has no workers yet. Waiting for `dask worker {address}`.")
            client.wait_for_workers(1)
        with joblib.parallel_config(backend="dask"):
            parallel = joblib.Parallel(n_jobs=-1, batch_size=1, pre_dispatch="all", return_as="generator_unordered")
            try:
                for number, outcomes, spent, messages in parallel(units):
                    for name, value in spent.items():
                        seconds[name] += value
                    for message in messages:
                        warn(message)
                    yield from ((tasks[number], method, outcome) for method, outcome in outcomes)
            except KilledWorker as error:  # Dask gives up on a task once several workers have died holding it.
                raise RfbofError(
                    "Workers keep dying, often for want of memory. Give them more and run again to resume."
                ) from error
