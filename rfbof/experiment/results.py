"""A run's raw answers as tables, and as the files of a results folder."""

import io
import json
import platform
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from rfbof.core.errors import RfbofError
from rfbof.core.files import cache_folder, check_writable, read_text, replacing
from rfbof.core.spreadsheet import restore, write_rows
from rfbof.core.threads import job_count
from rfbof.experiment.cache import digest, versions
from rfbof.experiment.retrieval import RECALL_LEVELS
from rfbof.experiment.runner import Run
from rfbof.experiment.units import Outcome, Task

RESULTS_FORMAT = 1
SAMPLE_QUERIES = 10
# Each raw table's columns. A sweep adds one for each swept key; splits.csv, only for keys that change the splits.
COLUMNS = {
    "splits": ("split", "role", "image", "label"),
    "predictions": ("method", "split", "image", "label", "predicted"),
    "diagnostics": ("method", "split", "quantity", "value"),
    "retrieval": ("method", "filter", "precision", "map", "recall", "top"),
    "retrieval_curves": ("method", "filter", "recall", "precision"),
    "retrieval_samples": ("method", "filter", "query", "query_label", "rank", "image", "label"),
}
NUMBERS = dict.fromkeys(("split", "rank", "top"), int) | dict.fromkeys(("value", "precision", "map", "recall"), float)
DERIVED = ("summary.csv", "differences.csv", "rates.csv", "table.md", "table.tex", "report.html")
FILES = {*DERIVED, *(f"{name}.csv" for name in COLUMNS)}
Row = tuple[Any, ...]


@dataclass(frozen=True)
class Results:
    """`run` is the content of run.json, and `tables` holds the raw CSV files by name."""

    run: dict[str, Any]
    tables: dict[str, pd.DataFrame]

    @property
    def swept(self) -> list[str]:
        return list(self.run["config"].get("sweep", {}))

    def files(self) -> dict[str, str]:
        tables = {f"{name}.csv": csv_text(table) for name, table in self.tables.items()}
        return tables | {"run.json": json.dumps(self.run, indent=2) + "\n"}


def csv_text(table: pd.DataFrame) -> str:
    text, cells = io.StringIO(), table.round(6).astype(object).where(table.notna(), "")
    write_rows(text, [list(table.columns), *cells.to_numpy().tolist()])
    return text.getvalue()


def processor() -> str:
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        return next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return platform.processor() or platform.machine()


def _retrieval_rows(name: str, tasks: list[Task], outcomes: list[Outcome]) -> Iterator[tuple[str, Row]]:
    train, test, settings = tasks[0].split.train, tasks[0].split.test, tasks[0].retrieval
    first_of_class = list({example.label: i for i, example in reversed(list(enumerate(test)))}.values())[::-1]
    for by, first in outcomes[0].searches.items():
        assert settings
        means = {
            field: np.concatenate([getattr(outcome.searches[by], field) for outcome in outcomes]).mean(
                axis=0, dtype=float
            )
            for field in ("precision", "average_precision", "recall", "curve")
        }
        yield "retrieval", (name, by, means["precision"], means["average_precision"], means["recall"], settings.top)
        yield from (
            ("retrieval_curves", (name, by, *point)) for point in zip(RECALL_LEVELS, means["curve"], strict=True)
        )
        for query in first_of_class[:SAMPLE_QUERIES]:
            for rank, match in enumerate(first.matches[query], 1):
                yield "retrieval_samples", (name, by, *test[query][:2], rank, *train[match][:2])


def _method_rows(name: str, tasks: list[Task], outcomes: list[Outcome]) -> Iterator[tuple[str, Row]]:
    for task, outcome in zip(tasks, outcomes, strict=True):
        number = task.split.number
        for example, predicted in zip(task.split.test, outcome.predicted.tolist(), strict=True):
            yield "predictions", (name, number, example.image, example.label, task.classes[predicted])
        yield from (("diagnostics", (name, number, *pair)) for pair in outcome.diagnostics.items())
    yield from _retrieval_rows(name, tasks, outcomes)


def gather(run: Run, jobs: int | None = None) -> Results:
    swept = list(run.plan.base.sweep)
    moving = [key for key in swept if key.split(".")[0] in ("seed", "dataset", "splits")]
    rows: dict[str, list[Row]] = defaultdict(list)
    distinct: dict[Row, list[Task]] = {}
    for (values, config), tasks in zip(run.plan.points, run.tasks, strict=True):
        distinct[tuple(values[key] for key in moving)] = tasks
        for name, method in config.resolved_methods.items():
            for table, row in _method_rows(name, tasks, [run.outcomes[task.key, method] for task in tasks]):
                rows[table].append((*row, *values.values()))
    for point, tasks in distinct.items():
        for split in (task.split for task in tasks):
            for role, examples in (("train", split.train), ("test", split.test)):
                rows["splits"] += [(split.number, role, example.image, example.label, *point) for example in examples]
    used = [task for tasks in distinct.values() for task in tasks]
    is_own = any(config.dataset and config.dataset.path for _, config in run.plan.points)
    roots = {task.root for task in used}
    description = {
        "format": RESULTS_FORMAT,
        "name": run.plan.name,
        "config": run.plan.base.as_written(),
        "image_folder": str(roots.pop().resolve()) if is_own and len(roots) == 1 else None,
        "classes": list(dict.fromkeys(name for task in used for name in task.classes)),
        "data_digest": digest(sorted({e for task in used for e in task.split.train + task.split.test})),
        "versions": versions(),
        "cpu": processor(),
        "jobs": jobs if jobs and jobs > 0 else job_count(),
        "fits": {"computed": run.computed, "cached": len(run.outcomes) - run.computed},
        "seconds": {name: round(value, 2) for name, value in run.seconds.items()},
    }
    extra = {name: moving if name == "splits" else swept for name in rows}
    return Results(
        description, {name: pd.DataFrame(rows[name], columns=[*COLUMNS[name], *extra[name]]).round(6) for name in rows}
    )


def read_results(folder: Path) -> Results:
    for name in ("run.json", "splits.csv", "predictions.csv"):
        if not (folder / name).is_file():
            raise RfbofError(f"{folder} has no {name}. Give the folder that `rfbof run` wrote.")
    path = folder / "run.json"
    tables: dict[str, pd.DataFrame] = {}
    try:
        run = json.loads(read_text(path))
        if run["format"] > RESULTS_FORMAT:
            raise RfbofError(f"{folder} was written by a newer rfbof. Upgrade rfbof.")
        results = Results(run, tables)
        for name, columns in COLUMNS.items():
            if (path := folder / f"{name}.csv").exists():
                table = pd.read_csv(path, dtype=object, na_filter=False, encoding_errors="surrogateescape").map(restore)
                if table.empty or not {*columns, *(results.swept if name != "splits" else ())} <= set(table.columns):
                    raise ValueError("rows or columns are missing")
                tables[name] = table.astype({key: kind for key, kind in NUMBERS.items() if key in columns})
    except RfbofError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise RfbofError(f"{path} is damaged. Run the experiment again.") from error
    return results


def check_folder(folder: Path) -> None:
    """Refuse a folder where our files would replace someone else's."""
    check_writable(folder)
    ours = (
        '"data_digest"' in (folder / "run.json").read_text(errors="replace")
        if (folder / "run.json").is_file()
        else False
    )
    if not ours and (taken := sorted(name for name in (*FILES, "run.json") if (folder / name).exists())):
        raise RfbofError(
            f"{folder} holds {', '.join(taken)}, and is not the results of an earlier run. Choose another --out."
        )


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    """Write every file aside first, so that a failure leaves the earlier results whole. Other files are untouched."""
    with ExitStack() as renames:
        with suppress(OSError):  # Two runs take turns, unless the cache cannot be written.
            (locks := cache_folder() / "locks").mkdir(parents=True, exist_ok=True)
            renames.enter_context(FileLock(locks / digest(str(folder.resolve()))))
        if "run.json" in files and (folder / "run.json").exists():
            outdated = FILES - set(files)
            renames.push(lambda failure, *_: None if failure else _remove(folder, outdated))
        # Renames unwind in reverse. run.json goes first, so that a folder is always recognised as ours.
        for name, text in sorted(files.items(), key=lambda file: file[0] == "run.json"):
            file = renames.enter_context(replacing(folder / name))
            file.write(text.encode(errors="surrogateescape"))
            file.flush()


def _remove(folder: Path, names: set[str]) -> None:
    for name in names:
        (folder / name).unlink(missing_ok=True)
