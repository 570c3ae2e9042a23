"""Narrow runs of a table's columns. A wide table is read a piece at a time, and so never copied."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rfbof.core.simd import kernel
from rfbof.core.threads import slices
from rfbof.descriptors.layout import Block, block_columns

PIECE_COLUMNS = 1024
u64 = np.uint64


class Piece(NamedTuple):
    """It lies inside one block."""

    number: int
    columns: slice
    is_rooted: bool

    @property
    def width(self) -> int:
        return self.columns.stop - self.columns.start


def pieces_of(layout: Sequence[Block]) -> list[Piece]:
    pieces: list[Piece] = []
    for block, columns in zip(layout, block_columns(layout), strict=True):
        for run in slices(block.width, PIECE_COLUMNS):
            shifted = slice(columns.start + run.start, columns.start + run.stop)
            pieces.append(Piece(len(pieces), shifted, is_rooted=block.kind == "histogram"))
    return pieces


@kernel
def _rescale(
    table: np.ndarray, first: int, is_rooted: bool, scale: np.ndarray, shift: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(table)):
        row, target = table[i, first:], out[i]
        for k in range(u64(len(target))):
            value = np.copysign(np.sqrt(abs(row[k])), row[k]) if is_rooted else row[k]
            target[k] = value * scale[k] - shift[k]


def rescaled(table: np.ndarray, piece: Piece, scale: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """A piece's float32 values, or their signed roots, times `scale` and less `shift`."""
    first = piece.columns.start
    if table.dtype != np.float32 or not table.flags.c_contiguous:
        table, first = np.ascontiguousarray(table[:, piece.columns], np.float32), 0
    if first + piece.width > table.shape[1]:
        raise ValueError(f"A table of shape {table.shape} is narrower than its layout.")
    out = np.empty((len(table), piece.width), np.float32)
    _rescale(table, first, piece.is_rooted, scale, shift, out)
    return out


def rooted(table: np.ndarray, piece: Piece) -> np.ndarray:
    """With roots only if the piece is of a histogram."""
    return rescaled(table, piece, np.ones(piece.width, np.float32), np.zeros(piece.width, np.float32))
