"""The tables of an experiment."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from rfbof.core.errors import counted
from rfbof.experiment.results import Results
from rfbof.experiment.scores import Series
from rfbof.report.class_tables import matrix_table, number, rate_table
from rfbof.report.markup import Table


def describe_run(results: Results, series: Sequence[Series]) -> str:
    config, first = results.run["config"], series[0]
    name = config.get("dataset", {}).get("name", "your pictures")
    classes = results.tables["splits"].groupby("split")["label"].nunique().max()
    name = "several datasets" if {"dataset", "dataset.name"} & set(results.swept) else name
    parts = ["the generated sample pictures (not real data)" if name == "sample" else name]
    if not any(key.startswith(("dataset", "splits")) for key in results.swept):
        kind = "fold" if "folds" in config.get("splits", {}) else "split"
        count = counted(len(first.errors), kind)
        parts += [f"{classes} classes", f"{count} of {first.n_train:.0f} training and {first.n_test:.0f} test images"]
    return ", ".join(parts)


def error_table(results: Results, series: Sequence[Series], summary: pd.DataFrame) -> Table:
    has_reference = summary["published"].notna().any()
    header = ["Method", *results.swept, "Error", "95% interval", "Balanced accuracy"]
    note = "The error is the mean ± standard deviation over splits. The interval allows for splits sharing images."
    if has_reference:
        header += ["Published", "Verdict"]
        note += " A published figure agrees if it lies inside the interval, give or take its rounding."
    rows = []
    for one, row in zip(series, summary.itertuples(), strict=True):
        error = f"{row.error_mean:.3f}"
        if row.n_splits > 1:
            error += f" ± {row.error_std:.3f}"
        interval = f"{row.error_low:.3f} to {row.error_high:.3f}"
        cells = [one.method, *one.point.values(), error, interval, f"{row.balanced_accuracy:.1%}"]
        if has_reference:
            cells += [f"{row.published:g}" if row.verdict else "–", row.verdict]
        rows.append(cells)
    return Table(f"Test error on {describe_run(results, series)}", header, rows, note)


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
    note = "Nadeau and Bengio's corrected t-test on the same splits, not adjusted for the number of pairs."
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
    return Table("Retrieval", header, rows, "Each test image searches its split's training images for its own class.")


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
