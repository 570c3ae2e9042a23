"""Nearest words for uint8 rows, in exact integer arithmetic.

‖x − w‖² is ‖w‖² − 2 x·(w − 128) plus terms that do not depend on the word, and x·(w − 128) is a dot product of
unsigned with signed bytes. Eight rows meet 32 words at a time, four dimensions to a lane. Ties go to the first word.
"""

import numpy as np

from rfbof.core.simd import aligned, helper, kernel, lane_min, load, minimum, splat, store, where_less
from rfbof.core.simd_integers import dot_bytes

ROWS, WORDS = 8, 32
MAX_WIDTH = 16384  # Keeps the scores inside 31 bits.
FARTHEST = 2**31 - 1
i32, u64 = np.int32, np.uint64


def pack_words(words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lay (k, d) uint8 words out as (group of 32, four dimensions, word), beside their squared lengths."""
    padding = -len(words) % WORDS
    signed = np.pad(words ^ 128, ((0, padding), (0, -words.shape[1] % 4))).view(np.int32)
    panels = signed.reshape(-1, WORDS, signed.shape[1]).transpose(0, 2, 1)
    lengths = np.pad(
        np.square(words, dtype=np.int32).sum(axis=1, dtype=np.int32), (0, padding), constant_values=FARTHEST
    )
    return aligned(panels, np.int32), lengths


@helper
def _keep_nearer(best: np.ndarray, where: np.ndarray, row: int, dots, lengths, first: int) -> None:  # type: ignore[no-untyped-def]
    score, before = lengths - dots - dots, load(best, row * WORDS, WORDS)
    store(where, row * WORDS, where_less(score, before, first, load(where, row * WORDS, WORDS)))
    store(best, row * WORDS, minimum(score, before))


@kernel
def nearest_words(rows: np.ndarray, panels: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    n_rows, width = rows.shape
    depth = panels.shape[1]
    padded = np.zeros((ROWS, 4 * depth), np.uint8)
    packed = padded.view(np.int32)
    out = np.empty(n_rows, np.uint32)
    best, where = np.empty(ROWS * WORDS, np.int32), np.zeros(ROWS * WORDS, np.int32)
    lanes, tile = np.arange(WORDS).astype(np.int32), np.zeros((depth, ROWS), np.int32)
    for start in range(0, n_rows, ROWS):
        count = min(ROWS, n_rows - start)
        for row in range(u64(count)):
            for k in range(u64(width)):
                padded[row, k] = rows[u64(start) + row, k]
        for row in range(u64(count)):
            for k in range(u64(depth)):
                tile[k, row] = packed[row, k]
        best[:] = FARTHEST
        for panel in range(len(panels)):
            a = b = c = d = e = f = g = h = splat(i32(0), WORDS)
            for k in range(depth):
                words, at = load(panels, (panel * depth + k) * WORDS, WORDS), u64(k)
                a, b = dot_bytes(a, tile[at, 0], words), dot_bytes(b, tile[at, 1], words)
                c, d = dot_bytes(c, tile[at, 2], words), dot_bytes(d, tile[at, 3], words)
                e, f = dot_bytes(e, tile[at, 4], words), dot_bytes(f, tile[at, 5], words)
                g, h = dot_bytes(g, tile[at, 6], words), dot_bytes(h, tile[at, 7], words)
            first = panel * WORDS
            length = load(lengths, first, WORDS)
            _keep_nearer(best, where, 0, a, length, first)
            _keep_nearer(best, where, 1, b, length, first)
            _keep_nearer(best, where, 2, c, length, first)
            _keep_nearer(best, where, 3, d, length, first)
            _keep_nearer(best, where, 4, e, length, first)
            _keep_nearer(best, where, 5, f, length, first)
            _keep_nearer(best, where, 6, g, length, first)
            _keep_nearer(best, where, 7, h, length, first)
        for row in range(count):
            score = load(best, row * WORDS, WORDS)
            word = load(where, row * WORDS, WORDS) + load(lanes, 0, WORDS)
            out[start + row] = lane_min(where_less(splat(lane_min(score), WORDS), score, FARTHEST, word))
    return out


@kernel
def move_rows(rows: np.ndarray, before: np.ndarray, after: np.ndarray, sums: np.ndarray) -> int:
    """Update each word's sum for the rows that changed word, and return how many did."""
    moved = 0
    for i in range(u64(len(rows))):
        if before[i] != after[i]:
            moved += 1
            row, loser, winner = rows[i], sums[before[i]], sums[after[i]]
            for k in range(u64(len(row))):
                loser[k] -= row[k]
            for k in range(u64(len(row))):
                winner[k] += row[k]
    return moved
