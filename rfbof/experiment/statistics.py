"""Intervals and tests for errors measured on overlapping splits."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from rfbof.classifiers.metrics import wilson_interval

LEVEL = 0.95
PUBLISHED_ROUNDING = 0.005


class Interval(NamedTuple):
    mean: float
    low: float
    high: float
    p_value: float = math.nan  # Against a mean of zero.


def corrected_interval(values: np.ndarray, test_to_train: float) -> Interval:
    """Nadeau and Bengio's interval and t-test for the mean of J ≥ 2 splits.

    Splits share images, so the mean's variance is taken as (1/J + n_test/n_train) s², not s²/J.
    """
    mean, freedom = float(np.mean(values)), len(values) - 1
    spread = math.sqrt((1 / len(values) + test_to_train) * np.var(values, ddof=1))
    reach = float(stdtrit(freedom, (1 + LEVEL) / 2)) * spread
    p_value = float(2 * stdtr(freedom, -abs(mean) / spread)) if spread > 1e-12 else math.nan if mean else 1.0
    return Interval(mean, mean - reach, mean + reach, p_value)


def error_interval(errors: np.ndarray, n_test: float, n_train: float) -> Interval:
    """Where the splits show no spread, as one alone cannot, this is Wilson's interval for one test set."""
    if np.ptp(errors) > 0:
        mean, low, high, _ = corrected_interval(errors, n_test / n_train)
    else:
        mean = float(errors[0])
        low, high = wilson_interval(mean, n_test)
    return Interval(mean, max(low, 0), min(high, 1))


def verdict(ours: Interval, published: float) -> str:
    if ours.low - PUBLISHED_ROUNDING <= published <= ours.high + PUBLISHED_ROUNDING:
        return f"agrees ({ours.mean - published:+.3f})"
    return f"differs by {ours.mean - published:+.3f}"
