"""Curves, drawn without pyplot so that nothing global changes."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from rfbof.core.errors import printable
from rfbof.experiment.scores import Series

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
MAX_LINES = 14
STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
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
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, with its own fonts.
        yield


def _svg(figure: Figure) -> bytes:
    out = io.BytesIO()
    figure.savefig(
        out, format="svg", bbox_inches="tight", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    return out.getvalue()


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
    labels = [printable(value if len(value) <= 28 else f"{value[:27]}…") for value in values[::stride]]
    slant = 25 if sum(map(len, labels)) > 45 else 0
    axes.set_xticks(range(0, len(values), stride), labels, rotation=slant, ha="right" if slant else "center")
    axes.set(xlabel=printable(key), ylabel="test error (mean ± s.d.)", ylim=(0, None))
    axes.legend(handles, list(map(printable, shown)), fontsize="small")


def sweep_plot(series: Sequence[Series], key: str) -> bytes:
    with styled():
        figure = Figure((5.2, 3.4))
        draw_sweep(figure.subplots(), series, key)
        return _svg(figure)


def precision_recall_plot(series: Series) -> bytes:
    with styled():
        figure = Figure((5.2, 3.4))
        axes = figure.subplots()
        for name, curve in series.rows("retrieval_curves").groupby("filter", sort=False):
            axes.plot(curve["recall"], curve["precision"], label=name)
        axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
        axes.legend(title="filter", loc="lower left")
        return _svg(figure)
