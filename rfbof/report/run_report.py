"""The files that are derived from a run's raw results."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rfbof.data.catalogue import DOWNLOADS
from rfbof.data.opening import named_root
from rfbof.experiment import scores
from rfbof.experiment.results import Results, csv_text
from rfbof.experiment.scores import Series
from rfbof.report import class_tables, tables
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
        from rfbof.report.plots import precision_recall_plot

        found["curve"] = data_uri(precision_recall_plot(series), "svg+xml")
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


def _sweep_plots(results: Results, series: Sequence[Series]) -> list[tuple[str, str]]:
    if not results.swept:
        return []
    from rfbof.report.plots import sweep_plot  # Matplotlib takes as long to load as a cached run does.

    return [(key, data_uri(sweep_plot(series, key), "svg+xml")) for key in results.swept]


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

    def _page(self) -> str:
        folder = _image_folder(self.results)
        picture = cache(lambda image: thumbnail(folder / image) if folder else "")
        detailed = (
            self.series if len(self.series) <= MAX_DETAILED else sorted(self.series, key=lambda one: one.interval.mean)
        )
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
            sweeps=_sweep_plots(self.results, self.series),
            details=[_details(one, picture) for one in detailed[:MAX_DETAILED]],
            n_series=len(self.series),
            picture=picture,
        )

    def files(self) -> dict[str, str]:
        derived: dict[str, pd.DataFrame] = {
            "summary": self.summary,
            "differences": self.differences,
            "rates": scores.rates(self.series),
        }
        return {
            **{f"{name}.csv": csv_text(table) for name, table in derived.items() if len(table)},
            "table.md": self._markdown(),
            "table.tex": "\n".join(map(as_latex, self.headline)),
            "report.html": self._page(),
        }
