"""Kernels' helpers for tiles: a few rows stored column by column, so that each row has one lane of a vector."""

import numpy as np

from rfbof.core.simd import CACHE_LINE, helper, load, splat
from rfbof.core.simd_integers import dot_bytes

LANE_LEVELS = 4
LANES = 2**LANE_LEVELS  # Rows in a tile of quads. A quad is four bytes of one row, packed in an int32.
GROUP = 4  # Vectors that meet a tile at once, which hides the latency of each one's sum.
u64 = np.uint64


@helper
def scratch(size: int, dtype: type) -> np.ndarray:
    """Zeros on a cache-line boundary."""
    memory: np.ndarray = np.zeros(size + CACHE_LINE, dtype)
    return memory[-np.int64(memory.ctypes.data) % CACHE_LINE // memory.itemsize :][:size]


@helper
def transpose(tile: np.ndarray, spare: np.ndarray, levels: int) -> None:
    """Turn 2^levels flat rows into a tile, by an even number of perfect shuffles. Each is a loop that vectorises."""
    half = u64(len(tile) // 2)
    for _ in range(levels):
        for i in range(half):
            spare[i + i], spare[i + i + u64(1)] = tile[i], tile[half + i]
        tile, spare = spare, tile


@helper
def group_dots(tile, depth, table, p, q, r, s):  # type: ignore[no-untyped-def]
    """The dot products of a tile of uint8 quads with four rows of a table of int8 quads."""
    a = b = c = d = splat(np.int32(0), LANES)
    for k in range(u64(depth)):
        quads = load(tile, k * u64(LANES), LANES)
        a, b = dot_bytes(a, quads, table[u64(p), k]), dot_bytes(b, quads, table[u64(q), k])
        c, d = dot_bytes(c, quads, table[u64(r), k]), dot_bytes(d, quads, table[u64(s), k])
    return a, b, c, d
