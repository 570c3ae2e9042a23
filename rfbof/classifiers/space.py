"""The scaled space in which vectors are compared: by distance in a search, and by dot product in a classifier."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from pydantic import model_validator

from rfbof.classifiers.packed import PackedTable, Table
from rfbof.classifiers.pieces import Piece, pieces_of, rescaled
from rfbof.core.schema import Floats1D, Record, require
from rfbof.core.simd import kernel
from rfbof.core.threads import parallel_map, slices
from rfbof.descriptors.layout import Block, block_columns, layout_width

RUN_ROWS = 512
MEASURED_RUNS = 16  # In one task.
CONSTANT = 1e-8  # A variance this much smaller than its block's largest is rounding.
ALL = slice(None)
u64 = np.uint64


def runs_of(table: Table) -> list[slice]:
    """Its rows, so few at a time that a piece of them stays in the cache."""
    return table.runs if isinstance(table, PackedTable) else slices(len(table), RUN_ROWS)


class Space(Record):
    """Histograms are square-rooted, and each column is scaled so that a block's total variance is its weight²."""

    layout: tuple[Block, ...]
    scale: Floats1D

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(0 < layout_width(self.layout) == len(self.scale), "layout")
        return self

    @property
    def total_variance(self) -> float:
        return sum(block.weight**2 for block in self.layout)

    @cached_property
    def pieces(self) -> list[Piece]:
        return pieces_of(self.layout)

    def embed_piece(self, table: Table, piece: Piece, rows: slice = ALL, mean: np.ndarray | None = None) -> np.ndarray:
        """Less the `mean`, which has every column."""
        scale = self.scale[piece.columns]
        shift = np.zeros_like(scale) if mean is None else mean[piece.columns]
        if isinstance(table, PackedTable):
            return table.rescaled(rows, piece, scale, shift)
        return rescaled(table[rows], piece, scale, shift)

    def embed(self, table: Table, rows: slice = ALL, mean: np.ndarray | None = None) -> np.ndarray:
        pieces = [self.embed_piece(table, piece, rows, mean) for piece in self.pieces]
        return np.hstack(pieces) if len(pieces) > 1 else pieces[0]


class Moments(NamedTuple):
    """Of each column, after any root."""

    mean: np.ndarray
    variance: np.ndarray


@kernel
def _add_rows(values: np.ndarray, origin: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(values)):
        for k in range(u64(len(origin))):
            value = np.float64(values[i, k] - origin[k])
            sums[0, k] += value
            sums[1, k] += value * value


def measure(table: Table, layout: Sequence[Block]) -> Moments:
    unscaled = Space(layout=tuple(layout), scale=np.ones(table.shape[1], np.float32))
    runs = runs_of(table)
    # Measuring from one row makes a constant column exactly 0.
    (origin, *_) = unscaled.embed(table, runs[0] if isinstance(table, PackedTable) else slice(1))
    tasks = [(piece, runs[some]) for piece in unscaled.pieces for some in slices(len(runs), MEASURED_RUNS)]

    def add_up(task: tuple[Piece, list[slice]]) -> np.ndarray:
        piece, own_runs = task
        sums = np.zeros((2, piece.width))
        for rows in own_runs:
            _add_rows(unscaled.embed_piece(table, piece, rows), origin[piece.columns], sums)
        return sums

    totals = np.zeros((2, table.shape[1]))
    for (piece, _), sums in zip(tasks, parallel_map(add_up, tasks, "scaling", "part"), strict=True):
        totals[:, piece.columns] += sums
    mean, square = totals / len(table)
    return Moments(origin + mean, np.maximum(square - mean**2, 0))


def fit_space(table: Table, layout: Sequence[Block]) -> Space:
    """Measure the scales on these rows alone."""
    return space_for(measure(table, layout).variance, layout)


def space_for(variances: np.ndarray, layout: Sequence[Block]) -> Space:
    scale = np.ones(len(variances))
    for block, columns in zip(layout, block_columns(layout), strict=True):
        own = variances[columns]
        if block.kind == "mixed":
            # A constant column, such as hue among grey pictures, has no scale, and so says nothing about distance.
            varies = own > CONSTANT * own.max()
            scale[columns] = varies / np.sqrt(np.maximum(own, 1e-30))
        total = (own * scale[columns] ** 2).sum()
        scale[columns] *= block.weight / np.sqrt(total if total > CONSTANT**2 else 1)
    return Space(layout=tuple(layout), scale=scale.astype(np.float32))
