"""X, a table's embedded and centred rows, and the products that ridge regression takes of it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from rfbof.classifiers.packed import Table
from rfbof.classifiers.pieces import Piece
from rfbof.classifiers.space import ALL, Space, runs_of
from rfbof.core.progress import bar
from rfbof.core.simd import kernel, lane_sum, load, splat
from rfbof.core.threads import parallel_each, parallel_map, slices

Item = TypeVar("Item")

TILE = 768
FACTORS_AT_ONCE = 4
RUNS_AT_ONCE = 4
LANES = 32


def _sum_of_squares(factor: Callable[[Item], np.ndarray], items: Sequence[Item], total: np.ndarray) -> np.ndarray:
    """Add F Fᵀ to `total`, for the factor F of each item."""
    runs = slices(len(total), TILE)
    tiles = [(rows, columns) for i, rows in enumerate(runs) for columns in runs[: i + 1]]

    def square(item: Item) -> np.ndarray:
        values = factor(item)
        return values @ values.T

    def add(factors: list[np.ndarray], tile: tuple[slice, slice]) -> None:
        for values in factors:
            total[tile] += values[tile[0]] @ values[tile[1]].T

    if len(runs) <= 2 and len(items) > 1:  # Too few tiles for the threads to share, so they share the items.
        parallel_each(square, items, total.__iadd__, "multiplying", "part")
        return total
    with bar("multiplying", len(items), "part") as progress:
        for some in slices(len(items), FACTORS_AT_ONCE):
            parallel_map(partial(add, parallel_map(factor, items[some])), tiles)
            progress.update(len(items[some]))
    for rows, columns in tiles:
        total[columns, rows] = total[rows, columns].T
    return total


@kernel
def _add_squared_lengths(values: np.ndarray, totals: np.ndarray) -> None:
    width = values.shape[1]
    for i in range(len(values)):
        squares = splat(np.float32(0), LANES)
        for k in range(0, width - LANES + 1, LANES):
            some = load(values, i * width + k, LANES)
            squares += some * some
        totals[i] += lane_sum(squares)
        for k in range(width - width % LANES, width):
            totals[i] += values[i, k] * values[i, k]


class CentredRows:
    """They are made a little at a time, so the table is never copied."""

    def __init__(self, table: Table, space: Space, mean: np.ndarray) -> None:
        self.table = table
        self.space = space
        self.mean = mean
        self.runs = runs_of(table)

    def _piece(self, piece: Piece, rows: slice = ALL) -> np.ndarray:
        return self.space.embed_piece(self.table, piece, rows, self.mean)

    def whole(self, rows: slice = ALL) -> np.ndarray:
        return self.space.embed(self.table, rows, self.mean)

    def gram(self) -> np.ndarray:
        """X Xᵀ."""
        return _sum_of_squares(self._piece, self.space.pieces, np.zeros((len(self.table),) * 2, np.float32))

    def scatter(self, is_counted: np.ndarray | None = None) -> np.ndarray:
        """Xᵀ X, of some rows or all."""

        def factor(some: slice) -> np.ndarray:
            rows = slice(self.runs[some][0].start, self.runs[some][-1].stop)
            values = self.whole(rows)
            return (values if is_counted is None else values[is_counted[rows]]).T

        return _sum_of_squares(factor, slices(len(self.runs), RUNS_AT_ONCE), np.zeros((len(self.mean),) * 2))

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """X coefficients."""

        def product(rows: slice) -> np.ndarray:
            return np.sum([self._piece(one, rows) @ coefficients[one.columns] for one in self.space.pieces], axis=0)

        return np.concatenate(parallel_map(product, self.runs))

    def combine(self, duals: np.ndarray) -> np.ndarray:
        """Xᵀ duals."""
        pieces = self.space.pieces
        # A narrow table has too few pieces for the threads to share.
        tasks = [(piece, runs) for runs in slices(len(self.runs), RUNS_AT_ONCE * len(pieces)) for piece in pieces]
        total = np.zeros((len(self.mean), duals.shape[1]), np.float32)

        def product(task: tuple[Piece, slice]) -> tuple[Piece, np.ndarray]:
            piece, runs = task
            terms = np.zeros((piece.width, duals.shape[1]), np.float32)
            for rows in self.runs[runs]:
                terms += self._piece(piece, rows).T @ duals[rows]
            return piece, terms

        def add(found: tuple[Piece, np.ndarray]) -> None:
            total[found[0].columns] += found[1]

        parallel_each(product, tasks, add)
        return total

    def squared_lengths(self) -> np.ndarray:
        totals = np.zeros(len(self.table))

        def add(rows: slice) -> None:
            for piece in self.space.pieces:
                _add_squared_lengths(self._piece(piece, rows), totals[rows])

        parallel_map(add, self.runs)
        return totals
