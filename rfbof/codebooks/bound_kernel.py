"""Nearest words by way of a lower bound, which leaves only a few words to measure.

Take any axes A that lengthen no vector. Then e(x) = (Ax, √(‖x‖² − ‖Ax‖²)) brings no two points further apart, and
nor does clipping it to a box. A *code* is e(x) in 32 small integers. So the distance between two codes, less the two
rounding errors, is at most that between the points. Codes' squared distances are summed in 16 bits. One that wraps
only becomes a weaker bound.
"""

import numpy as np

from rfbof.core.simd import convert, helper, kernel, lane_min, lane_sum, load, maximum, minimum, splat, store
from rfbof.core.simd_integers import count_bits, dot_shorts, dot_small_bytes, lowest_bit, mask_at_most

CODE = 32  # Its last lane is what the axes leave out.
REACH = 63  # A code's values lie within this of 0.
OFFSET = REACH + 1
AXIS_UNIT = 2**14
COLUMNS = 32  # Rows are padded to a multiple of this.
WORDS, MASK_WORDS = 32, 64
ROWS = 4
FLOAT_SLACK = 0.1  # In code levels. It is far more than float32 loses.
FIRST_CHECKS, CHECKS_PER_WORD = 64, 0.12  # Beyond this share of the words, measuring them all is faster.
f32, i32, i64, u64 = np.float32, np.int32, np.int64, np.uint64


@helper
def _round_code(projected, squared_length, per_level, centre, is_last, codes, errors, row):  # type: ignore[no-untyped-def]
    values = convert(projected, np.float32) * f32(per_level / AXIS_UNIT)
    rest = np.sqrt(max(f32(squared_length) * per_level * per_level - lane_sum(values * values), f32(0)))
    values = minimum(maximum(values + is_last * (rest - centre), -REACH), REACH) + OFFSET
    code = convert(values + f32(0.5), np.int32)
    error = values - convert(code, np.float32)
    store(codes, row * CODE, convert(code, np.uint8))
    errors[row] = np.sqrt(lane_sum(error * error)) + FLOAT_SLACK


@kernel
def encode(
    rows: np.ndarray, mean: np.ndarray, axes: np.ndarray, per_level: np.float32, centre: np.float32
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's code, plus `OFFSET`, and the length of its rounding error. The last row fills up a tile.

    `axes` is laid out as (two dimensions, axis, dimension), and `centre` is the usual value of the last lane.
    """
    n_rows, width = -(-len(rows) // ROWS) * ROWS, rows.shape[1]
    codes, errors = np.empty((n_rows, CODE), np.uint8), np.empty(n_rows, np.float32)
    centred, lengths = np.empty((ROWS, width), np.int16), np.empty(ROWS, np.int32)
    pairs, projected = centred.view(np.int32), np.empty(ROWS * CODE, np.int32)
    is_last = load((np.arange(CODE) == CODE - 1).astype(np.float32), 0, CODE)
    for start in range(0, n_rows, ROWS):
        for row in range(ROWS):
            source, squares = min(start + row, len(rows) - 1) * width, splat(i32(0), 16)
            for k in range(0, width, COLUMNS):
                values = convert(load(rows, source + k, COLUMNS), np.int16) - load(mean, k, COLUMNS)
                store(centred, row * width + k, values)
                squares = dot_shorts(squares, values, values)
            lengths[row] = lane_sum(squares)
        for half in range(2):
            a = b = c = d = splat(i32(0), 16)
            for k in range(width // 2):
                weights, at = load(axes, (2 * k + half) * CODE, CODE), u64(k)
                a, b = dot_shorts(a, pairs[0, at], weights), dot_shorts(b, pairs[1, at], weights)
                c, d = dot_shorts(c, pairs[2, at], weights), dot_shorts(d, pairs[3, at], weights)
            for row, sums in enumerate((a, b, c, d)):
                store(projected, row * CODE + 16 * half, sums)
        for row in range(ROWS):
            own = load(projected, row * CODE, CODE)
            _round_code(own, lengths[row], per_level, centre, is_last, codes, errors, start + row)
    return codes, errors


@helper
def _keep(bounds: np.ndarray, least: np.ndarray, row: int, first: int, sums) -> None:  # type: ignore[no-untyped-def]
    store(bounds, row * bounds.shape[1] + first, sums)
    store(least, row * WORDS, minimum(sums, load(least, row * WORDS, WORDS)))


@helper
def _bound_tile(
    pairs: np.ndarray, lengths: np.ndarray, panels: np.ndarray, bases: np.ndarray, bounds: np.ndarray, least: np.ndarray
) -> None:
    """The squared distances from four codes to every word's, and each row's least in each lane."""
    least[:] = 0xFFFF
    for first in range(0, len(bases), WORDS):
        base = load(bases, first, WORDS)
        a, b, c, d = base + lengths[0], base + lengths[1], base + lengths[2], base + lengths[3]
        for k in range(CODE // 2):
            words, at = load(panels, first * CODE + k * 2 * WORDS, 64), u64(k)
            a, b = dot_small_bytes(a, pairs[0, at], words), dot_small_bytes(b, pairs[1, at], words)
            c, d = dot_small_bytes(c, pairs[2, at], words), dot_small_bytes(d, pairs[3, at], words)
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
def nearest_within_bounds(
    rows: np.ndarray,
    codes: np.ndarray,
    errors: np.ndarray,
    words: np.ndarray,
    panels: np.ndarray,
    bases: np.ndarray,
    per_level: np.float32,
) -> np.ndarray:
    """The nearest word of each row, up to where the bound has proved too weak to pay. Ties go to the first word.

    `errors` include the words' largest.
    """
    out = np.empty(len(codes), np.uint32)
    pairs, bounds = np.empty((ROWS, 16), np.int32), np.empty((ROWS, len(bases)), np.uint16)
    least, listed = np.empty(ROWS * WORDS, np.uint16), np.empty(len(bases) + 3, np.uint32)
    lengths, limits = np.empty(ROWS, np.uint16), np.empty(ROWS, np.uint16)
    code_pairs = codes.view(np.uint16)
    checks, done = i64(0), len(rows)
    for start in range(0, len(rows), ROWS):
        if checks > CHECKS_PER_WORD * len(words) * (start + FIRST_CHECKS):
            done = start
            break
        for row in range(ROWS):
            store(pairs, row * 16, convert(load(code_pairs, (start + row) * 16, 16), np.int32) * 0x10001)
            signed = convert(load(codes, (start + row) * CODE, CODE), np.int16) - OFFSET
            lengths[row] = lane_sum(dot_shorts(splat(i32(0), 16), signed, signed))
        _bound_tile(pairs, lengths, panels, bases, bounds, least)
        count = min(ROWS, len(rows) - start)
        for row in range(count):
            likeliest = _least_bounded(bounds, least, row)
            distance = np.sqrt(f32(_squared_distance(rows, start + row, words, likeliest)))
            limits[row] = min((distance * per_level + errors[start + row]) ** 2, 0xFFFF)
        for row in range(count):
            n_listed, best = _list_at_most(bounds, row, limits[row], listed), i64(2**62)
            for place in range(n_listed):
                word = u64(listed[place])
                best = min(best, i64(_squared_distance(rows, start + row, words, word)) << 32 | i64(word))
            out[start + row] = best & 0xFFFFFFFF
            checks += i64(n_listed)
    return out[:done]
