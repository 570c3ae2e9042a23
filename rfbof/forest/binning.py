"""Ranks in place of floats, so that the uint8 forest can grow on any table.

A column with at most 256 distinct values loses nothing. Others are cut into bins of about equal population.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rfbof.core.simd import kernel
from rfbof.core.threads import parallel_map, slices

VALUES_AT_ONCE, MOST_COLUMNS = 2**22, 512
u64 = np.uint64


@kernel
def _bin_columns(columns: np.ndarray, ordered: np.ndarray, cuts: np.ndarray, ranks: np.ndarray) -> None:
    n_rows = columns.shape[1]
    found = np.empty(256, np.float32)
    for column in range(len(columns)):
        values, changes = ordered[column], 0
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
        for i in range(u64(n_rows)):
            value, rank = columns[column, i], u64(0)
            for bit in range(7, -1, -1):
                rank += u64(found[rank + u64((1 << bit) - 1)] < value) << u64(bit)
            ranks[column, i] = rank
        for i in range(u64(cuts.shape[1])):
            cuts[column, i] = found[i] if i < count else 0


@dataclass(frozen=True)
class Binned:
    ranks: np.ndarray
    cuts: np.ndarray  # cuts[column, r] lies between the values of rank r and those of rank r + 1.

    def thresholds(self, feature: np.ndarray, below: np.ndarray, above: np.ndarray) -> np.ndarray:
        return (self.cuts[feature, below].astype(np.float64) + self.cuts[feature, above - 1]) / 2


def bin_columns(read: Callable[[slice], np.ndarray], n_rows: int, n_columns: int) -> Binned:
    """`read` gives some columns of the table."""
    ranks = np.empty((n_columns, n_rows), np.uint8)
    cuts = np.empty((n_columns, min(n_rows, 255)), np.float32)

    def bin_some(some: slice) -> None:
        columns = np.ascontiguousarray(read(some).T, np.float32)
        _bin_columns(columns, np.sort(columns), cuts[some], ranks[some])

    at_once = min(max(VALUES_AT_ONCE // n_rows, 1), MOST_COLUMNS)
    parallel_map(bin_some, slices(n_columns, at_once), "ranking", "part")
    return Binned(ranks.T, cuts)


def bin_table(table: np.ndarray) -> Binned:
    return bin_columns(lambda some: table[:, some], *table.shape)
