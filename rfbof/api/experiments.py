"""Running an experiment from start to finish."""

import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rfbof.core.cache import digest
from rfbof.data.screening import despite_vanishing
from rfbof.experiment.gather import gather
from rfbof.experiment.plan import load_plan
from rfbof.experiment.results import check_folder, write_files
from rfbof.experiment.runner import run_plan
from rfbof.methods.config_file import ConfigSource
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
    allow_code: bool = False,
) -> Report:
    """Run an experiment and write its results folder, as `rfbof run` does.

    Parameters
    ----------
    config : str, path-like or mapping
        A YAML file, the name of a shipped config, or the same keys as a mapping.
    overrides : sequence of str, optional
        Changes of the form "KEY=VALUE", as for `--set`.
    out : str or path-like, optional
        The results folder. By default it is under results/, with the config's name.
    jobs : int, optional
        Threads to use. The default is every core, and -2 is all but one.
    fresh : bool, default=False
        Compute everything, even what is cached.
    scheduler : str, optional
        The address of a Dask scheduler to send the work to.
    skip_unreadable : bool, default=False
        Leave out pictures that cannot be read, instead of stopping.
    allow_code : bool, default=False
        Run the Python code that the config names. It can do anything that you can.

    Returns
    -------
    Report
        With `summary`, a pandas table of each method's error, and `folder`.

    Examples
    --------
    >>> import rfbof
    >>> config = {"dataset": "sample", "splits": {"folds": 2}, "methods": {"whole": {"type": "global"}}}
    >>> report = rfbof.run(config, out="shapes-results")
    >>> report.summary[["method", "n_splits"]].to_numpy().tolist()
    [['whole', 2]]
    """
    plan = load_plan(config, overrides, allow_code=allow_code)
    folder = Path(out) if out else default_folder(plan.name, overrides)
    check_folder(folder)
    job = partial(run_plan, plan, jobs=jobs, fresh=fresh, scheduler=scheduler, skip_unreadable=skip_unreadable)
    results = gather(despite_vanishing(job, skip_unreadable=skip_unreadable))
    report = Report(results, folder)
    write_files(folder, {**results.files(), **report.files()})
    return report
