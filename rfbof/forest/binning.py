"""Ranks in place of floats, so that the uint8 forest can grow on any table.

A column with at most 256 distinct values loses nothing. Others are cut into bins of about equal population.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rfbof.core.simd import helper, kernel
from rfbof.core.threads import parallel_map, slices

VALUES_AT_ONCE, MOST_COLUMNS = 2**22, 512
u64 = np.uint64


@helper
def _rank(values: np.ndarray, cuts: np.ndarray, count: int, ranks: np.ndarray) -> None:
    """A binary search among 256 cuts, of which all but `count` are infinite. Every value takes a step at once."""
    ranks[:] = 0
    for bit in range(7, -1, -1):
        step = u64(1 << bit)
        if step <= count:
            for i in range(u64(len(values))):
                ranks[i] += step * u64(cuts[ranks[i] + step - u64(1)] < values[i])


@kernel
def _bin_columns(columns: np.ndarray, ordered: np.ndarray, ranks: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Write the ranks, and how many cuts each column has. Return the cuts."""
    n_rows = columns.shape[1]
    cuts, used = np.empty(len(columns) * 256, np.float32), 0
    for column in range(len(columns)):
        values, found, changes = ordered[column], cuts[used : used + 256], 0
        for i in range(1, n_rows):
            changes += values[u64(i)] != values[u64(i - 1)]
        found[:], count, start = np.inf, 0, 0
        for i in range(1, n_rows):
            low, high = values[u64(i - 1)], values[u64(i)]
            middle = np.float32(0.5) * low + np.float32(0.5) * high
            found[u64(count)] = middle if middle < high else low
            cut = (low != high) & ((changes < 256) | ((i - start) * (256 - count) >= n_rows - start))
            count, start = count + cut, i if cut else start
        found[count] = np.inf
        _rank(columns[column], found, count, ranks[column])
        counts[column] = count + 1  # With the infinite one, so that no column has none.
        used += count + 1
    return cuts[:used].copy()


@dataclass(frozen=True)
class Binned:
    ranks: np.ndarray
    cuts: np.ndarray  # cuts[starts[column] + r] lies between the column's values of rank r and those of rank r + 1.
    starts: np.ndarray

    def thresholds(self, feature: np.ndarray, below: np.ndarray, above: np.ndarray) -> np.ndarray:
        first = self.starts[feature]
        return (self.cuts[first + below].astype(np.float64) + self.cuts[first + above - 1]) / 2


def bin_columns(read: Callable[[slice], np.ndarray], n_rows: int, n_columns: int) -> Binned:
    """`read` gives some columns of the table."""
    ranks, counts = np.empty((n_columns, n_rows), np.uint8), np.empty(n_columns, np.int64)

    def bin_some(some: slice) -> np.ndarray:
        columns = np.ascontiguousarray(read(some).T, np.float32)
        return _bin_columns(columns, np.sort(columns), ranks[some], counts[some])

    at_once = min(max(VALUES_AT_ONCE // n_rows, 1), MOST_COLUMNS)
    cuts = parallel_map(bin_some, slices(n_columns, at_once), "ranking", "part")
    return Binned(ranks.T, np.concatenate(cuts), counts.cumsum() - counts)


def bin_table(table: np.ndarray) -> Binned:
    return bin_columns(lambda some: table[:, some], *table.shape)
