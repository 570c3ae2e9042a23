"""Rebuilding a run's tables and page from its raw results."""

from pathlib import Path

from rfbof.experiment.results import read_results, write_files
from rfbof.report.run_report import Report


def rebuild_report(folder: Path) -> Report:
    report = Report(read_results(folder), folder)
    write_files(folder, report.files())
    return report
