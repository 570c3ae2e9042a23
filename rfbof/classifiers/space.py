"""The scaled space in which vectors are compared: by distance in a search, and by dot product in a classifier."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from pydantic import model_validator

from rfbof.core.schema import Floats1D, Record, require
from rfbof.core.threads import parallel_map, slices
from rfbof.descriptors.layout import Block, block_columns, layout_width

PIECE_COLUMNS = 1024
SLICE_ROWS = 2048
CONSTANT = 1e-8  # A variance this much smaller than its block's largest is rounding.


class Piece(NamedTuple):
    """A narrow run of columns inside one block. Wide tables are embedded a piece at a time, and so never copied."""

    columns: slice
    is_rooted: bool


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
        pieces = []
        for block, columns in zip(self.layout, block_columns(self.layout), strict=True):
            for run in slices(block.width, PIECE_COLUMNS):
                shifted = slice(columns.start + run.start, columns.start + run.stop)
                pieces.append(Piece(shifted, is_rooted=block.kind == "histogram"))
        return pieces

    def embed_piece(self, table: np.ndarray, piece: Piece) -> np.ndarray:
        values = table[:, piece.columns]
        if piece.is_rooted:
            values = np.copysign(np.sqrt(np.abs(values)), values)
        return values * self.scale[piece.columns]

    def embed(self, table: np.ndarray) -> np.ndarray:
        return np.hstack([self.embed_piece(table, piece) for piece in self.pieces])


def _variances(table: np.ndarray, layout: Sequence[Block]) -> np.ndarray:
    unscaled = Space(layout=tuple(layout), scale=np.ones(table.shape[1], np.float32))

    def measure(piece: Piece) -> np.ndarray:
        first = unscaled.embed_piece(table[:1], piece)  # Measuring from one row makes a constant column exactly 0.
        total = squares = np.zeros(1)
        for rows in slices(len(table), SLICE_ROWS):
            shifted = unscaled.embed_piece(table[rows], piece) - first
            total = total + shifted.sum(axis=0)
            squares = squares + np.einsum("ij,ij->j", shifted, shifted)
        return np.maximum(squares / len(table) - (total / len(table)) ** 2, 0)

    return np.concatenate(parallel_map(measure, unscaled.pieces))


def fit_space(table: np.ndarray, layout: Sequence[Block]) -> Space:
    """Measure the scales on these rows alone."""
    variances = _variances(table, layout)
    scale = np.ones(table.shape[1])
    for block, columns in zip(layout, block_columns(layout), strict=True):
        own = variances[columns]
        if block.kind == "mixed":
            # A constant column, such as hue among grey pictures, has no scale, and so says nothing about distance.
            varies = own > CONSTANT * own.max()
            scale[columns] = varies / np.sqrt(np.maximum(own, 1e-30))
        total = (own * scale[columns] ** 2).sum()
        scale[columns] *= block.weight / np.sqrt(total if total > CONSTANT**2 else 1)
    return Space(layout=tuple(layout), scale=scale.astype(np.float32))
