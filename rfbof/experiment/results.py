"""A run's raw answers as the files of a results folder. Reading them needs no kernel."""

import io
import json
import re
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from rfbof.core.cache import digest
from rfbof.core.errors import RfbofError
from rfbof.core.files import cache_folder, check_writable, read_text, replacing
from rfbof.core.spreadsheet import restore, write_rows

RESULTS_FORMAT = 2
# Each raw table's columns. A sweep adds one for each swept key; splits.csv, only for keys that change the splits.
# Where pictures are in groups, splits.csv ends with `group`.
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
FIGURE = re.compile(r"(errors|(sweep|confusion|precision-recall)-\d+[\w-]*)\.(pdf|png)")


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
    text = io.StringIO()
    cells = table.round(6).astype(object).where(table.notna(), "")
    write_rows(text, [list(table.columns), *cells.to_numpy().tolist()])
    return text.getvalue()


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


def _own_files(folder: Path) -> set[str]:
    """The names that a run may write, or have written, besides run.json."""
    return FILES | {f"figures/{path.name}" for path in folder.glob("figures/*") if FIGURE.fullmatch(path.name)}


def check_folder(folder: Path) -> None:
    """Refuse a folder where our files would replace someone else's."""
    check_writable(folder)
    check_writable(folder / "figures")
    description = folder / "run.json"
    is_ours = description.is_file() and '"data_digest"' in description.read_text(errors="replace")
    taken = sorted(name for name in (*_own_files(folder), "run.json") if (folder / name).exists())
    if taken and not is_ours:
        raise RfbofError(
            f"{folder} holds {', '.join(taken)}, and is not the results of an earlier run. Choose another --out."
        )


def write_files(folder: Path, files: Mapping[str, str | bytes]) -> None:
    """Write every file aside first, so that a failure leaves the earlier results whole. Other files are untouched."""
    with ExitStack() as renames:
        with suppress(OSError):  # Two runs take turns, unless the cache cannot be written.
            (locks := cache_folder() / "locks").mkdir(parents=True, exist_ok=True)
            renames.enter_context(FileLock(locks / digest(str(folder.resolve()))))
        if "run.json" in files and (folder / "run.json").exists():
            outdated = _own_files(folder) - set(files)
            renames.push(lambda failure, *_: None if failure else _remove(folder, outdated))
        # Renames unwind in reverse. run.json goes first, so that a folder is always recognised as ours.
        for name, content in sorted(files.items(), key=lambda file: file[0] == "run.json"):
            file = renames.enter_context(replacing(folder / name))
            file.write(content if isinstance(content, bytes) else content.encode(errors="surrogateescape"))
            file.flush()


def _remove(folder: Path, names: set[str]) -> None:
    for name in names:
        (folder / name).unlink(missing_ok=True)
