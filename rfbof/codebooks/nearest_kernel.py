"""Nearest words for tiles of uint8 rows, in exact integer arithmetic. Ties go to the first word.

A word's *score* is ‖w‖² − 2 x·(w − 128), which is ‖x − w‖² less terms that do not depend on the word. x·(w − 128) is
a dot product of unsigned with signed bytes.
"""

from typing import NamedTuple

import numpy as np

from rfbof.codebooks.code_kernel import CODE_QUADS, Codes
from rfbof.core.simd import convert, helper, kernel, load, minimum, splat, sqrt, store, where_less
from rfbof.core.simd_integers import dot_bytes, mask_at_most
from rfbof.core.tiles import GROUP, LANE_LEVELS, LANES, group_dots, scratch, transpose

MAX_WIDTH = 16384  # Keeps the scores inside 31 bits.
FARTHEST = 2**31 - 1
FIRST_TILES, MOST_MEASURED = 4, 0.5  # Beyond this share of the words, measuring them all is faster.
i32, u64 = np.int32, np.uint64


class Words(NamedTuple):
    """As int8 quads, each with the part of its score that depends on no row."""

    quads: np.ndarray
    bases: np.ndarray


@kernel
def to_tiles(rows: np.ndarray) -> np.ndarray:
    """From uint8 rows to (tiles, quads of a row, rows). Zeros fill a row's last quad, and the last tile."""
    n_rows, width = rows.shape
    n_tiles, depth = -(-n_rows // LANES), -(-width // 4)
    size = depth * LANES
    tiles, spare = scratch(n_tiles * size, np.int32), scratch(size, np.int32)
    padded = tiles.view(np.uint8).reshape(n_tiles * LANES, 4 * depth)
    for number in range(n_tiles):
        for row in range(u64(number * LANES), u64(min((number + 1) * LANES, n_rows))):
            for k in range(u64(width)):
                padded[row, k] = rows[row, k]
        transpose(tiles[number * size : (number + 1) * size], spare, LANE_LEVELS)
    return tiles.reshape(n_tiles, depth, LANES)


@helper
def _measure(tile: np.ndarray, words: Words, listed: np.ndarray, count: int):  # type: ignore[no-untyped-def]
    """Each row's least score among the first `count` listed words, and its word. `listed` has room for a group more."""
    for spare in range(GROUP):
        listed[count + spare] = listed[0]
    best, nearest = splat(i32(FARTHEST), LANES), splat(i32(0), LANES)
    for first in range(0, count, GROUP):
        group = listed[first], listed[first + 1], listed[first + 2], listed[first + 3]
        dots = group_dots(tile, len(tile), words.quads, group[0], group[1], group[2], group[3])
        for i in range(GROUP):
            score = splat(words.bases[group[i]], LANES) - dots[i] - dots[i]
            nearest = where_less(score, best, group[i], nearest)
            best = minimum(score, best)
    return best, nearest


@kernel
def nearest_of_all(tiles: np.ndarray, words: Words) -> np.ndarray:
    out = np.empty(len(tiles) * LANES, np.int32)
    listed = np.arange(len(words.bases) + GROUP).astype(np.uint32)
    for number in range(len(tiles)):
        store(out, number * LANES, _measure(tiles[number], words, listed, len(words.bases))[1])
    return out


@helper
def _four_vectors(tile: np.ndarray, first: int):  # type: ignore[no-untyped-def]
    rest = tile[first:]
    return load(rest, 0, LANES), load(rest, LANES, LANES), load(rest, 2 * LANES, LANES), load(rest, 3 * LANES, LANES)


@helper
def _bound(code: np.ndarray, coded_words: Words, bounds: np.ndarray):  # type: ignore[no-untyped-def]
    """Write the scores of the words' codes. Return the first word of the group in which each row's least one is."""
    least, where = splat(i32(FARTHEST), LANES), splat(i32(0), LANES)
    quads = coded_words.quads.reshape(-1)
    held = _four_vectors(code, 0) + _four_vectors(code, 4)  # A tuple stays in registers.
    for first in range(0, len(coded_words.bases), GROUP):
        least_before = least
        for i in range(GROUP):
            word = u64(first + i)
            score = splat(coded_words.bases[word], LANES)
            for k, own in enumerate(held):
                score = dot_bytes(score, own, quads[word * u64(CODE_QUADS) + u64(k)])
            store(bounds, (first + i) * LANES, score)
            least = minimum(score, least)
        where = where_less(least, least_before, first, where)
    return where


@helper
def _list_likeliest(bounds: np.ndarray, groups: np.ndarray, listed: np.ndarray, is_listed: np.ndarray) -> int:
    """Each row's word of least bound, once. Neighbouring rows often have the same."""
    count = 0
    for row in range(LANES):
        word = first = int(groups[row])
        for other in range(first + 1, first + GROUP):
            word = other if bounds[u64(other * LANES + row)] < bounds[u64(word * LANES + row)] else word
        listed[u64(count)] = word
        count += not is_listed[u64(word)]
        is_listed[u64(word)] = True
    for word in listed[:count]:
        is_listed[word] = False
    return count


@kernel
def nearest_by_tiles(
    tiles: np.ndarray, codes: Codes, words: Words, coded_words: Words, per_level: np.float32
) -> np.ndarray:
    """Measure only the words that the codes leave possible for some row of a tile.

    The number of `words` is a multiple of `GROUP`, and the codes' errors include the words' largest. It stops where
    the bound has proved too weak to pay.
    """
    n_words = len(words.bases)
    out = np.empty(len(tiles) * LANES, np.int32)
    bounds, groups = scratch(n_words * LANES, np.int32), np.empty(LANES, np.int32)
    listed, is_listed = np.empty(n_words + GROUP, np.uint32), np.zeros(n_words, np.bool_)
    measured = 0
    for number in range(len(tiles)):
        tile, start = tiles[number], number * LANES
        if measured > MOST_MEASURED * n_words * (number + FIRST_TILES):
            return out[:start]
        store(groups, 0, _bound(codes.quads[number], coded_words, bounds))
        scores, _ = _measure(tile, words, listed, _list_likeliest(bounds, groups, listed, is_listed))
        distances = sqrt(convert(scores + load(codes.own_terms, start, LANES), np.float32))
        reach = distances * per_level + load(codes.errors, start, LANES)
        limits = convert(minimum(reach * reach, 2**30), np.int32) - load(codes.squares, start, LANES)
        count = 0
        for word in range(n_words):
            listed[u64(count)] = word
            count += mask_at_most(load(bounds, word * LANES, LANES), limits) != 0
        store(out, start, _measure(tile, words, listed, count)[1])
        measured += count
    return out
