"""A fitted forest as flat arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import model_validator

from rfbof.core.errors import RfbofError
from rfbof.core.schema import Floats1D, Ints1D, Record, require, within
from rfbof.core.simd import aligned
from rfbof.core.simd_integers import HAS_BYTE_PICKS
from rfbof.forest import bough_kernel, traverse_kernel

MAX_NODES = 2**24


class Trees(Record):
    """Tree t owns the nodes `starts[t]:starts[t + 1]`, root first.

    A row goes to the node `child + (row[feature] > threshold)` of the same tree. A leaf has child 0, and votes for
    the class `vote`, which has the share `purity` of its rows. Leaves are numbered through the whole forest, in order.
    """

    n_features: int
    n_classes: int
    starts: Ints1D
    child: Ints1D
    feature: Ints1D
    threshold: Floats1D
    vote: Ints1D
    purity: Floats1D

    @model_validator(mode="after")
    def _check(self) -> Self:
        sizes, n_nodes = np.diff(self.starts.tolist()), len(self.child)
        require(len(sizes) and self.starts[0] == 0 and self.starts[-1] == n_nodes and sizes.min() > 0, "tree sizes")
        require(
            len(self.feature) == len(self.threshold) == len(self.vote) == len(self.purity) == n_nodes, "node counts"
        )
        require(within(self.feature, self.n_features) and within(self.vote, self.n_classes), "nodes")
        # Children come after their parent and inside its tree, so every walk ends at a leaf.
        forward = (self.child > self._local_nodes()) & (self.child < np.repeat(sizes, sizes) - 1)
        require(sizes.max() <= MAX_NODES and (forward | (self.child == 0)).all(), "children")
        return self

    def __len__(self) -> int:
        return len(self.starts) - 1

    def _local_nodes(self) -> np.ndarray:
        return np.arange(len(self.child)) - np.repeat(self.starts[:-1], np.diff(self.starts))

    @cached_property
    def _leaves_before(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.child == 0)]).astype(np.uint32)

    @property
    def first_leaves(self) -> np.ndarray:
        return self._leaves_before[self.starts[:-1]]

    @cached_property
    def _leaves_within_trees(self) -> np.ndarray:
        """By node, the number that it has if it is a leaf, from 0 in each tree."""
        return self._leaves_before[:-1] - np.repeat(self.first_leaves, np.diff(self.starts))

    @cached_property
    def leaf_class(self) -> np.ndarray:
        return self.vote[self.child == 0].astype(np.uint32)

    @cached_property
    def _depths(self) -> np.ndarray:
        return traverse_kernel.tree_depths(self.starts, self.child)

    def _heap(self, depth: int) -> np.ndarray:
        """Each tree's nodes down to this depth, with the children of place p at 2p and 2p + 1, from place 1.

        A leaf fills every place below it.
        """
        roots = self.starts[:-1, None]
        heap = np.repeat(roots, 2 ** (depth + 1), axis=1)
        for level in range(depth):
            nodes = heap[:, 2**level : 2 ** (level + 1)]
            child = self.child[nodes]
            for side in (0, 1):
                heap[:, 2 ** (level + 1) + side : 2 ** (level + 2) : 2] = np.where(child, roots + child + side, nodes)
        return heap

    @cached_property
    def _links(self) -> tuple[np.ndarray, ...]:
        carry = 255 - self.threshold.clip(0, 255).astype(np.int64)
        links = np.where(self.child == 0, self._local_nodes() << 8, self.child.astype(np.int64) << 8 | carry)
        links |= self.feature.astype(np.int64) * traverse_kernel.TILE << 32
        links = links.astype(np.uint64)
        return self.starts, self._depths, links[self._heap(traverse_kernel.CROWN_DEPTH)], links

    @cached_property
    def _boughs(self) -> tuple[np.ndarray, np.ndarray] | None:
        """If they suit. Shallower trees are all crown, and many would waste memory as boughs."""
        levels, exits = bough_kernel.LEVELS, bough_kernel.EXITS
        is_in_range = self.n_features <= bough_kernel.MAX_WIDTH and levels < self._depths.max() <= 2 * levels
        if not (HAS_BYTE_PICKS and is_in_range):
            return None
        heap = self._heap(2 * levels)
        tops = np.array([1, *range(exits, 2 * exits)])  # The place in the heap at which each bough starts.
        places = np.arange(exits).clip(1)  # Within a bough. Its place 0 is never read.
        level_starts = 2 ** np.log2(places).astype(int)
        nodes = heap[:, tops[:, None] * level_starts + (places - level_starts)]
        boughs = aligned(np.stack([self.feature[nodes], self.threshold[nodes].clip(0, 255)], axis=2), np.uint8)
        return boughs, np.ascontiguousarray(self._leaves_within_trees[heap[:, exits**2 :]], np.uint16)

    def traverse(self, rows: np.ndarray) -> "Leaves":
        """Send float32 rows down every tree, or uint8 ones if the trees were grown on such."""
        found = self.room_for(len(rows))
        self.write_leaves(rows, found, 0)
        return Leaves(self, found, len(rows))

    def room_for(self, n_rows: int) -> np.ndarray:
        return np.empty((len(self), n_rows + -n_rows % traverse_kernel.TILE), np.uint32)

    def write_leaves(self, rows: np.ndarray, out: np.ndarray, offset: int, *, by_tree: bool = False) -> None:
        """Write the rows' leaves into `room_for` them, from the column `offset`. `by_tree` numbers them in each."""
        if rows.ndim != 2 or rows.shape[1] != self.n_features:
            raise RfbofError(
                f"The forest was grown on {self.n_features} features, but the rows have shape {rows.shape}."
            )
        firsts = np.zeros(len(self), np.uint32) if by_tree else self.first_leaves
        if rows.dtype != np.uint8:
            nodes = self.starts, self.feature, self.threshold, self.child, self._leaves_within_trees
            traverse_kernel.leaves_of_floats(np.ascontiguousarray(rows, np.float32), *nodes, firsts, out, offset)
        elif self._boughs:
            bough_kernel.leaves_by_boughs(np.ascontiguousarray(rows), *self._boughs, firsts, out, offset)
        else:
            links = *self._links, self._leaves_within_trees
            traverse_kernel.leaves_of_bytes(np.ascontiguousarray(rows), *links, firsts, out, offset)


@dataclass(frozen=True)
class Leaves:
    """Where some rows ended: `padded[tree, row]`, of which the first `n_rows` columns count."""

    trees: Trees
    padded: np.ndarray
    n_rows: int

    @property
    def ids(self) -> np.ndarray:
        return self.padded[:, : self.n_rows]

    def votes(self, voters: np.ndarray | None = None) -> np.ndarray:
        """The (rows, classes) hard votes of the trees numbered in `voters`, or of all."""
        voters = np.arange(len(self.trees)) if voters is None else voters
        return traverse_kernel.count_votes(
            self.padded, self.n_rows, self.trees.leaf_class, self.trees.n_classes, voters
        )

    def oob_votes(self, in_bag: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Votes from the trees that left each row out. `in_bag[tree, i]` is 1 if the tree drew `rows[i]`."""
        rows = np.arange(self.n_rows) if rows is None else rows
        require(in_bag.shape == (len(self.trees), len(rows)) and within(rows, self.n_rows), "bootstrap")
        votes = self.votes()
        traverse_kernel.withdraw_votes(votes, self.padded, self.trees.leaf_class, rows, np.ascontiguousarray(in_bag))
        return votes
