"""What a classifier learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfbof.classifiers.packed import PackedTable, Table
from rfbof.classifiers.space import Moments, Space, measure, space_for
from rfbof.core.seeds import generator
from rfbof.descriptors.layout import Block

MOST_UNPACKED, LEAST_SAMPLED = 75_000_000, 64  # Values, and rows.


@dataclass(frozen=True)
class TrainingTable:
    """A float32 row for each picture, with its class and its group, both numbered from 0.

    The rows of a group are drawn, held out and left out together.
    """

    stored: Table
    labels: np.ndarray
    groups: np.ndarray
    n_classes: int
    layout: Sequence[Block]
    seed: int

    @cached_property
    def vectors(self) -> np.ndarray:
        """As floats, however much memory that takes."""
        return self.stored.take() if isinstance(self.stored, PackedTable) else self.stored

    @cached_property
    def _moments(self) -> Moments:
        return measure(self.stored, self.layout)

    @cached_property
    def space(self) -> Space:
        return space_for(self._moments.variance, self.layout)

    @property
    def mean(self) -> np.ndarray:
        """In `space`."""
        return (self._moments.mean * self.space.scale).astype(np.float32)

    def sample_rows(self, count: int) -> np.ndarray:
        """Up to `count` rows, in order, from whole groups drawn at random. Of a packed table, as many as fit."""
        if isinstance(self.stored, PackedTable):
            count = min(count, max(LEAST_SAMPLED, MOST_UNPACKED // self.stored.shape[1]))
        place = generator(self.seed, "rows").permutation(self.groups.max() + 1)
        return np.sort(np.argsort(place[self.groups], kind="stable")[:count])
