"""The files that are derived from a run's raw results."""

import re
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from rfbof.data.catalogue import DOWNLOADS
from rfbof.data.opening import named_root
from rfbof.experiment import scores
from rfbof.experiment.results import Results, csv_text
from rfbof.experiment.scores import Series
from rfbof.report import class_tables, plots, tables
from rfbof.report.markup import Table, as_latex, as_markdown, as_text, escape_markdown
from rfbof.report.pages import data_uri, render_page, thumbnail

MAX_DETAILED = 6  # Series that get a matrix and pictures. The tables list all.
MAX_STRIPS = 60
MAX_MISTAKES = 24


def _image_folder(results: Results) -> Path | None:
    """None for a sweep over datasets, where one name could be several pictures."""
    name = results.run["config"].get("dataset", {}).get("name")
    if results.run["image_folder"]:
        return Path(results.run["image_folder"])
    if not name or {"dataset", "dataset.name", "dataset.path"} & set(results.swept):
        return None
    return DOWNLOADS[name].root if name in DOWNLOADS else named_root(name)


def _mistakes(series: Series, picture: Callable[[str], str]) -> list[dict[str, Any]]:
    """The most often missed pictures, taking the classes in turn so that one cannot fill the page."""
    counts = series.predictions[series.wrong].groupby(["image", "label", "predicted"]).size().reset_index(name="times")
    counts = counts.sort_values("times", ascending=False, kind="stable").drop_duplicates("image")
    chosen = counts.iloc[np.argsort(counts.groupby("label").cumcount().to_numpy(), kind="stable")[:MAX_MISTAKES]]
    return [{**row, "picture": picture(row["image"])} for row in chosen.to_dict("records")]


def _embedded(figure: Figure) -> str:
    return data_uri(plots.as_file(figure, "svg"), "svg+xml")


def _details(series: Series, picture: Callable[[str], str]) -> dict[str, Any]:
    labels = series.predictions["label"].tolist()
    predicted = series.predictions["predicted"].tolist()
    found: dict[str, Any] = {
        "title": series.title,
        "confusion": class_tables.confusion_view(labels, predicted, series.classes),
        "rates": class_tables.rate_table("Rates by class", series.classes, series.matrix),
        "mistakes": _mistakes(series, picture),
        "curve": "",
        "queries": [],
    }
    if "retrieval" in series.results.tables and len(samples := series.rows("retrieval_samples")):
        found["curve"] = _embedded(plots.precision_recall_plot(series))
        found["queries"] = [
            (
                by,
                [
                    (*query, rows.to_dict("records"))
                    for query, rows in own.groupby(["query", "query_label"], sort=False)
                ],
            )
            for by, own in samples[samples["filter"] != "hard"].groupby("filter", sort=False)
        ]
    return found


def _file_name(kind: str, number: int, text: str) -> str:
    """Numbered, since two names may differ only in what a file's name cannot hold."""
    return f"{kind}-{number}-{re.sub('[^A-Za-z0-9]+', '-', text)[:60]}".rstrip("-")


class Report:
    def __init__(self, results: Results, folder: Path) -> None:
        self.results = results
        self.folder = folder
        self.series = scores.all_series(results)
        self.summary = scores.summary(self.series)
        self.differences = scores.differences(self.series)

    @cached_property
    def headline(self) -> list[Table]:
        shown = [tables.error_table(self.results, self.series, self.summary)]
        if look_alikes := tables.look_alike_table(self.series):
            shown.append(look_alikes)
        if "retrieval" in self.results.tables:
            shown.append(tables.retrieval_table(self.results))
        return shown

    @cached_property
    def _supporting(self) -> list[Table]:
        paired = [tables.difference_table(self.results, self.differences)] if len(self.differences) else []
        has_diagnostics = "diagnostics" in self.results.tables
        return [*paired, *(tables.forest_tables(self.series[:MAX_STRIPS]) if has_diagnostics else ())]

    def text(self) -> str:
        return "\n".join(map(as_text, self.headline))

    def _markdown(self) -> str:
        shown = [*self.headline, *self._supporting]
        for one in self.series[:MAX_DETAILED]:
            if len(one.classes) <= class_tables.MAX_MATRIX_CLASSES and not one.point:
                shown.append(class_tables.matrix_table(f"Confusion matrix: {one.title}", one.classes, one.matrix))
                if "reference_matrix" in self.results.run["config"]:
                    shown.append(class_tables.rate_table(f"Rates by class: {one.title}", one.classes, one.matrix))
        shown += tables.published_tables(self.results)
        return "\n".join([f"# {escape_markdown(self.results.run['name'])}\n", *map(as_markdown, shown)])

    @property
    def _detailed(self) -> list[Series]:
        if len(self.series) <= MAX_DETAILED:
            return self.series
        return sorted(self.series, key=lambda one: one.interval.mean)[:MAX_DETAILED]

    def _figures(self) -> Iterator[tuple[str, Figure]]:
        yield "errors", plots.error_plot(self.series[:MAX_STRIPS])
        for number, key in enumerate(self.results.swept, 1):
            yield _file_name("sweep", number, key), plots.sweep_plot(self.series, key)
        for number, one in enumerate(self._detailed, 1):
            yield _file_name("confusion", number, one.title), plots.confusion_plot(one)
            if "retrieval_curves" in self.results.tables:
                yield _file_name("precision-recall", number, one.title), plots.precision_recall_plot(one)

    def _page(self) -> str:
        folder = _image_folder(self.results)
        picture = cache(lambda image: thumbnail(folder / image) if folder else "")
        reference = self.results.run["config"].get("reference", {})
        highest = max([*(one.errors.max() for one in self.series), *reference.values(), 0.01])
        return render_page(
            "run.html",
            run=self.results.run,
            headline=self.headline,
            supporting=self._supporting,
            published=list(tables.published_tables(self.results)),
            strips=self.series[:MAX_STRIPS],
            reference=reference,
            axis_end=np.ceil(highest * 25 + 0.1) / 25,
            sweeps=[(key, _embedded(plots.sweep_plot(self.series, key))) for key in self.results.swept],
            details=[_details(one, picture) for one in self._detailed],
            n_series=len(self.series),
            picture=picture,
        )

    def files(self) -> dict[str, str | bytes]:
        derived: dict[str, pd.DataFrame] = {
            "summary": self.summary,
            "differences": self.differences,
            "rates": scores.rates(self.series),
        }
        return {
            **{f"{name}.csv": csv_text(table) for name, table in derived.items() if len(table)},
            "table.md": self._markdown(),
            "table.tex": as_latex(self.headline),
            "report.html": self._page(),
            **{
                f"figures/{name}.{kind}": plots.as_file(figure, kind)
                for name, figure in self._figures()
                for kind in ("pdf", "png")
            },
        }
