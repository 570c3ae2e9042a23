"""Probabilities from scores: a softmax whose sharpness is fitted on held-out scores."""

from typing import NamedTuple

import numpy as np

SHARPNESS_BOUNDS = 1e-2, 1e4


class Calibration(NamedTuple):
    loss: float
    sharpness: float


def softmax(scores: np.ndarray) -> np.ndarray:
    # Not SciPy's, whose import would delay every `predict`.
    odds = np.exp(scores.astype(np.float64) - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def calibrate(scores: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Calibration:
    """The sharpness for which `softmax(sharpness × scores)` has the least log loss.

    As in Platt scaling the targets are softened, so that a few groups without an error do not give certainty.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    n_rows, n_classes = scores.shape
    doubt = 1 / (len(np.unique(groups)) + 2)
    targets = np.full(scores.shape, doubt / max(n_classes - 1, 1))
    targets[np.arange(n_rows), labels] = 1 - doubt

    def loss(log_sharpness: float) -> float:
        return -(targets * log_softmax(np.exp(log_sharpness) * scores, axis=1)).sum() / n_rows

    best = minimize_scalar(loss, bounds=np.log(SHARPNESS_BOUNDS), method="bounded")
    return Calibration(float(best.fun), float(np.exp(best.x)))
