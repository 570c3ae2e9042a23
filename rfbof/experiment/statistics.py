"""Intervals and tests for errors measured on overlapping splits.

Two things limit what splits can show: how they differ, and how many pictures were ever tested. Each interval is the
wider of the two, since a few splits can agree by chance.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from rfbof.classifiers.metrics import wilson_interval

LEVEL = 0.95
PUBLISHED_ROUNDING = 0.005
CLOSE = 0.03


class Interval(NamedTuple):
    mean: float
    low: float
    high: float
    p_value: float = math.nan  # Against a mean of zero.


def corrected_interval(values: np.ndarray, test_to_train: float) -> Interval:
    """Nadeau and Bengio's interval and t-test for the mean of J splits. Without any spread it has no width.

    Splits share images, so the mean's variance is taken as (1/J + n_test/n_train) s², not s²/J.
    """
    mean, freedom = float(np.mean(values)), len(values) - 1
    if np.ptp(values) < 1e-12:
        return Interval(mean, mean, mean, 0)
    spread = math.sqrt((1 / len(values) + test_to_train) * np.var(values, ddof=1))
    reach = float(stdtrit(freedom, (1 + LEVEL) / 2)) * spread
    return Interval(mean, mean - reach, mean + reach, float(2 * stdtr(freedom, -abs(mean) / spread)))


def _effective_count(pictures: np.ndarray) -> float:
    """The distinct test pictures, or fewer if some were tested much more often than others."""
    times = np.bincount(pictures)
    return float(times.sum() ** 2 / np.square(times).sum())


def error_interval(errors: np.ndarray, test_to_train: float, pictures: np.ndarray) -> Interval:
    """`errors` has one for each split, and `pictures` numbers the picture of each prediction."""
    mean, low, high, _ = corrected_interval(errors, test_to_train)
    least_low, least_high = wilson_interval(mean, _effective_count(pictures))
    return Interval(mean, max(min(low, least_low), 0), min(max(high, least_high), 1))


def paired_interval(by_split: np.ndarray, test_to_train: float, gaps: np.ndarray, pictures: np.ndarray) -> Interval:
    """For a difference in error. `gaps` is 1, 0 or −1 for each prediction: the first's mistake less the second's."""
    mean, low, high, p_value = corrected_interval(by_split, test_to_train)
    # A picture's repeated tests are one observation. As in Bonett and Price's interval, each side gets one more win.
    totals = np.bincount(pictures, gaps - gaps.mean())
    spread = math.sqrt(np.square(totals).sum() / len(gaps) ** 2 + 2 / _effective_count(pictures) ** 2)
    reach = float(ndtri((1 + LEVEL) / 2)) * spread
    p_value = max(p_value, float(2 * ndtr(-abs(mean) / spread)))
    return Interval(mean, max(min(low, mean - reach), -1), min(max(high, mean + reach), 1), p_value)


def verdict(ours: Interval, published: float) -> str:
    gap = f"{ours.mean - published:+.3f}"
    if published - CLOSE <= ours.low and ours.high <= published + CLOSE:
        return f"within {CLOSE:g} ({gap})"
    if ours.low - PUBLISHED_ROUNDING <= published <= ours.high + PUBLISHED_ROUNDING:
        return f"cannot tell ({gap})"
    return f"differs by {gap}"
