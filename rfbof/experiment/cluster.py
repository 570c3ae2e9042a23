"""An experiment's units of work, as tasks for a cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rfbof.core.cache import Cache, size_limit
from rfbof.core.cluster import connect
from rfbof.core.errors import RfbofError
from rfbof.core.progress import record_seconds
from rfbof.core.stages import Memory
from rfbof.core.threads import use_jobs
from rfbof.data.datasets import Example
from rfbof.data.screening import with_digests
from rfbof.experiment.tasks import Task
from rfbof.experiment.units import Outcome, run_units
from rfbof.methods.method import Method


def _by_codebook(methods: Sequence[Method]) -> list[list[Method]]:
    """Methods on the same learned codebook travel together. A fusion's codebooks go to one worker."""
    units: dict[object, list[Method]] = {}
    for method in methods:
        learned = [part.learning_key() for part in method.part_settings]
        units.setdefault((method.mirror, method.pictures, *learned), []).append(method)
    return list(units.values())


def _as_seen_here(task: Task, examples: Sequence[Example]) -> tuple[Example, ...]:
    """With the stamps of this machine's files."""
    seen = with_digests(task.dataset.keep(examples)).examples
    for own, wanted in zip(seen, examples, strict=True):
        if own.digest != wanted.digest:
            path = task.dataset.root / own.image
            raise RfbofError(
                f"A worker does not see the same {path}. Put the dataset at the same path on every machine."
            )
    return seen


def _work(
    task: Task, methods: list[Method], fresh: bool, jobs: int
) -> tuple[list[tuple[Method, Outcome]], dict[str, float]]:
    cache = Cache(fresh)
    with use_jobs(jobs), record_seconds() as seconds:
        train, test = (_as_seen_here(task, examples) for examples in (task.split.train, task.split.test))
        task = replace(task, split=replace(task.split, train=train, test=test))
        outcomes = list(run_units(task, methods, cache, Memory(fresh=fresh)))
    cache.trim(size_limit())
    return outcomes, dict(seconds)


def run_on_cluster(
    pending: dict[Task, list[Method]], address: str, fresh: bool, jobs: int | None, seconds: dict[str, float]
) -> Iterator[tuple[Task, Method, Outcome]]:
    units = [(task, methods) for task in pending for methods in _by_codebook(pending[task])]
    sent = [(task.for_any_folder(), methods, fresh, jobs or 1) for task, methods in units]
    with connect(address) as cluster:
        for number, (outcomes, spent) in cluster.as_finished(_work, sent):
            for name, value in spent.items():
                seconds[name] += value
            for method, outcome in outcomes:
                yield units[number][0], method, outcome
