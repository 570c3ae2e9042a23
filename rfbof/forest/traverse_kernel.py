"""Sending rows down flat trees, and counting the trees' votes.

uint8 rows go in tiles of 64, stored feature by feature. A tree's crown, its first six levels, is decided for a whole
tile by one vector comparison at each of its 63 nodes. Below it a node's link is
`column << 32 | left child << 8 | 255 − threshold`: adding the tested value carries into the child exactly when the
row goes right, so a step has no branch. A leaf links to itself, so steps to spare do no harm. All of a tile's rows take
a step before any takes another, which hides the latency of each one's loads.
"""

import numpy as np

from rfbof.core.simd import helper, kernel, load, prefetch, splat, store, where_less
from rfbof.core.tiles import scratch, transpose

TILE_LEVELS = 6
TILE = 2**TILE_LEVELS
CROWN_DEPTH = 6
CROWN_EXITS = 2**CROWN_DEPTH
BLOCK = 4096
VOTERS_AT_ONCE = 512
u8, u64 = np.uint8, np.uint64


@helper
def _step(link: np.uint64, tile: np.ndarray, row: np.uint64) -> np.uint64:
    return u64(np.uint32(link + tile[(link >> u64(32)) + row])) >> u64(8)


@helper
def _choose(crown: np.ndarray, tiles: np.ndarray, tile: int, place: int, left, right):  # type: ignore[no-untyped-def]
    link = crown[place]
    return where_less(splat(u8(~link), TILE), load(tiles, tile + np.int64(link >> u64(32)), TILE), right, left)


@helper
def _cross_crown(crown: np.ndarray, tiles: np.ndarray, tile: int, exits: np.ndarray) -> None:
    """From the bottom up, two levels at a time, give crown nodes the exit that each row would reach from them."""
    for level in (16, 4, 1):
        for place in range(level, 2 * level):
            below = 4 * place * TILE
            a, b = load(exits, below, TILE), load(exits, below + TILE, TILE)
            c, d = load(exits, below + 2 * TILE, TILE), load(exits, below + 3 * TILE, TILE)
            left = _choose(crown, tiles, tile, u64(2 * place), a, b)
            right = _choose(crown, tiles, tile, u64(2 * place + 1), c, d)
            store(exits, place * TILE, _choose(crown, tiles, tile, u64(place), left, right))


@kernel
def leaves_of_bytes(
    rows: np.ndarray,
    starts: np.ndarray,
    depths: np.ndarray,
    crowns: np.ndarray,
    links: np.ndarray,
    leaves: np.ndarray,
    firsts: np.ndarray,
    out: np.ndarray,
    offset: int,
) -> None:
    """Write `firsts[tree]` plus the leaf of each row, from column `offset` of (trees, rows), in whole tiles."""
    n_rows, width = rows.shape
    padded, size = -(-n_rows // TILE) * TILE, width * TILE
    tiles, spare = scratch(min(BLOCK, padded) * width, np.uint8), scratch(size, np.uint8)
    values, exits = rows.reshape(-1), scratch(2 * CROWN_EXITS * TILE, np.uint8)
    reached = np.empty(TILE, np.uint64)
    for place in range(CROWN_EXITS, 2 * CROWN_EXITS):
        store(exits, place * TILE, splat(u8(place), TILE))
    for first in range(0, n_rows, BLOCK):
        n_tiles = min(BLOCK, padded - first) // TILE
        for i in range(n_tiles):
            own, tile = values[(first + i * TILE) * width :], tiles[i * size : (i + 1) * size]
            for k in range(u64(min(len(own), size))):
                tile[k] = own[k]
            transpose(tile, spare, TILE_LEVELS)
        for tree in range(len(depths)):
            link, leaf, base = links[starts[tree] :], leaves[starts[tree] :], firsts[tree]
            crown, steps, found = crowns[tree], depths[tree] - CROWN_DEPTH, out[tree, offset + first :]
            for i in range(n_tiles):
                _cross_crown(crown, tiles, i * size, exits)
                tile = tiles[i * size :]
                for row in range(u64(TILE)):
                    reached[row] = crown[exits[u64(TILE) + row]]
                for _ in range(steps - 1):
                    for row in range(u64(TILE)):
                        reached[row] = link[_step(reached[row], tile, row)]
                for row in range(u64(TILE)):
                    found[u64(i * TILE) + row] = base + leaf[_step(reached[row], tile, row)]


@kernel
def leaves_of_floats(
    rows: np.ndarray,
    starts: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    child: np.ndarray,
    leaf: np.ndarray,
    firsts: np.ndarray,
    out: np.ndarray,
    offset: int,
) -> None:
    """A row takes a step in every tree before it takes another in any, which hides the latency of its loads."""
    n_trees = len(starts) - 1
    reached, walking = np.empty(n_trees, np.int64), np.empty(n_trees, np.uint64)
    for i, row in enumerate(rows):
        for tree in range(n_trees):
            reached[tree], walking[tree] = starts[tree], tree
        n_walking = n_trees
        while n_walking:
            n_before, n_walking = n_walking, 0
            for own in walking[:n_before]:
                node = u64(reached[own])
                is_inner = child[node] > 0
                below = starts[own] + child[node] + (row[u64(feature[node])] > threshold[node])
                reached[own] = below if is_inner else reached[own]
                walking[u64(n_walking)] = own
                n_walking += is_inner
        for tree in range(n_trees):
            out[tree, offset + i] = firsts[tree] + leaf[u64(reached[tree])]


@kernel
def tree_depths(starts: np.ndarray, child: np.ndarray) -> np.ndarray:
    deepest, depth = np.zeros(len(starts) - 1, np.int64), np.zeros(len(child), np.int64)
    for tree in range(len(deepest)):
        for node in range(starts[tree], starts[tree + 1]):
            if child[node]:
                left = starts[tree] + child[node]
                depth[left] = depth[left + 1] = depth[node] + 1
                deepest[tree] = max(deepest[tree], depth[left])
    return deepest


@kernel
def count_votes(
    leaves: np.ndarray, n_rows: int, leaf_class: np.ndarray, n_classes: int, trees: np.ndarray
) -> np.ndarray:
    votes = np.zeros((n_rows, n_classes), np.int32)
    for first in range(0, n_rows, VOTERS_AT_ONCE):
        block = votes[first : first + VOTERS_AT_ONCE]
        for tree in trees:
            found = leaves[tree, first:]
            for line in range(0, VOTERS_AT_ONCE, 16):
                prefetch(found, VOTERS_AT_ONCE + line)
            for i in range(u64(len(block))):
                block[i, leaf_class[found[i]]] += 1
    return votes


@kernel
def withdraw_votes(
    votes: np.ndarray, leaves: np.ndarray, leaf_class: np.ndarray, rows: np.ndarray, in_bag: np.ndarray
) -> None:
    """Take back each tree's votes on the `rows` that it was grown on."""
    for tree in range(len(in_bag)):
        for i in range(len(rows)):
            row = u64(rows[i])
            votes[row, leaf_class[leaves[tree, row]]] -= in_bag[tree, i]
