"""The nearest word of each uint8 row, by whichever exact search is fastest on this CPU."""

from functools import cache

import numpy as np

from rfbof.codebooks.bound_kernel import COLUMNS, MASK_WORDS, WORDS, nearest_by_rows
from rfbof.codebooks.code_kernel import CODE, OFFSET, Coder, Codes, encode
from rfbof.codebooks.nearest_kernel import Words, nearest_by_tiles, nearest_of_all, to_tiles
from rfbof.core.seeds import generator
from rfbof.core.simd import aligned
from rfbof.core.simd_integers import HAS_BYTE_DOTS
from rfbof.core.threads import slices
from rfbof.core.tiles import GROUP, LANES

WIDEST_BOUNDED = 512  # Wider words would take too long to find axes for.
SHRINK = 0.995  # The axes always leave something out, so that rounding cannot upset its square root.
LEVELS_ACROSS = 220  # Between the furthest words. Rows lie further out, and at 256 a 16-bit bound wraps.
VALUES_AT_ONCE = 2**19  # Their tiles stay in the cache from one kernel to the next.


def _padded(rows: np.ndarray, multiple: int) -> np.ndarray:
    padding = -rows.shape[1] % multiple
    return np.ascontiguousarray(np.pad(rows, ((0, 0), (0, padding))) if padding else rows)


def _quads(rows: np.ndarray) -> np.ndarray:
    return _padded(rows, 4).view(np.int32)


def _filled(words: np.ndarray, multiple: int) -> np.ndarray:
    """With repeats, which lose every tie."""
    return words.take(range(len(words) + -len(words) % multiple), axis=0, mode="wrap")


def _for_tiles(words: np.ndarray) -> Words:
    return Words(_quads(words ^ 128), np.square(words, dtype=np.int32).sum(axis=1, dtype=np.int32))


@cache
def _random_turn() -> np.ndarray:
    return np.linalg.qr(generator(0, "axes").normal(size=(CODE - 1, CODE - 1)))[0]


def _axes(centred: np.ndarray) -> np.ndarray:
    """The principal axes as int8 rows, turned at random so that each has about the same spread."""
    principal = np.linalg.eigh(centred.T @ centred)[1][:, 1 - CODE :]
    axes = principal @ _random_turn()
    return np.rint(127 * axes.T / np.abs(axes).max())


def _diameter(centred: np.ndarray) -> float:
    """Nearly: the longest distance from one of the outermost words to any."""
    squares = np.square(centred).sum(axis=1)
    outermost = np.argsort(squares)[-32:]
    return np.sqrt((squares[outermost, None] + squares - 2 * centred[outermost] @ centred.T).max())


def _coder(words: np.ndarray) -> Coder:
    """Another CPU's rounding may give other axes, but never another nearest word."""
    mean = np.rint(words.mean(axis=0))
    centred = words - mean
    axes = _axes(centred)
    shrink = SHRINK / np.sqrt(np.linalg.eigvalsh(axes @ axes.T)[-1])
    rests = np.sqrt(np.square(centred).sum(axis=1) - np.square(shrink * centred @ axes.T).sum(axis=1))
    per_level = LEVELS_ACROSS / max(_diameter(centred), 1)
    return Coder(
        axes=_quads(np.vstack([axes, mean - 128]).astype(np.int8)),
        shifts=np.append(axes @ mean, mean @ mean).astype(np.int32),
        per_product=np.float32(per_level * shrink),
        per_level=np.float32(per_level),
        usual_rest=np.float32(per_level * rests.mean()),
    )


class _CodedWords:
    def __init__(self, words: np.ndarray) -> None:
        self.coder = _coder(words)
        codes = encode(to_tiles(words), self.coder)
        self._largest_error = codes.errors[: len(words)].max()
        by_word = np.ascontiguousarray(codes.quads.transpose(0, 2, 1)).view(np.uint8).reshape(-1, CODE)
        signed = by_word[: len(words)].astype(np.int32) - OFFSET
        # ‖x − w‖² = ‖x‖² + (‖w‖² + 2 OFFSET Σw) + (x + OFFSET)·(−2w)
        self.bases = (signed * (signed + 2 * OFFSET)).sum(axis=1, dtype=np.int32)
        self.factors = (-2 * signed).astype(np.int8)

    def codes_of(self, tiles: np.ndarray) -> Codes:
        codes = encode(tiles, self.coder)
        return codes._replace(errors=codes.errors + self._largest_error)


class TileBound:
    """For CPUs with byte dot products, which measure every word so fast that a bound pays only on many wide ones."""

    LEAST_VALUES, LEAST_WIDTH = 256 * 128, 3 * CODE

    def __init__(self, words: np.ndarray) -> None:
        words = _filled(words, GROUP)
        self._coded = coded = _CodedWords(words)
        self._tables = _for_tiles(words), Words(_quads(coded.factors), coded.bases), coded.coder.per_level

    def nearest(self, rows: np.ndarray, tiles: np.ndarray) -> np.ndarray:
        return nearest_by_tiles(tiles, self._coded.codes_of(tiles), *self._tables)[: len(rows)]


class RowBound:
    """For other CPUs."""

    LEAST_VALUES, LEAST_WIDTH = 128 * 128, CODE + 1

    def __init__(self, words: np.ndarray) -> None:
        words = _filled(words, MASK_WORDS)
        self._coded = coded = _CodedWords(words)
        panels = aligned(coded.factors.reshape(-1, WORDS, CODE // 2, 2).transpose(0, 2, 1, 3), np.int8)
        shorts = aligned(_padded(words, COLUMNS), np.int16)
        self._tables = shorts, panels, coded.bases.astype(np.uint16), coded.coder.per_level

    def nearest(self, rows: np.ndarray, tiles: np.ndarray) -> np.ndarray:
        return nearest_by_rows(_padded(rows, COLUMNS), self._coded.codes_of(tiles), *self._tables)


def _paying_bound(words: np.ndarray) -> TileBound | RowBound | None:
    kind = TileBound if HAS_BYTE_DOTS else RowBound
    pays = words.size >= kind.LEAST_VALUES and kind.LEAST_WIDTH <= words.shape[1] <= WIDEST_BOUNDED
    return kind(words) if pays else None


class WordSearch:
    """A bound answers for the first rows only, if it proves too weak to pay. The others meet every word."""

    def __init__(self, words: np.ndarray) -> None:
        self._words = _for_tiles(words)
        self._bound = _paying_bound(words)

    def nearest(self, rows: np.ndarray) -> np.ndarray:
        """A uint32 for each row. Ties go to the first word."""
        rows = np.ascontiguousarray(rows)
        out = np.empty(len(rows), np.uint32)
        tiles_at_once = max(VALUES_AT_ONCE // (LANES * rows.shape[1]), 1)
        for some in slices(len(rows), LANES * tiles_at_once):
            self._write_nearest(rows[some], out[some])
        return out

    def _write_nearest(self, rows: np.ndarray, out: np.ndarray) -> None:
        tiles = to_tiles(rows)
        found = self._bound.nearest(rows, tiles) if self._bound else out[:0]
        out[: len(found)] = found
        if len(found) < len(rows):
            first_tile = len(found) // LANES
            rest = out[first_tile * LANES :]
            rest[:] = nearest_of_all(tiles[first_tile:], self._words)[: len(rest)]
