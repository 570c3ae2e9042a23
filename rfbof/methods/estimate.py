"""The error to expect on new pictures, from held-out answers."""

import numpy as np

from rfbof.classifiers.metrics import balanced_error, wilson_interval
from rfbof.core.schema import Record

# Error falls no faster than the root of the number of training pictures.
LEARNING_RATE = 0.5


class Estimate(Record):
    """From training pictures that were held out with their look-alikes, with everything refitted.

    The intervals are of 95%. A model of format 1 has none, and no counts by class.
    """

    error: float
    balanced_error: float
    n_images: int
    folds: int
    interval: tuple[float, float] | None = None
    balanced_interval: tuple[float, float] | None = None
    n_groups: int | None = None
    held_out: tuple[int, ...] = ()  # By class.
    correct: tuple[int, ...] = ()


def _interval(
    error: float, weights: np.ndarray, groups: np.ndarray, folds: int, trained_share: float
) -> tuple[float, float]:
    """A group's pictures are right or wrong together, so each group is one observation, weighted by its size."""
    group_weights = np.bincount(groups, weights)
    observations = group_weights.sum() ** 2 / np.square(group_weights).sum()
    # The folds share training pictures, so their answers are not independent. This is Nadeau and Bengio's allowance.
    observations /= 1 + folds * (1 - trained_share) / trained_share
    low, high = wilson_interval(error, observations)
    # The model has learned from more pictures than any fold did, so it may be better than they were.
    return low * trained_share**LEARNING_RATE, high


def estimate_error(
    labels: np.ndarray, is_wrong: np.ndarray, groups: np.ndarray, n_classes: int, folds: int, trained_share: float
) -> Estimate:
    """`trained_share` is the part of the training pictures that each fold learned from."""
    held_out = np.bincount(labels, minlength=n_classes)
    error = float(is_wrong.mean())
    balanced = balanced_error(labels, is_wrong)
    return Estimate(
        error=error,
        balanced_error=balanced,
        n_images=len(labels),
        folds=folds,
        interval=_interval(error, np.ones(len(labels)), groups, folds, trained_share),
        balanced_interval=_interval(balanced, 1 / held_out[labels], groups, folds, trained_share),
        n_groups=len(np.unique(groups)),
        held_out=tuple(held_out.tolist()),
        correct=tuple(np.bincount(labels[~is_wrong], minlength=n_classes).tolist()),
    )
