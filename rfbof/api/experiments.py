"""Running an experiment from start to finish."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from rfbof.experiment.cache import digest
from rfbof.experiment.plan import ConfigSource, load_plan
from rfbof.experiment.results import check_folder, gather, read_results, write_files
from rfbof.experiment.runner import run_plan
from rfbof.report.run_report import Report


def default_folder(name: str, overrides: Sequence[str]) -> Path:
    """A run with overrides gets a folder of its own, so that it cannot replace the plain run's."""
    if overrides:
        readable = re.sub(r"[^A-Za-z0-9.]+", "-", " ".join(overrides))[:50].strip("-.")
        name += f"--{readable}-{digest(list(overrides))[:6]}"
    return Path("results", name)


def run(
    config: ConfigSource,
    *,
    overrides: Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    fresh: bool = False,
    scheduler: str | None = None,
    skip_unreadable: bool = False,
) -> Report:
    """Run a config file, a shipped config or a mapping, and write its results folder.

    The returned report has `summary`, a pandas table, and `folder`.
    """
    plan = load_plan(config, overrides)
    folder = Path(out) if out else default_folder(plan.name, overrides)
    check_folder(folder)
    results = gather(run_plan(plan, jobs=jobs, fresh=fresh, scheduler=scheduler, skip_unreadable=skip_unreadable), jobs)
    report = Report(results, folder)
    write_files(folder, results.files() | report.files())
    return report


def rebuild_report(folder: Path) -> Report:
    report = Report(read_results(folder), folder)
    write_files(folder, report.files())
    return report
