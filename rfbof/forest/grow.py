"""Growing a random forest: bootstrap samples, and the best Gini split among √d random features at each node."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from rfbof.core.errors import RfbofError
from rfbof.core.limits import check_memory
from rfbof.core.schema import Bytes2D, Record
from rfbof.core.seeds import generator
from rfbof.core.threads import parallel_map
from rfbof.forest.grow_kernel import bootstrap_entries, grow_tree
from rfbof.forest.trees import MAX_NODES, Trees

Thresholds = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
NODE_FIELDS = ("child", "threshold", "vote", "purity")
TREE_BYTES, NODE_BYTES, ROWS_PER_NODE = 1500, 100, 8  # Few forests have fewer nodes than that.


class InBag(Record):
    """One bit for each tree and each row or group: was it in that tree's bootstrap sample?"""

    bits: Bytes2D

    def between(self, start: int, stop: int) -> np.ndarray:
        """A (trees, stop − start) array of zeros and ones."""
        return np.unpackbits(self.bits[:, start // 8 : -(-stop // 8)], axis=1)[:, start % 8 :][:, : stop - start]


def _draw(rng: np.random.Generator, strata: list[np.ndarray] | None, n_units: int) -> np.ndarray:
    """How often each row or group is drawn."""
    if strata is None:
        drawn = rng.integers(n_units, size=n_units, dtype=np.int32)
    else:
        drawn = np.concatenate([rng.choice(members, len(members)) for members in strata])
    times = np.zeros(n_units, np.uint8)
    np.add.at(times, drawn, np.uint8(1))
    return times


def forest_need(trees: int, n_rows: int, depth: int | None, min_leaf: int) -> int:
    """The least number of bytes that growing and using a forest takes."""
    nodes = min(n_rows // (ROWS_PER_NODE * min_leaf) + 3, 2 ** (min(depth or 40, 40) + 1))
    return trees * (TREE_BYTES + NODE_BYTES * nodes)


def check_forest(trees: int, n_rows: int, depth: int | None, min_leaf: int) -> None:
    need = forest_need(trees, n_rows, depth, min_leaf)
    check_memory(need, f"A forest of {trees:,} trees", "Lower 'trees' or 'depth'.")


def join_forests(
    forests: Sequence[tuple[Trees, InBag]], columns: Sequence[np.ndarray], width: int
) -> tuple[Trees, InBag]:
    """Of forests that were each grown on some `columns` of one table."""
    parts = [trees for trees, _ in forests]
    sizes = np.concatenate([np.diff(trees.starts) for trees in parts])
    features = [own[trees.feature] for trees, own in zip(parts, columns, strict=True)]
    nodes = {name: np.concatenate([getattr(trees, name) for trees in parts]) for name in NODE_FIELDS}
    joined = Trees(
        n_features=width,
        n_classes=parts[0].n_classes,
        starts=np.cumsum([0, *sizes], dtype=np.int32),
        feature=np.concatenate(features, dtype=np.int32),
        **nodes,
    )
    return joined, InBag(bits=np.vstack([drawn.bits for _, drawn in forests]))


def grow_forest(
    rows: np.ndarray,
    labels: np.ndarray,
    *,
    n_classes: int,
    trees: int,
    depth: int | None,
    min_leaf: int,
    seed: int,
    groups: np.ndarray | None = None,
    stratify: bool = True,
    thresholds: Thresholds | None = None,
    n_tried: int | None = None,
) -> tuple[Trees, InBag]:
    """Grow trees on (n, d) uint8 rows, in C or Fortran order, with labels in `range(n_classes)`.

    With `groups`, numbered from 0, the bootstrap draws whole groups, within each class if `stratify`.
    `thresholds` maps each split's feature and the two values on either side of it to the stored threshold, in place of
    their midpoint. `n_tried` features are tried at each node, in place of √d.
    """
    n_rows, n_features = rows.shape
    check_forest(trees, n_rows, depth, min_leaf)
    if not rows.flags.f_contiguous:
        rows = np.ascontiguousarray(rows)
    row_stride, column_stride = (n_features, 1) if rows.flags.c_contiguous else (1, n_rows)
    data, top = rows.ravel(order="K"), int(rows.max())
    labels = labels.astype(np.int32, copy=False)
    order = np.argsort(labels, kind="stable").astype(np.int32)
    n_units, strata = n_rows, None
    if groups is not None:
        n_units = int(groups.max()) + 1
        group_class = np.full(n_units, -1)
        group_class[groups] = labels if stratify else 0
        strata = [np.flatnonzero(group_class == label) for label in np.unique(group_class[group_class >= 0])]

    def grow(tree: int) -> tuple[np.ndarray, np.ndarray]:
        rng = generator(seed, "tree", tree)
        times = _draw(rng, strata, n_units)
        entries = bootstrap_entries(order, labels, times if groups is None else times[groups])
        columns = np.arange(0, n_features * column_stride, column_stride)
        limits = n_rows if depth is None else depth, min_leaf, min(n_tried or math.isqrt(n_features), n_features)
        nodes = grow_tree(data, row_stride, columns, top, entries, n_classes, *limits, int(rng.integers(2**63)))
        if len(nodes) > MAX_NODES:
            raise RfbofError(f"A tree has {len(nodes):,} nodes and the limit is {MAX_NODES:,}. Lower its depth.")
        nodes[:, 1] //= column_stride
        return nodes.astype(np.int32), np.packbits(times)

    grown, bits = zip(*parallel_map(grow, range(trees), "growing", "tree"), strict=True)
    child, feature, below, above, vote, purity = np.concatenate(grown).T
    threshold = thresholds(feature, below, above) if thresholds else (below + above) / 2
    forest = Trees(
        n_features=n_features,
        n_classes=n_classes,
        starts=np.cumsum([0, *map(len, grown)], dtype=np.int32),
        child=child,
        feature=feature,
        threshold=np.where(child > 0, threshold, 0).astype(np.float32),
        vote=vote,
        purity=np.divide(purity, 1000, dtype=np.float32),
    )
    return forest, InBag(bits=np.stack(bits))
