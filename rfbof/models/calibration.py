"""Probabilities from scores: a softmax whose sharpness is fitted on held-out scores."""

import numpy as np


def softmax(scores: np.ndarray) -> np.ndarray:
    odds = np.exp(scores.astype(np.float64) - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def calibrate(scores: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Return the least log loss of `softmax(factor × scores)`, and that factor.

    As in Platt scaling the targets are softened, so that a few images without an error do not give certainty.
    """
    n_rows, n_classes = scores.shape
    targets = np.full(scores.shape, 1 / ((n_rows + 2) * max(n_classes - 1, 1)))
    targets[np.arange(n_rows), labels] = (n_rows + 1) / (n_rows + 2)
    low, high = np.log([1e-2, 1e4])
    for _ in range(20):  # The loss is convex in the factor, so bisect on the sign of its slope.
        factor = np.exp(middle := (low + high) / 2)
        probabilities = softmax(factor * scores)
        low, high = (middle, high) if ((probabilities - targets) * scores).sum() < 0 else (low, middle)
    return float(-(targets * np.log(probabilities + 1e-300)).sum() / n_rows), float(factor)
