"""The scaled space in which vectors are compared: by distance in a search, and by dot product in a classifier."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import model_validator

from rfbof.core.schema import Floats1D, Record, require
from rfbof.core.threads import blocks, parallel_map
from rfbof.descriptors.layout import Group

BLOCK_COLUMNS, BLOCK_ROWS = 1024, 2048
CONSTANT = 1e-8  # A variance this much smaller than its group's largest is rounding.


def group_slices(groups: Sequence[Group]) -> list[slice]:
    ends = np.cumsum([group.width for group in groups]).tolist()
    return [slice(end - group.width, end) for group, end in zip(groups, ends, strict=True)]


class Space(Record):
    """Histograms are square-rooted, and each column is scaled so that a group's total variance is its weight²."""

    groups: tuple[Group, ...]
    scale: Floats1D

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(0 < sum(group.width for group in self.groups) == len(self.scale), "feature groups")
        return self

    @cached_property
    def pieces(self) -> list[tuple[slice, bool]]:
        """Narrow runs of columns, and whether each is square-rooted."""
        return [
            (slice(columns.start + block.start, columns.start + block.stop), group.kind == "histogram")
            for group, columns in zip(self.groups, group_slices(self.groups), strict=True)
            for block in blocks(group.width, BLOCK_COLUMNS)
        ]

    def embed_piece(self, table: np.ndarray, piece: tuple[slice, bool]) -> np.ndarray:
        values = table[:, piece[0]]
        return (np.copysign(np.sqrt(np.abs(values)), values) if piece[1] else values) * self.scale[piece[0]]

    def embed_pieces(self, table: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        return ((piece[0], self.embed_piece(table, piece)) for piece in self.pieces)

    def embed(self, table: np.ndarray) -> np.ndarray:
        return np.hstack([values for _, values in self.embed_pieces(table)])


def fit_space(table: np.ndarray, groups: Sequence[Group]) -> Space:
    """Measure the scales on these rows alone, a piece at a time."""
    unscaled = Space(groups=tuple(groups), scale=np.ones(table.shape[1], np.float32))

    def variances(piece: tuple[slice, bool]) -> np.ndarray:
        first, total, squares = unscaled.embed_piece(table[:1], piece), np.zeros(1), np.zeros(1)
        for rows in blocks(len(table), BLOCK_ROWS):
            shifted = unscaled.embed_piece(table[rows], piece) - first
            total, squares = total + shifted.sum(axis=0), squares + np.einsum("ij,ij->j", shifted, shifted)
        return np.maximum(squares / len(table) - (total / len(table)) ** 2, 0)

    variance, scale = np.concatenate(list(parallel_map(variances, unscaled.pieces))), np.ones(table.shape[1])
    for group, columns in zip(groups, group_slices(groups), strict=True):
        own = variance[columns]
        if group.kind == "mixed":
            # A constant column, such as hue among grey pictures, has no scale, and so says nothing about distance.
            scale[columns] = (own > CONSTANT * own.max()) / np.sqrt(np.maximum(own, 1e-30))
        total = (own * scale[columns] ** 2).sum()
        scale[columns] *= group.weight / np.sqrt(total if total > CONSTANT**2 else 1)
    return Space(groups=tuple(groups), scale=scale.astype(np.float32))
