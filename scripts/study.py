"""Run configs/study, and draw its plots into results/study. With --plots, only draw."""

import json
import sys
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import rfbof
from rfbof.core.progress import show_progress
from rfbof.experiment.results import read_results
from rfbof.experiment.scores import all_series
from rfbof.methods.config_file import shipped_folder
from rfbof.report.plots import COLOURS, styled

OUT = Path("results/study")
COLOUR = dict(zip(("kmeans", "oob", "tn"), COLOURS, strict=False))
FACTORS = {
    "words": "k-means words",
    "trees": "trees in RF_desc",
    "depth": "depth of RF_desc",
    "bins": "OOB bins, b",
    "sample": "descriptors learned from, per image",
}
# The sizes at which each codebook is timed by itself: (study, swept key, values).
TIMED = {
    "kmeans": ("words", "methods.kmeans.words", (50, 150, 600, 2400)),
    "oob": ("trees", "methods.*.trees", (5, 15, 50, 150)),
    "tn": ("trees", "methods.*.trees", (5, 15, 50, 150)),
}


def summary(name: str) -> pd.DataFrame:
    return pd.read_csv(OUT / name / "summary.csv", dtype=dict.fromkeys(read_results(OUT / name).swept, str))


def time_codebooks(scratch: Path) -> None:
    """One uncached split of each codebook alone, from reading the images to the predictions."""
    rows = []
    for method, (study, key, values) in TIMED.items():
        bootstrap = "" if method == "kmeans" else ", bootstrap: descriptor"
        for value in values:
            alone = [f"methods={{{method}: {{type: {method}{bootstrap}}}}}", f"{key}={value}"]
            overrides = [*alone, "classifier.type=forest", "splits.repeats=1"]
            rfbof.run(f"study/{study}", overrides=overrides, out=scratch, fresh=True)
            seconds = json.loads((scratch / "run.json").read_text())["seconds"]
            rows.append((method, value, round(seconds["total"] - seconds["check images"], 2)))
    pd.DataFrame(rows, columns=["method", "size", "seconds"]).to_csv(OUT / "seconds.csv", index=False)


def draw_factor(axes: Axes, name: str) -> None:
    table = summary(name)
    key = read_results(OUT / name).swept[0]
    for (method, classifier), line in table.groupby(["method", "classifier.type"]):
        style = "-" if classifier == "forest" else "--"
        axes.plot(line[key], line["error_mean"], linestyle=style, marker="o", markersize=4, color=COLOUR[method])
    axes.set(xlabel=FACTORS[name])


def plot_factors() -> Figure:
    figure = Figure((10, 6), layout="constrained")
    panels = figure.subplots(2, 3, sharey=True)
    for axes, name in zip(panels.flat, FACTORS, strict=False):
        draw_factor(axes, name)
    figure.supylabel("mean test error", fontsize="medium")
    legend = panels[1, 2]
    for method, colour in COLOUR.items():
        for classifier, style in (("RF_img", "-"), ("linear", "--")):
            legend.plot([], [], linestyle=style, color=colour, label=f"{method}, {classifier}")
    legend.legend(loc="center")
    legend.set_axis_off()
    return figure


def plot_time() -> Figure:
    figure = Figure((6, 3.8), layout="constrained")
    axes = figure.subplots()
    for method, timed in pd.read_csv(OUT / "seconds.csv").groupby("method"):
        table = summary(TIMED[method][0])
        errors = table[(table["method"] == method) & (table["classifier.type"] == "forest")]["error_mean"]
        unit = "words" if method == "kmeans" else "trees"
        axes.plot(timed["seconds"], errors, linestyle="-", marker="o", color=COLOUR[method], label=f"{method} ({unit})")
        for size, *place in zip(timed["size"], timed["seconds"], errors, strict=True):
            offset = (-3, -13) if method == "kmeans" else (-2, 7)
            axes.annotate(size, place, xytext=offset, textcoords="offset points", size="small", color=COLOUR[method])
    axes.set(xlabel="seconds for one split of ten classes", ylabel="mean test error with RF_img", xscale="log")
    axes.set_xticks([1.5, 2, 3, 5, 10, 15], ["1.5", "2", "3", "5", "10", "15"])
    axes.minorticks_off()
    axes.margins(y=0.09)
    axes.legend()
    return figure


def write_leak() -> None:
    rows = []
    for series in all_series(read_results(OUT / "bootstrap")):
        if series.point["classifier.type"] == "forest":
            own = series.rows("diagnostics").query("quantity == 'oob_error'")["value"].mean()
            rows.append((series.method, *list(series.point.values())[:2], own, series.interval.mean))
    columns = ["method", "bootstrap", "depth", "training_oob_error", "test_error"]
    pd.DataFrame(rows, columns=columns).round(4).to_csv(OUT / "leak.csv", index=False)


def write_orders() -> None:
    """In how many random draws of classes each of the paper's inequalities holds."""
    series, rows = all_series(read_results(OUT / "random-classes")), []
    for first in range(0, len(series), 3):
        kmeans, oob, tn = (one.errors for one in series[first : first + 3])
        holds = {
            "tn<oob": tn < oob,
            "tn<kmeans": tn < kmeans,
            "oob<kmeans": oob < kmeans,
            "all": (tn < oob) & (oob < kmeans),
        }
        rows.append(series[first].point | {"draws": len(tn)} | {name: found.sum() for name, found in holds.items()})
    pd.DataFrame(rows).to_csv(OUT / "orders.csv", index=False)


def main() -> None:
    if "--plots" not in sys.argv:
        with show_progress():
            for config in sorted((shipped_folder() / "study").glob("*.yaml")):
                print(rfbof.run(config, out=OUT / config.stem).text(), flush=True)
        time_codebooks(Path("results/study--timing"))
    write_leak()
    write_orders()
    with styled():
        plot_factors().savefig(OUT / "factors.png", dpi=100)
        plot_time().savefig(OUT / "time.png", dpi=110)


if __name__ == "__main__":
    main()
