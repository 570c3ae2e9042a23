"""Sending uint8 rows of up to 128 values down trees of up to twelve levels, on a CPU that can pick bytes.

A *bough* is six levels of a tree, as 64 features and then 64 thresholds, in the order of a heap. A row fills two
vectors, so one pick and one comparison decide all of a bough's nodes. A tree is the bough at its root, and one at
each of that bough's 64 exits.
"""

import numpy as np

from rfbof.core.simd import helper, kernel, load, splat, store
from rfbof.core.simd_integers import mask_at_most, pick_bytes
from rfbof.core.tiles import scratch

LEVELS = 6
EXITS = 2**LEVELS
MAX_WIDTH = 128
BLOCK = 128  # These rows and one tree stay in the first cache together.
ROWS_AT_ONCE = 32
u64 = np.uint64


@helper
def _turns(values: np.ndarray, start: int, features, thresholds) -> np.uint64:  # type: ignore[no-untyped-def]
    """A bit for each of a bough's nodes, which is set if the row would go right there."""
    tested = pick_bytes(load(values, start, EXITS), load(values, start + EXITS, EXITS), features)
    return ~mask_at_most(tested, thresholds)


@helper
def _follow(turns: np.ndarray, exits: np.ndarray) -> None:
    for first in range(0, BLOCK, ROWS_AT_ONCE):
        bits, place = load(turns, first, ROWS_AT_ONCE), splat(u64(1), ROWS_AT_ONCE)
        for _ in range(LEVELS):
            place += place + ((bits >> place) & 1)
        store(exits, first, place - EXITS)


@kernel
def leaves_by_boughs(
    rows: np.ndarray, boughs: np.ndarray, leaves: np.ndarray, firsts: np.ndarray, out: np.ndarray, offset: int
) -> None:
    """Write `firsts[tree] + leaves[tree, both exits]` for each row, from column `offset` of (trees, rows)."""
    n_rows, width = rows.shape
    block = scratch(BLOCK * MAX_WIDTH, np.uint8)
    turns, upper, lower = scratch(BLOCK, np.uint64), scratch(BLOCK, np.uint64), scratch(BLOCK, np.uint64)
    for first in range(0, n_rows, BLOCK):
        count = min(BLOCK, n_rows - first)
        for row in range(u64(count)):
            for k in range(u64(width)):
                block[row * u64(MAX_WIDTH) + k] = rows[u64(first) + row, k]
        for tree in range(len(boughs)):
            own = boughs[tree]
            features, thresholds = load(own, 0, EXITS), load(own, EXITS, EXITS)
            for row in range(BLOCK):
                turns[row] = _turns(block, row * MAX_WIDTH, features, thresholds)
            _follow(turns, upper)
            for row in range(BLOCK):
                at = 2 * EXITS * (1 + np.int64(upper[row]))
                turns[row] = _turns(block, row * MAX_WIDTH, load(own, at, EXITS), load(own, at + EXITS, EXITS))
            _follow(turns, lower)
            leaf, found, base = leaves[tree], out[tree, offset + first :], firsts[tree]
            for row in range(u64(count)):
                found[row] = base + leaf[upper[row] * u64(EXITS) + lower[row]]
