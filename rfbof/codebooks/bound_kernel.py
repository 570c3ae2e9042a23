"""Nearest words by way of their codes, for CPUs without byte dot products.

Measuring a word is dear there, so each row has its own list of those to measure. Codes' squared distances are summed
in 16 bits. One that wraps only becomes a weaker bound.
"""

import numpy as np

from rfbof.codebooks.code_kernel import CODE, CODE_QUADS, Codes
from rfbof.core.simd import convert, helper, kernel, lane_min, lane_sum, load, minimum, splat, store
from rfbof.core.simd_integers import count_bits, dot_shorts, dot_small_bytes, lowest_bit, mask_at_most
from rfbof.core.tiles import LANES

COLUMNS = 32  # Rows are padded to a multiple of this.
WORDS, MASK_WORDS = 32, 64
ROWS = 4
FIRST_CHECKS, CHECKS_PER_WORD = 64, 0.12  # Beyond this share of the words, measuring them all is faster.
f32, i32, i64, u64 = np.float32, np.int32, np.int64, np.uint64


@helper
def _spread_pairs(tile: np.ndarray, pairs: np.ndarray) -> None:
    """From a tile of codes to (pair of values, row), with each pair twice in its int32."""
    for k in range(CODE_QUADS):
        quads = load(tile, k * LANES, LANES)
        store(pairs, 2 * k * LANES, (quads & 0xFFFF) * 0x10001)
        store(pairs, (2 * k + 1) * LANES, (quads >> 16) * 0x10001)


@helper
def _keep(bounds: np.ndarray, least: np.ndarray, row: int, first: int, sums) -> None:  # type: ignore[no-untyped-def]
    store(bounds, row * bounds.shape[1] + first, sums)
    store(least, row * WORDS, minimum(sums, load(least, row * WORDS, WORDS)))


@helper
def _bound_rows(
    pairs: np.ndarray, lengths: np.ndarray, panels: np.ndarray, bases: np.ndarray, bounds: np.ndarray, least: np.ndarray
) -> None:
    """The squared distances from four codes to every word's, and each row's least in each lane."""
    least[:] = 0xFFFF
    for first in range(0, len(bases), WORDS):
        base = load(bases, first, WORDS)
        a, b, c, d = base + lengths[0], base + lengths[1], base + lengths[2], base + lengths[3]
        for k in range(CODE // 2):
            words, at = load(panels, first * CODE + k * 2 * WORDS, 64), k * LANES
            a, b = dot_small_bytes(a, pairs[at], words), dot_small_bytes(b, pairs[at + 1], words)
            c, d = dot_small_bytes(c, pairs[at + 2], words), dot_small_bytes(d, pairs[at + 3], words)
        _keep(bounds, least, 0, first, a)
        _keep(bounds, least, 1, first, b)
        _keep(bounds, least, 2, first, c)
        _keep(bounds, least, 3, first, d)


@helper
def _least_bounded(bounds: np.ndarray, least: np.ndarray, row: int) -> np.uint64:
    by_lane = load(least, row * WORDS, WORDS)
    lowest = lane_min(by_lane)
    found = word = lowest_bit(mask_at_most(by_lane, lowest))
    for _ in range(bounds.shape[1] // WORDS):
        found = word if bounds[u64(row), word] == lowest else found
        word += u64(WORDS)
    return found


@helper
def _list_at_most(bounds: np.ndarray, row: int, limit: np.uint16, listed: np.ndarray) -> np.uint64:
    count = u64(0)
    for first in range(0, bounds.shape[1], MASK_WORDS):
        mask = mask_at_most(load(bounds, row * bounds.shape[1] + first, MASK_WORDS), limit)
        place, count = count, count + count_bits(mask)
        # Writing three whether or not there are so many spares the CPU a branch that it cannot foresee.
        while True:
            for _ in range(3):
                listed[place] = u64(first) + lowest_bit(mask)
                place, mask = place + u64(1), mask & (mask - u64(1))
            if not mask:
                break
    return count


@helper
def _squared_distance(rows: np.ndarray, row: int, words: np.ndarray, word: np.uint64) -> int:
    width, squares = rows.shape[1], splat(i32(0), 16)
    for k in range(0, width, COLUMNS):
        gap = convert(load(rows, row * width + k, COLUMNS), np.int16) - load(words, i64(word) * width + k, COLUMNS)
        squares = dot_shorts(squares, gap, gap)
    return lane_sum(squares)


@kernel
def nearest_by_rows(
    rows: np.ndarray,
    codes: Codes,
    words: np.ndarray,
    panels: np.ndarray,
    bases: np.ndarray,
    per_level: np.float32,
) -> np.ndarray:
    """The nearest word of each row, up to where the bound has proved too weak to pay. Ties go to the first word.

    The codes' errors include the words' largest.
    """
    out = np.empty(len(rows), np.int32)
    pairs, bounds = np.empty(CODE // 2 * LANES, np.int32), np.empty((ROWS, len(bases)), np.uint16)
    least, listed = np.empty(ROWS * WORDS, np.uint16), np.empty(len(bases) + 3, np.uint32)
    lengths, limits = codes.squares.astype(np.uint16), np.empty(ROWS, np.uint16)
    checks, done = i64(0), len(rows)
    for start in range(0, len(rows), ROWS):
        if checks > CHECKS_PER_WORD * len(words) * (start + FIRST_CHECKS):
            done = start
            break
        if start % LANES == 0:
            _spread_pairs(codes.quads[start // LANES], pairs)
        _bound_rows(pairs[start % LANES :], lengths[start:], panels, bases, bounds, least)
        count = min(ROWS, len(rows) - start)
        for row in range(count):
            likeliest = _least_bounded(bounds, least, row)
            distance = np.sqrt(f32(_squared_distance(rows, start + row, words, likeliest)))
            limits[row] = min((distance * per_level + codes.errors[start + row]) ** 2, 0xFFFF)
        for row in range(count):
            n_listed, best = _list_at_most(bounds, row, limits[row], listed), i64(2**62)
            for place in range(n_listed):
                word = u64(listed[place])
                best = min(best, i64(_squared_distance(rows, start + row, words, word)) << 32 | i64(word))
            out[start + row] = best & 0xFFFFFFFF
            checks += i64(n_listed)
    return out[:done]
