"""Running a plan: find what is not yet cached, compute it here or on a cluster, and gather the outcomes."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from rfbof.core.cache import Cache, size_limit
from rfbof.core.progress import bar, record_seconds, timed
from rfbof.core.stages import Memory
from rfbof.core.threads import job_count, use_jobs
from rfbof.experiment.plan import Plan
from rfbof.experiment.tasks import Task, TaskSource
from rfbof.experiment.units import Outcome, run_units
from rfbof.methods.method import Method

TRIM_SECONDS = 30  # Trimming looks at every entry, which is too slow to do after each of many small splits.


@dataclass(frozen=True)
class Run:
    plan: Plan
    tasks: list[list[Task]]  # For each point of the plan.
    outcomes: dict[tuple[str, Method], Outcome]  # By the task's key.
    seconds: dict[str, float]
    computed: int
    jobs: int


def _run_here(pending: dict[Task, list[Method]], cache: Cache) -> Iterator[tuple[Task, Method, Outcome]]:
    memory = Memory(fresh=cache.fresh)
    trimmed = time.monotonic()
    for task, methods in pending.items():
        for method, outcome in run_units(task, methods, cache, memory):
            yield task, method, outcome
        if time.monotonic() - trimmed > TRIM_SECONDS:
            cache.trim(size_limit())
            trimmed = time.monotonic()


def run_plan(
    plan: Plan,
    *,
    jobs: int | None = None,
    fresh: bool = False,
    scheduler: str | None = None,
    skip_unreadable: bool = False,
) -> Run:
    start = time.perf_counter()
    cache = Cache(fresh)
    limit = size_limit()
    with use_jobs(jobs), record_seconds() as seconds:
        threads = job_count()
        for _, config in plan.points:
            for method in config.resolved_methods.values():
                method.check_ready()
        with timed("check images"):
            source = TaskSource(plan.folder, cache, skip_unreadable)
            tasks = [
                source.tasks(one.dataset, one.splits, one.seed, one.retrieval, plan.most_train)
                for _, one in plan.points
            ]
        wanted = {
            (task.key, method): task
            for (_, config), own in zip(plan.points, tasks, strict=True)
            for task in own
            for method in config.resolved_methods.values()
        }
        outcomes: dict[tuple[str, Method], Outcome] = {}
        pending: dict[Task, list[Method]] = {}
        for key, task in wanted.items():
            if outcome := cache.get(Outcome, key):
                outcomes[key] = outcome
            else:
                pending.setdefault(task, []).append(key[1])
        computed = len(wanted) - len(outcomes)
        results = _run_here(pending, cache)
        if scheduler and pending:
            from rfbof.experiment.cluster import run_on_cluster

            results = run_on_cluster(pending, scheduler, fresh, jobs, seconds)
        with bar(plan.name, len(wanted), "fit", overall=True, initial=len(outcomes), smoothing=0) as progress:
            for task, method, outcome in results:
                outcomes[task.key, method] = outcome
                cache.put((task.key, method), outcome)
                progress.update()
    cache.trim(limit)
    return Run(plan, tasks, outcomes, {**seconds, "total": time.perf_counter() - start}, computed, threads)
