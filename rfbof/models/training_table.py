"""What a classifier learns from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfbof.descriptors.layout import Group
from rfbof.models.space import Space, fit_space


@dataclass(frozen=True)
class TrainingTable:
    """A float32 row for each image. With `copies` of 2, the second half mirrors the first, row for row."""

    vectors: np.ndarray
    labels: np.ndarray
    n_classes: int
    groups: list[Group]
    seed: int
    copies: int = 1

    @property
    def n_images(self) -> int:
        return len(self.labels) // self.copies

    @cached_property
    def space(self) -> Space:
        return fit_space(self.vectors, self.groups)

    def with_copies(self, images: np.ndarray) -> np.ndarray:
        """The rows of these images and of their mirrors."""
        return (images + self.n_images * np.arange(self.copies)[:, None]).ravel()
