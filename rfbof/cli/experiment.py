"""Commands for experiments and their data."""

import sys
from pathlib import Path
from typing import Any

import click

from rfbof.cli.common import PATH, Command, jobs_option, note, scheduler_option, set_option, skip_option
from rfbof.core.errors import RfbofError, suggest
from rfbof.core.process import reuse_large_arrays


@click.command(cls=Command)
@click.argument("config")
@set_option
@click.option("--out", type=PATH, metavar="DIR", help="Where results go. The default is results/<config's name>.")
@jobs_option
@click.option("--fresh", is_flag=True, help="Compute everything, even what is cached.")
@scheduler_option
@skip_option
@click.option("--allow-code", is_flag=True, help="Run the Python code that the config names.")
def run(config: str, **options: Any) -> None:
    """Run an experiment and write its tables and report.

    CONFIG is a YAML file, or the name of a shipped one such as demo, caltech5 or corel5.

    \b
    Example:
      rfbof run caltech5 --set splits.repeats=3
    """
    from rfbof.api import experiments

    reuse_large_arrays()
    report = experiments.run(config, **options)
    click.echo(report.text(), nl=False)
    note(f"\nResults are in {report.folder}. Open report.html for the details.")


@click.command(cls=Command)
@click.argument("name")
@click.option(
    "--from", "source", metavar="COPY", help="An archive, folder or URL to use instead of the official download."
)
def fetch(name: str, source: str | None) -> None:
    """Download and check caltech101, corel1k, or the weights of dinov2.

    \b
    Example:
      rfbof fetch caltech101 --from ~/Downloads/caltech-101.zip
    """
    from rfbof.data import catalogue, fetch, opening

    if name == "dinov2":
        from rfbof.networks.weights import DEFAULT_MODEL, FOLDER_VARIABLE, PINS, find_weights

        if source:
            raise RfbofError(f"Weights are used where they are. Set {FOLDER_VARIABLE} to their folder.")
        click.echo(find_weights(DEFAULT_MODEL, *PINS[DEFAULT_MODEL]))
        return
    if name not in catalogue.NAMES:
        raise RfbofError(f"Unknown dataset '{name}'. {suggest(name, [*catalogue.NAMES, 'dinov2'])}")
    download = catalogue.DOWNLOADS.get(name)
    if download and download.is_present:
        note(f"{name} is already there. To fetch it again, remove the folder.")
    click.echo(fetch.fetch(download, source) if download else opening.named_root(name))


@click.command(cls=Command)
@click.argument("folder", type=PATH, metavar="DIR")
def report(folder: Path) -> None:
    """Rebuild the tables and report.html from saved results.

    \b
    Example:
      rfbof report results/caltech5
    """
    from rfbof.api.reports import rebuild_report

    click.echo(rebuild_report(folder).text(), nl=False)


@click.command(cls=Command)
@click.argument("baseline", type=PATH, metavar="DIR_A")
@click.argument("candidate", type=PATH, metavar="DIR_B")
@click.option("--tolerance", type=click.FloatRange(0, 1), default=0.01, show_default=True, help="Allowed change.")
@click.option("--two-sided", is_flag=True, help="Also fail where B is better, which can be a sign of a leak.")
def compare(baseline: Path, candidate: Path, tolerance: float, two_sided: bool) -> None:
    """Exit 1 where run B is worse than run A, or lacks one of its methods.

    Each mean error and mAP is compared. The runs must be on the same classes and pictures.

    \b
    Example:
      rfbof compare results/caltech5 /tmp/new --tolerance 0.02
    """
    from rfbof.experiment import compare, results
    from rfbof.report.markup import Table, as_text

    changes = compare.compare(results.read_results(baseline), results.read_results(candidate), tolerance)
    rows = []
    for change in changes:
        after = "–" if change.after is None else f"{change.after:.4f}"
        gap = change.gap
        paired = [f"{gap.low:+.3f} to {gap.high:+.3f}", f"{gap.p_value:.3f}"] if gap else ["–", "–"]
        rows.append([change.series, change.measure, f"{change.before:.4f}", after, change.status, *paired])
    header = ["Method", "Measure", "A", "B", "B is", "Paired 95% interval of B − A", "p"]
    click.echo(as_text(Table(f"Tolerance {tolerance:g}", header, rows)), nl=False)
    if any(change.status != "same" and (two_sided or change.status != "better") for change in changes):
        sys.exit(1)


@click.command(cls=Command)
@click.option("--clear", is_flag=True, help="Remove the cached work. Datasets and results stay.")
def cache(clear: bool) -> None:
    """Show or clear the cache of finished work.

    RFBOF_CACHE sets its folder, and RFBOF_CACHE_GB its size limit.

    \b
    Example:
      rfbof cache --clear
    """
    from rfbof.core.cache import Cache, size_limit

    store = Cache()
    if clear:
        store.trim(-1)
    sizes = [size for _, size in store.entries()]
    click.echo(
        f"{store.folder}: {len(sizes)} entries, {sum(sizes) / 1e6:.1f} MB of a limit of {size_limit() / 1e6:.0f} MB"
    )


COMMANDS = (run, fetch, report, compare, cache)
