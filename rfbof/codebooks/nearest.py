"""The nearest word of each uint8 row, by whichever exact search is faster on this CPU."""

import numpy as np

from rfbof.codebooks.bound_kernel import (
    AXIS_UNIT,
    CODE,
    COLUMNS,
    MASK_WORDS,
    OFFSET,
    WORDS,
    encode,
    nearest_within_bounds,
)
from rfbof.codebooks.nearest_kernel import nearest_words, pack_words
from rfbof.core.seeds import generator
from rfbof.core.simd import aligned
from rfbof.core.simd_integers import HAS_BYTE_DOTS

# A bound pays only where measuring every word is slow. Wider words would take too long to find axes for.
LEAST_VALUES, BOUNDED_WIDTHS = 128 * 128, range(CODE + 1, 513)
SHRINK = 0.99  # So that the axes lengthen no vector even when they are rounded.
LEVELS_ACROSS = 220  # Between the furthest words. Rows lie further out, and at 256 a bound wraps.


def _padded(rows: np.ndarray) -> np.ndarray:
    padding = -rows.shape[1] % COLUMNS
    return np.pad(rows, ((0, 0), (0, padding))) if padding else np.ascontiguousarray(rows)


def _axes(centred: np.ndarray) -> np.ndarray:
    """The principal axes, turned at random so that each has about the same spread, and a column of zeros."""
    principal = np.linalg.eigh(centred.T @ centred)[1][:, 1 - CODE :]
    turn = np.linalg.qr(generator(0, "axes").normal(size=(CODE - 1, CODE - 1)))[0]
    return np.pad(SHRINK * principal @ turn, ((0, 0), (0, 1)))


def _diameter(centred: np.ndarray) -> float:
    """Nearly: the longest distance from one of the outermost words to any."""
    squares = np.square(centred).sum(axis=1)
    outermost = np.argsort(squares)[-32:]
    return np.sqrt((squares[outermost, None] + squares - 2 * centred[outermost] @ centred.T).max())


class BoundedSearch:
    """Words as `bound_kernel` needs them. Floats choose the axes, and no answer depends on that choice."""

    def __init__(self, words: np.ndarray) -> None:
        # Repeats fill the last mask. They lose every tie.
        words = _padded(words)[np.arange(len(words) + -len(words) % MASK_WORDS) % len(words)]
        self._words = aligned(words, np.int16)
        mean = np.rint(words.mean(axis=0))
        centred = words - mean
        axes = _axes(centred)
        rests = np.sqrt(np.square(centred).sum(axis=1) - np.square(centred @ axes).sum(axis=1))
        self._per_level = np.float32(LEVELS_ACROSS / max(_diameter(centred), 1))
        whole_axes = aligned(np.rint(AXIS_UNIT * axes).reshape(-1, 2, CODE).transpose(0, 2, 1), np.int16)
        self._coding = mean.astype(np.int16), whole_axes, self._per_level, np.float32(rests.mean() * self._per_level)

        codes, errors = encode(words, *self._coding)
        self._largest_error = errors.max()
        # ‖x − w‖² = ‖x‖² + (‖w‖² + 2 OFFSET Σw) + (x + OFFSET)·(−2w)
        signed = codes.astype(np.int32) - OFFSET
        self._bases = (signed * (signed + 2 * OFFSET)).sum(axis=1).astype(np.uint16)
        self._panels = aligned((-2 * signed).reshape(-1, WORDS, CODE // 2, 2).transpose(0, 2, 1, 3), np.int8)

    def nearest(self, rows: np.ndarray) -> np.ndarray:
        """Of the first rows only, if the bound proves too weak to pay."""
        rows = _padded(rows)
        codes, errors = encode(rows, *self._coding)
        errors += self._largest_error
        return nearest_within_bounds(rows, codes, errors, self._words, self._panels, self._bases, self._per_level)


class WordSearch:
    def __init__(self, words: np.ndarray) -> None:
        self._packed = pack_words(words)
        is_slow = not HAS_BYTE_DOTS and words.size >= LEAST_VALUES and words.shape[1] in BOUNDED_WIDTHS
        self._bounded = BoundedSearch(words) if is_slow else None

    def measure_all(self, rows: np.ndarray) -> np.ndarray:
        return nearest_words(np.ascontiguousarray(rows), *self._packed)

    def nearest(self, rows: np.ndarray) -> np.ndarray:
        """A uint32 for each row. Ties go to the first word."""
        if not self._bounded:
            return self.measure_all(rows)
        found = self._bounded.nearest(rows)
        return found if len(found) == len(rows) else np.concatenate([found, self.measure_all(rows[len(found) :])])
