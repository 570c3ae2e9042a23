"""What a classifier learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfbof.classifiers.space import Space, fit_space
from rfbof.core.seeds import generator
from rfbof.descriptors.layout import Block


@dataclass(frozen=True)
class TrainingTable:
    """A float32 row for each picture, with its class and its group, both numbered from 0.

    The rows of a group are drawn, held out and left out together.
    """

    vectors: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    n_classes: int
    layout: Sequence[Block]
    seed: int

    @cached_property
    def space(self) -> Space:
        return fit_space(self.vectors, self.layout)

    def sample_rows(self, count: int) -> np.ndarray:
        """Up to `count` rows, in order, from whole groups drawn at random."""
        place = generator(self.seed, "rows").permutation(self.groups.max() + 1)
        return np.sort(np.argsort(place[self.groups], kind="stable")[:count])
