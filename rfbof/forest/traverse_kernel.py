"""Sending rows down flat trees, and counting the trees' votes.

uint8 rows go in tiles of 64, stored feature by feature. A tree's crown, its first six levels, is decided for a whole
tile by one vector comparison at each of its 63 nodes. Below it a node's link is
`column << 32 | left child << 8 | 255 − threshold`: adding the tested value carries into the child exactly when the
row goes right, so a step has no branch. A leaf links to itself. Eight rows step together, which hides the latency of
each one's loads.
"""

import numpy as np

from rfbof.core.simd import helper, kernel, load, splat, store, where_less

TILE = 64
CROWN_DEPTH = 6
CROWN_EXITS = 2**CROWN_DEPTH
BLOCK = 4096
u8, u64 = np.uint8, np.uint64


@helper
def _step(node: np.uint64, link: np.ndarray, tile: np.ndarray, row: int) -> np.uint64:
    return u64(np.uint32(link[node] + tile[(link[node] >> u64(32)) + u64(row)])) >> u64(8)


@helper
def _transpose(values: np.ndarray, tile: np.ndarray, spare: np.ndarray) -> None:
    """Turn the first 64 rows into a tile. Six perfect shuffles do it, and each is a loop that vectorises."""
    for i in range(u64(min(len(values), len(tile)))):
        tile[i] = values[i]
    half = u64(len(tile) // 2)
    for _ in range(6):
        for i in range(half):
            spare[i + i], spare[i + i + u64(1)] = tile[i], tile[half + i]
        tile, spare = spare, tile


@helper
def _cross_crown(crown: np.ndarray, link: np.ndarray, tile: np.ndarray, exits: np.ndarray) -> None:
    """From the bottom up, give each crown node the exit that each row would reach from it."""
    for place in range(CROWN_EXITS - 1, 0, -1):
        node = crown[place]
        threshold, values = splat(u8(~link[node]), TILE), load(tile, link[node] >> u64(32), TILE)
        left, right = load(exits, 2 * place * TILE, TILE), load(exits, (2 * place + 1) * TILE, TILE)
        store(exits, place * TILE, where_less(threshold, values, right, left))


@kernel
def leaves_of_bytes(
    rows: np.ndarray,
    starts: np.ndarray,
    depths: np.ndarray,
    crowns: np.ndarray,
    links: np.ndarray,
    leaves: np.ndarray,
) -> np.ndarray:
    """The leaf of each row in each tree. The (trees, rows) result is padded to a whole number of tiles."""
    n_rows, width = rows.shape
    out = np.empty((len(depths), -(-n_rows // TILE) * TILE), np.uint32)
    tiles = np.zeros((min(BLOCK, out.shape[1]) // TILE, width * TILE), np.uint8)
    values, spare = rows.reshape(-1), np.zeros(width * TILE, np.uint8)
    exits = np.empty(2 * CROWN_EXITS * TILE, np.uint8)
    for place in range(CROWN_EXITS, 2 * CROWN_EXITS):
        store(exits, place * TILE, splat(u8(place), TILE))
    for first in range(0, n_rows, BLOCK):
        n_tiles = min(BLOCK, out.shape[1] - first) // TILE
        for i in range(n_tiles):
            _transpose(values[(first + i * TILE) * width :], tiles[i], spare)
        for tree in range(len(depths)):
            link, leaf = links[starts[tree] :], leaves[starts[tree] :]
            crown, steps = crowns[tree], depths[tree] - CROWN_DEPTH
            for i in range(n_tiles):
                _cross_crown(crown, link, tiles[i], exits)
                for row in range(0, TILE, 8):
                    tile, at, found = tiles[i, row:], exits[TILE + row :], out[tree, first + i * TILE + row :]
                    a, b, c, d = u64(crown[at[0]]), u64(crown[at[1]]), u64(crown[at[2]]), u64(crown[at[3]])
                    e, f, g, h = u64(crown[at[4]]), u64(crown[at[5]]), u64(crown[at[6]]), u64(crown[at[7]])
                    for _ in range(steps):
                        a, b = _step(a, link, tile, 0), _step(b, link, tile, 1)
                        c, d = _step(c, link, tile, 2), _step(d, link, tile, 3)
                        e, f = _step(e, link, tile, 4), _step(f, link, tile, 5)
                        g, h = _step(g, link, tile, 6), _step(h, link, tile, 7)
                    found[0], found[1], found[2], found[3] = leaf[a], leaf[b], leaf[c], leaf[d]
                    found[4], found[5], found[6], found[7] = leaf[e], leaf[f], leaf[g], leaf[h]
    return out


@kernel
def leaves_of_floats(
    rows: np.ndarray,
    starts: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    child: np.ndarray,
    leaf: np.ndarray,
) -> np.ndarray:
    out = np.empty((len(starts) - 1, len(rows)), np.uint32)
    for i in range(len(rows)):
        for tree in range(len(starts) - 1):
            node = starts[tree]
            while child[node]:
                node = starts[tree] + child[node] + (rows[i, feature[node]] > threshold[node])
            out[tree, i] = leaf[node]
    return out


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
    for first in range(0, n_rows, BLOCK // 4):
        for tree in trees:
            for i in range(u64(first), u64(min(first + BLOCK // 4, n_rows))):
                votes[i, leaf_class[leaves[u64(tree), i]]] += 1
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
