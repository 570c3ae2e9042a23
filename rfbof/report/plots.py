"""Curves, drawn without pyplot so that nothing global changes."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from rfbof.core.errors import printable
from rfbof.experiment.scores import Series

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
MAX_LINES, LINES_BESIDE_LEGEND = 14, 6
LONGEST_LABEL, MOST_NAMED_CLASSES = 28, 40
CHANGING_METADATA = {
    "svg": ("Creator", "Date", "Format", "Type"),
    "pdf": ("Creator", "Producer", "CreationDate"),
    "png": ("Software",),
}
KEY_WORDS = {
    "splits.train": "training images in each class",
    "splits.test": "test images in each class",
    "classifier.type": "classifier",
    "classifier.trees": "trees in the image forest",
    "descriptors.type": "descriptor",
    "type": "method",
    "words": "words in the vocabulary",
    "trees": "trees in the descriptor forest",
    "depth": "depth of the trees",
    "min_leaf": "fewest rows in a leaf",
    "bins": "bins in each histogram",
    "sample": "descriptors sampled from each image",
    "step": "pixels between keypoints",
    "sizes": "bin sizes in pixels",
    "size": "picture's side in pixels",
    "max_side": "longest side in pixels",
    "pca": "principal components",
    "position": "weight of position",
    "C": "SVM's penalty C",
}
STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # Journals refuse the default, type 3.
    "svg.hashsalt": "rfbof",
    "font.family": "sans-serif",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "axes.prop_cycle": cycler(linestyle=["-", "--"]) * cycler(color=COLOURS),
    "legend.frameon": False,
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # A name in a script that the font lacks is no reason to stop.
        yield


def as_file(figure: Figure, kind: str) -> bytes:
    """As "svg", "pdf" or "png", with nothing in it that changes from run to run."""
    out = io.BytesIO()
    with styled():
        figure.savefig(out, format=kind, dpi=200, metadata=dict.fromkeys(CHANGING_METADATA[kind]))
    return out.getvalue()


def _figure(width: float = 5.2, height: float = 3.4) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots()


def _label(text: str) -> str:
    return printable(text if len(text) <= LONGEST_LABEL else f"{text[: LONGEST_LABEL - 1]}…")


def in_words(key: str) -> str:
    """A swept key, as an axis's label."""
    *path, name = key.split(".")
    words = KEY_WORDS.get(".".join([*path[-1:], name])) or KEY_WORDS.get(name, name.replace("_", " "))
    is_of_one_method = path[:1] == ["methods"] and path[1:] and path[1] != "*"
    return printable(f"{words} ({path[1]})" if is_of_one_method else words)


def draw_sweep(axes: Axes, series: Sequence[Series], key: str) -> None:
    """Mean error against one swept key, with a line for each method and each value of the other keys."""
    values = list(dict.fromkeys(one.point[key] for one in series))
    lines: dict[str, list[Series]] = {}
    for one in series:
        lines.setdefault(", ".join([one.method, *(v for k, v in one.point.items() if k != key)]), []).append(one)
    shown = dict(list(lines.items())[:MAX_LINES])
    handles = [
        axes.errorbar(
            [values.index(one.point[key]) + 0.04 * (number - len(shown) / 2) for one in line],
            [one.interval.mean for one in line],
            [one.errors.std(ddof=len(one.errors) > 1) for one in line],
            marker="o",
            markersize=4,
            elinewidth=0.7,
        )
        for number, line in enumerate(shown.values())
    ]
    stride = -(-len(values) // 12)
    labels = list(map(_label, values[::stride]))
    slant = 25 if sum(map(len, labels)) > 45 else 0
    axes.set_xticks(range(0, len(values), stride), labels, rotation=slant, ha="right" if slant else "center")
    axes.set(xlabel=in_words(key), ylabel="test error (mean ± s.d.)", ylim=(0, None))
    beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if len(shown) > LINES_BESIDE_LEGEND else {}
    axes.legend(handles, list(map(_label, shown)), fontsize="small", **beside)


def sweep_plot(series: Sequence[Series], key: str) -> Figure:
    with styled():
        figure, axes = _figure(6.5, 4)
        draw_sweep(axes, series, key)
        return figure


def precision_recall_plot(series: Series) -> Figure:
    with styled():
        figure, axes = _figure()
        for name, curve in series.rows("retrieval_curves").groupby("filter", sort=False):
            axes.plot(curve["recall"], curve["precision"], label=name)
        axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
        axes.legend(title="filter", loc="lower left")
        return figure


def error_plot(series: Sequence[Series]) -> Figure:
    with styled():
        figure, axes = _figure(6.5, 1.2 + 0.3 * len(series))
        marks = {}
        for row, one in enumerate(series):
            marks["one split"] = axes.scatter(one.errors, [row] * len(one.errors), 18, COLOURS[0], alpha=0.45)
            marks["mean"] = axes.scatter(one.interval.mean, row, 160, "black", marker="|")
            if one.published is not None:
                marks["published"] = axes.scatter(one.published, row, 36, COLOURS[1], marker="x")
        axes.set_yticks(range(len(series)), [_label(", ".join([one.method, *one.point.values()])) for one in series])
        axes.set(xlabel="test error", xlim=(0, None), ylim=(len(series) - 0.5, -0.5))
        figure.legend(marks.values(), marks, loc="outside upper right", ncols=len(marks), fontsize="small")
        return figure


def confusion_plot(series: Series) -> Figure:
    with styled():
        count = len(series.classes)
        side = max(3.6, 2 + 0.13 * min(count, MOST_NAMED_CLASSES))
        figure, axes = _figure(side + 1, side)
        shares = series.matrix / np.maximum(series.matrix.sum(axis=0), 1)
        figure.colorbar(axes.imshow(shares, "Blues", vmin=0, vmax=1), label="share of the true class", shrink=0.7)
        if count <= MOST_NAMED_CLASSES:
            names = list(map(_label, series.classes))
            axes.set_xticks(range(count), names, rotation=90, fontsize="small")
            axes.set_yticks(range(count), names, fontsize="small")
        axes.set(xlabel="true class", ylabel="predicted class")
        axes.grid(False)
        return figure
