"""Tables with a row for each class, for experiments, `train` and `evaluate` alike."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from rfbof.classifiers.metrics import class_rates, confusion_matrix
from rfbof.report.markup import Table

MAX_CONFUSIONS = 15
MAX_RECALLS = 30
MAX_MATRIX_CLASSES = 20
RATE_HEADINGS = ("TPR", "FNR", "FPR", "TNR", "False omission", "False discovery", "Precision", "NPV")


def number(value: float, form: str) -> str:
    return "–" if np.isnan(value) else format(value, form)


def matrix_table(title: str, classes: Sequence[str], matrix: np.ndarray) -> Table:
    rows = [[name, *map(str, counts)] for name, counts in zip(classes, matrix, strict=True)]
    return Table(title, ["Predicted", *classes], rows, "Rows are predictions and columns the truth.")


def rate_table(title: str, classes: Sequence[str], matrix: np.ndarray) -> Table:
    columns = [[number(value, ".4f") for value in rate] for rate in class_rates(matrix).values()]
    note = 'The last four are what the retrieval paper prints as "FNR", "FPR", "TPR" and "TNR".'
    return Table(title, ["Class", *RATE_HEADINGS], list(zip(classes, *columns, strict=True)), note)


def confusion_view(labels: Sequence[str], predicted: Sequence[str], classes: Sequence[str]) -> dict[str, Any]:
    """What a page needs to draw a confusion matrix."""
    matrix = confusion_matrix(labels, predicted, classes)
    mistakes = Counter(pair for pair in zip(labels, predicted, strict=True) if pair[0] != pair[1])
    commonest = sorted(mistakes, key=lambda pair: (-mistakes[pair], pair))[:MAX_CONFUSIONS]
    rows = [[*pair, str(mistakes[pair])] for pair in commonest]
    return {
        "classes": classes,
        "counts": matrix.tolist(),
        "shares": (matrix / np.maximum(matrix.sum(axis=0), 1)).round(3).tolist(),
        "is_large": len(classes) > MAX_MATRIX_CLASSES,
        "confusions": Table("Commonest confusions", ["Truth", "Predicted", "Times"], rows),
    }


def evaluation_table(title: str, labels: Sequence[str], predicted: Sequence[str]) -> Table:
    classes = sorted({*labels, *predicted})
    matrix = confusion_matrix(labels, predicted, classes)
    rates = class_rates(matrix)
    errors = matrix - np.diag(np.diag(matrix))
    rows = []
    for i in np.flatnonzero(matrix.sum(axis=0)):
        shares = [number(rates[name][i], ".1%") for name in ("true_positive_rate", "precision")]
        rival = f"{classes[errors[:, i].argmax()]} ({errors[:, i].max()})" if errors[:, i].any() else ""
        rows.append([classes[i], str(matrix[:, i].sum()), *shares, rival])
    return Table(title, ["Class", "Images", "Recall", "Precision", "Most often taken for"], rows)


def recall_table(classes: Sequence[str], held_out: Sequence[int], correct: Sequence[int]) -> Table:
    """Of many classes, only those that do worst."""
    recalls = [right / count if count else np.nan for count, right in zip(held_out, correct, strict=True)]
    shown = list(range(len(classes)))
    title = "Recall by class"
    if len(classes) > MAX_RECALLS:
        shown = np.argsort(np.nan_to_num(recalls, nan=-1), kind="stable")[:MAX_RECALLS].tolist()
        title = f"Recall of the {MAX_RECALLS} weakest classes"
    rows = [[classes[i], str(held_out[i]), number(recalls[i], ".1%")] for i in shown]
    return Table(title, ["Class", "Held out", "Recall"], rows)
