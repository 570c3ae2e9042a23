"""A fitted forest as flat arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import model_validator

from rfbof.core.errors import RfbofError
from rfbof.core.schema import Floats1D, Ints1D, Record, require, within
from rfbof.forest import traverse_kernel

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
    def leaf_class(self) -> np.ndarray:
        return self.vote[self.child == 0].astype(np.uint32)

    @cached_property
    def _packed(self) -> tuple[np.ndarray, ...]:
        carry = 255 - self.threshold.clip(0, 255).astype(np.int64)
        links = np.where(self.child == 0, self._local_nodes() << 8, self.child.astype(np.int64) << 8 | carry)
        depths = traverse_kernel.tree_depths(self.starts, self.child)
        # Crown places are numbered as in a heap. A leaf inside the crown fills every place below it.
        crowns = np.zeros((len(self), 2 * traverse_kernel.CROWN_EXITS), np.uint32)
        for place in range(1, traverse_kernel.CROWN_EXITS):
            child = self.child[self.starts[:-1] + crowns[:, place]]
            for side in (0, 1):
                crowns[:, 2 * place + side] = np.where(child > 0, child + side, crowns[:, place])
        links |= self.feature.astype(np.int64) * traverse_kernel.TILE << 32
        links = links.astype(np.uint64)
        return self.starts, depths, links[self.starts[:-1, None] + crowns], links

    def traverse(self, rows: np.ndarray) -> "Leaves":
        """Send uint8 or float32 rows down every tree."""
        found = self.room_for(len(rows))
        self.write_leaves(rows, self._leaves_before, found, 0)
        return Leaves(self, found, len(rows))

    def room_for(self, n_rows: int) -> np.ndarray:
        return np.empty((len(self), n_rows + -n_rows % traverse_kernel.TILE), np.uint32)

    @cached_property
    def leaves_within_trees(self) -> np.ndarray:
        """By node, the number that it has if it is a leaf, from 0 in each tree."""
        return self._leaves_before[:-1] - np.repeat(self.first_leaves, np.diff(self.starts))

    def write_leaves(self, rows: np.ndarray, numbers: np.ndarray, out: np.ndarray, offset: int) -> None:
        """Write the `numbers` of the nodes that the rows reach into `room_for` them, from the column `offset`."""
        if rows.ndim != 2 or rows.shape[1] != self.n_features:
            raise RfbofError(
                f"The forest was grown on {self.n_features} features, but the rows have shape {rows.shape}."
            )
        if rows.dtype == np.uint8:
            traverse_kernel.leaves_of_bytes(np.ascontiguousarray(rows), *self._packed, numbers, out, offset)
        else:
            nodes = self.starts, self.feature, self.threshold, self.child, numbers
            traverse_kernel.leaves_of_floats(np.ascontiguousarray(rows, np.float32), *nodes, out, offset)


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
