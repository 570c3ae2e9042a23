"""The tables of an experiment."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from rfbof.experiment.results import Results
from rfbof.experiment.scores import Series
from rfbof.experiment.statistics import CLOSE
from rfbof.report.class_tables import matrix_table, number, rate_table
from rfbof.report.markup import Table


def _span(values: Iterable[float]) -> str:
    least, *others = sorted({round(value) for value in values})
    return f"{least} to {others[-1]}" if others else str(least)


def describe_run(results: Results, series: Sequence[Series]) -> str:
    """What a sweep varies is given as a range."""
    config = results.run["config"]
    name = config.get("dataset", {}).get("name", "your pictures")
    name = "several datasets" if {"dataset", "dataset.name"} & set(results.swept) else name
    name = "the generated sample pictures (not real data)" if name == "sample" else name
    classes = _span(one.n_classes for one in series)
    splits = _span(len(one.errors) for one in series)
    settings = config.get("splits", {})
    if "folds" in settings and not any(key.startswith("splits") for key in results.swept):
        repeats = f"{settings['repeats']} repeats of " if "repeats" in settings else ""
        splits = f"{repeats}{settings['folds']} folds"
    else:
        splits += " split" if splits == "1" else " splits"
    train, test = _span(one.n_train for one in series), _span(one.n_test for one in series)
    return f"{name}, {classes} classes, {splits} of {train} training and {test} test images"


def _best_rows(values: Iterable[float], rivals: Iterable[Hashable]) -> list[int]:
    """The rows that have the least printed value among their rivals, where they have any."""
    by_rivals = defaultdict(list)
    for row, (value, key) in enumerate(zip(values, rivals, strict=True)):
        by_rivals[key].append((round(value, 3), row))
    return [row for own in by_rivals.values() if len(own) > 1 for value, row in own if value == min(own)[0]]


def error_table(results: Results, series: Sequence[Series], summary: pd.DataFrame) -> Table:
    has_reference = summary["published"].notna().any()
    header = ["Method", *results.swept, "Error", "95% interval", "Balanced accuracy"]
    note = "The error is the mean ± standard deviation over splits. The interval allows for splits sharing images."
    if has_reference:
        header += ["Published", "Verdict"]
        note += (
            f" A published figure is within {CLOSE:g} if the whole interval is, and differs if it lies outside the "
            "interval. There is no verdict where the protocol was changed."
        )
    rows = []
    for one, row in zip(series, summary.itertuples(), strict=True):
        error = f"{row.error_mean:.3f}"
        if row.n_splits > 1:
            error += f" ± {row.error_std:.3f}"
        interval = f"{row.error_low:.3f} to {row.error_high:.3f}"
        cells = [one.method, *one.point.values(), error, interval, f"{row.balanced_accuracy:.3f}"]
        if has_reference:
            cells += ["–" if one.published is None else f"{one.published:g}", row.verdict or "–"]
        rows.append(cells)
    has_one_method = summary["method"].nunique() == 1
    best = _best_rows(summary["error_mean"], (has_one_method or tuple(one.point.values()) for one in series))
    marked = [(row, 1 + len(results.swept)) for row in best]
    return Table(f"Test error on {describe_run(results, series)}", header, rows, note, marked)


def difference_table(results: Results, differences: pd.DataFrame) -> Table:
    rows = [
        [
            f"{row['method']} − {row['minus']}",
            *(row[key] for key in results.swept),
            f"{row['difference']:+.3f}",
            f"{row['low']:+.3f} to {row['high']:+.3f}",
            number(row["p_value"], ".3f"),
        ]
        for row in differences.to_dict("records")
    ]
    note = "Nadeau and Bengio's corrected t-test, or a test by picture if that is weaker. It is not adjusted for pairs."
    return Table(
        "Paired differences in error", ["Methods", *results.swept, "Difference", "95% interval", "p"], rows, note
    )


def retrieval_table(results: Results) -> Table:
    table = results.tables["retrieval"]
    top = table["top"].iloc[0] if table["top"].nunique() == 1 else "k"
    rows = [
        [
            row["method"],
            *(row[key] for key in (*results.swept, "filter")),
            *(f"{row[key]:.3f}" for key in ("precision", "recall", "map")),
        ]
        for row in table.to_dict("records")
    ]
    header = ["Method", *results.swept, "Filter", f"Precision at {top}", f"Recall at {top}", "mAP"]
    marked = [(row, len(header) - 1) for row in _best_rows(-table["map"], [0] * len(table))]
    note = "Each test image searches its split's training images for its own class."
    return Table("Retrieval", header, rows, note, marked)


def published_tables(results: Results) -> Iterator[Table]:
    if published := results.run["config"].get("reference_matrix"):
        yield matrix_table("Confusion matrix: published", published["classes"], np.array(published["rows"]))
        yield rate_table("Rates by class: published", published["classes"], np.array(published["rows"]))


def forest_tables(series: Sequence[Series]) -> Iterator[Table]:
    means = {one.title: one.rows("diagnostics").groupby("quantity", sort=False)["value"].mean() for one in series}
    if rows := [[name, f"{m['oob_error']:.3f}", f"{m['margin']:.3f}"] for name, m in means.items() if "margin" in m]:
        note = "From out-of-bag votes on the training vectors, whose labels a forest codebook has already seen."
        yield Table("The image forest's own estimates", ["Method", "OOB error", "Mean margin"], rows, note)
    pairs = ((name, key.partition(":"), value) for name, found in means.items() for key, value in found.items())
    if rows := [[name, group, f"{value:.3f}"] for name, (kind, _, group), value in pairs if kind == "importance"]:
        note = "The out-of-bag margin lost when one group's features are shuffled between images."
        yield Table("Importance of each feature group", ["Method", "Group", "Importance"], rows, note)


def look_alike_table(series: Sequence[Series]) -> Table | None:
    rows = []
    for one in (one for one in series if one.has_look_alike.any()):
        others = one.wrong[~one.has_look_alike]
        rows.append([one.title, str(one.has_look_alike.sum()), str(len(others)), number(others.mean(), ".3f")])
    header = ["Method", "With a look-alike", "Others", "Error on the others"]
    note = "These test images share a group in splits.csv with a training image, which flatters the error above."
    return Table("Test images that look like training images", header, rows, note) if rows else None
