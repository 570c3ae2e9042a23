"""A finished run's outcomes, as the raw tables and the description that its results folder holds."""

import platform
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rfbof.core.cache import digest, versions
from rfbof.experiment.results import COLUMNS, RESULTS_FORMAT, Results
from rfbof.experiment.retrieval import RECALL_LEVELS, Searches
from rfbof.experiment.runner import Run
from rfbof.experiment.tasks import Task
from rfbof.experiment.units import Outcome

SAMPLE_QUERIES = 10
Row = tuple[Any, ...]


def processor() -> str:
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        return next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return platform.processor() or platform.machine()


def _mean(searches: Sequence[Searches], field: str) -> np.ndarray:
    return np.concatenate([getattr(one, field) for one in searches]).mean(axis=0, dtype=float)


def _sample_rows(task: Task, searches: Searches) -> Iterator[Row]:
    """The first test picture of each class, and its best matches."""
    first_of_class: dict[str, int] = {}
    for number, example in enumerate(task.split.test):
        first_of_class.setdefault(example.label, number)
    for number in list(first_of_class.values())[:SAMPLE_QUERIES]:
        query = task.split.test[number]
        for rank, row in enumerate(searches.matches[number], 1):
            match = task.split.train[row]
            yield query.image, query.label, rank, match.image, match.label


def _method_rows(tasks: list[Task], outcomes: list[Outcome]) -> Iterator[tuple[str, Row]]:
    """Each row of one method, with the name of its table."""
    for task, outcome in zip(tasks, outcomes, strict=True):
        for example, predicted in zip(task.split.test, outcome.predicted.tolist(), strict=True):
            yield "predictions", (task.split.number, example.image, example.label, task.dataset.classes[predicted])
        for quantity, value in outcome.diagnostics.items():
            yield "diagnostics", (task.split.number, quantity, value)
    if not (retrieval := tasks[0].retrieval):
        return
    for by in outcomes[0].searches:
        searches = [outcome.searches[by] for outcome in outcomes]
        means = [_mean(searches, field) for field in ("precision", "average_precision", "recall")]
        yield "retrieval", (by, *means, retrieval.top)
        for recall, precision in zip(RECALL_LEVELS, _mean(searches, "curve"), strict=True):
            yield "retrieval_curves", (by, recall, precision)
        for row in _sample_rows(tasks[0], searches[0]):
            yield "retrieval_samples", (by, *row)


def _split_rows(tasks: list[Task], point: Row) -> Iterator[Row]:
    for task in tasks:
        for role, examples in (("train", task.split.train), ("test", task.split.test)):
            for example in examples:
                yield task.split.number, role, example.image, example.label, *point, example.group


def _describe(run: Run, tasks: list[Task]) -> dict[str, Any]:
    is_own = any(config.dataset and config.dataset.path for _, config in run.plan.points)
    roots = {task.dataset.root for task in tasks}
    examples = {example for task in tasks for example in task.split.train + task.split.test}
    datasets = {id(task.dataset): task.dataset for task in tasks}.values()
    pictures = {(example.digest, example.label) for dataset in datasets for example in dataset.examples}
    return {
        "format": RESULTS_FORMAT,
        "name": run.plan.name,
        "config": run.plan.base.as_written(),
        "image_folder": str(roots.pop().resolve()) if is_own and len(roots) == 1 else None,
        "classes": list(dict.fromkeys(name for task in tasks for name in task.dataset.classes)),
        "data_digest": digest(sorted((one.image, one.label, one.role, one.digest) for one in examples)),
        "dataset_digest": digest(sorted(pictures)),
        "departures": run.plan.departures,
        "versions": versions(),
        "cpu": processor(),
        "jobs": run.jobs,
        "fits": {"computed": run.computed, "cached": len(run.outcomes) - run.computed},
        "seconds": {name: round(value, 2) for name, value in run.seconds.items()},
    }


def gather(run: Run) -> Results:
    swept = list(run.plan.base.sweep)
    moving_splits = [key for key in swept if key.split(".")[0] in ("seed", "dataset", "splits")]
    rows: dict[str, list[Row]] = defaultdict(list)
    distinct_tasks: dict[Row, list[Task]] = {}
    for (values, config), tasks in zip(run.plan.points, run.tasks, strict=True):
        distinct_tasks[tuple(values[key] for key in moving_splits)] = tasks
        for name, method in config.resolved_methods.items():
            outcomes = [run.outcomes[task.key, method] for task in tasks]
            for table, row in _method_rows(tasks, outcomes):
                rows[table].append((name, *row, *values.values()))
    for point, tasks in distinct_tasks.items():
        rows["splits"] += _split_rows(tasks, point)

    tables = {}
    for table, own in rows.items():
        extra_columns = [*moving_splits, "group"] if table == "splits" else swept
        tables[table] = pd.DataFrame(own, columns=[*COLUMNS[table], *extra_columns]).round(6)
    if not tables["splits"]["group"].astype(bool).any():
        del tables["splits"]["group"]
    return Results(_describe(run, [task for tasks in distinct_tasks.values() for task in tasks]), tables)
