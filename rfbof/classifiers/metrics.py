"""Scores of predictions against the truth, for `train`, `evaluate` and experiments alike."""

import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist

import numpy as np


def balanced_error(labels: np.ndarray, is_wrong: np.ndarray) -> float:
    """The mean of the classes' errors."""
    classes = np.unique(labels, return_inverse=True)[1]
    return float((np.bincount(classes, is_wrong) / np.bincount(classes)).mean())


def wilson_interval(share: float, observations: float, level: float = 0.95) -> tuple[float, float]:
    """Wilson's interval for a proportion."""
    spread = NormalDist().inv_cdf((1 + level) / 2) ** 2 / observations
    centre = (share + spread / 2) / (1 + spread)
    reach = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    return max(centre - reach, 0), min(centre + reach, 1)


def confusion_matrix(labels: Iterable[str], predicted: Iterable[str], classes: Sequence[str]) -> np.ndarray:
    """Predictions in rows and the truth in columns, as the retrieval paper prints it."""
    numbers = {name: number for number, name in enumerate(classes)}
    matrix = np.zeros((len(classes), len(classes)), int)
    np.add.at(matrix, ([numbers[name] for name in predicted], [numbers[name] for name in labels]), 1)
    return matrix


def class_rates(matrix: np.ndarray) -> dict[str, np.ndarray]:
    """Each class against the rest, from a matrix with predictions in rows and the truth in columns.

    The first four are the standard rates. The retrieval paper prints the last four, as "FNR", "FPR", "TPR", "TNR".
    A rate of no cases is NaN.
    """
    tp = np.diag(matrix)
    fp = matrix.sum(axis=1) - tp
    fn = matrix.sum(axis=0) - tp
    tn = matrix.sum() - tp - fp - fn
    with np.errstate(invalid="ignore"):
        return {
            "true_positive_rate": tp / (tp + fn),
            "false_negative_rate": fn / (tp + fn),
            "false_positive_rate": fp / (fp + tn),
            "true_negative_rate": tn / (fp + tn),
            "false_omission_rate": fn / (fn + tn),
            "false_discovery_rate": fp / (tp + fp),
            "precision": tp / (tp + fp),
            "negative_predictive_value": tn / (fn + tn),
        }
