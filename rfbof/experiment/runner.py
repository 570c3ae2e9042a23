"""Running a plan: find what is not yet cached, compute it here or on a cluster, and gather the outcomes."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from rfbof.core.progress import bar, record_stages, stage
from rfbof.core.threads import use_jobs
from rfbof.data.datasets import Dataset
from rfbof.descriptors.memo import Memo
from rfbof.experiment.cache import Cache, size_limit
from rfbof.experiment.config import Config, DatasetSettings
from rfbof.experiment.plan import Plan
from rfbof.experiment.tasks import draw_tasks, open_dataset, screen
from rfbof.experiment.units import Outcome, Task, run_units
from rfbof.models.method import Method

TRIM_SECONDS = 30  # Trimming looks at every entry, which is too slow to do after each of many small splits.


@dataclass(frozen=True)
class Run:
    plan: Plan
    tasks: list[list[Task]]  # For each point of the plan.
    outcomes: dict[tuple[str, Method], Outcome]  # By the task's key.
    seconds: dict[str, float]
    computed: int


def _tasks(plan: Plan, store: Cache, skip_unreadable: bool) -> list[list[Task]]:
    @cache
    def dataset(settings: DatasetSettings | None) -> Dataset:
        return screen(open_dataset(settings, plan.folder), store, skip_unreadable=skip_unreadable)

    drawn: dict[object, list[Task]] = {}

    def tasks(config: Config) -> list[Task]:
        if (key := (config.seed, config.dataset, config.splits, config.retrieval)) not in drawn:
            drawn[key] = draw_tasks(config, dataset(config.dataset))
        return drawn[key]

    return [tasks(config) for _, config in plan.points]


def _run_here(pending: dict[Task, list[Method]], store: Cache) -> Iterator[tuple[Task, Method, Outcome]]:
    memo, trimmed = Memo(), time.monotonic()
    for task, methods in pending.items():
        yield from ((task, method, outcome) for method, outcome in run_units(task, methods, store, memo))
        if time.monotonic() - trimmed > TRIM_SECONDS:
            store.trim(size_limit())
            trimmed = time.monotonic()


def run_plan(
    plan: Plan,
    *,
    jobs: int | None = None,
    fresh: bool = False,
    scheduler: str | None = None,
    skip_unreadable: bool = False,
) -> Run:
    store, limit, start = Cache(fresh), size_limit(), time.perf_counter()
    with use_jobs(jobs), record_stages() as seconds:
        with stage("check images"):
            tasks = _tasks(plan, store, skip_unreadable)
        wanted = {
            (task.key, method): task
            for (_, config), own in zip(plan.points, tasks, strict=True)
            for task in own
            for method in config.resolved_methods.values()
        }
        outcomes: dict[tuple[str, Method], Outcome] = {}
        pending: dict[Task, list[Method]] = {}
        for key, task in wanted.items():
            if outcome := store.get(Outcome, key):
                outcomes[key] = outcome
            else:
                pending.setdefault(task, []).append(key[1])
        computed = len(wanted) - len(outcomes)
        results = _run_here(pending, store)
        if scheduler and pending:
            from rfbof.experiment.cluster import run_on_cluster

            results = run_on_cluster(pending, scheduler, fresh, jobs, seconds)
        with bar(plan.name, len(wanted), "fit", overall=True, initial=len(outcomes), smoothing=0) as progress:
            for task, method, outcome in results:
                outcomes[task.key, method] = outcome
                store.put((task.key, method), outcome)
                progress.update()
    store.trim(limit)
    return Run(plan, tasks, outcomes, {**seconds, "total": time.perf_counter() - start}, computed)
