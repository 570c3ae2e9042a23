"""OOB: for each class but the last, a histogram of the descriptors' out-of-bag vote shares."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from rfbof.codebooks.base import Assignment, CodebookSettings, Moments
from rfbof.codebooks.vocabulary import TreeSettings, Vocabulary
from rfbof.core.errors import warn
from rfbof.core.schema import Count
from rfbof.core.simd import kernel

u64 = np.uint64


@kernel
def _count_shares(votes: np.ndarray, cells: np.ndarray, n_cells: int, bins: int) -> tuple[np.ndarray, int]:
    counts, counted = np.zeros((n_cells, votes.shape[1] - 1, bins), np.int32), 0
    for level in cells:
        for i in range(u64(len(votes))):
            voters = 0
            for label in range(u64(votes.shape[1])):
                voters += votes[i, label]
            if voters:
                counted += 1
                # ⌊votes × bins / voters⌋ without dividing. The half keeps rounding away from a bin's edge.
                inverse, cell = 1 / voters, counts[level[i]]
                for label in range(u64(votes.shape[1] - 1)):
                    cell[label, u64(min(int((votes[i, label] * bins + 0.5) * inverse), bins - 1))] += 1
    return counts, counted


class OOBSettings(TreeSettings, CodebookSettings):
    type: Literal["oob"] = "oob"
    bins: Annotated[Count, Field(le=4096)] = 16

    def vocabulary_settings(self) -> TreeSettings:
        return self.only(TreeSettings)

    def cell_width(self, vocabulary: Vocabulary) -> int:
        assert vocabulary.trees
        return (vocabulary.trees.n_classes - 1) * self.bins

    def pool(self, assignment: Assignment, moments: Moments | None) -> np.ndarray:
        counts, counted = _count_shares(assignment.votes(), self.cells(assignment.bag), self.n_cells, self.bins)
        if len(assignment.rows) and not counted:
            warn(
                "Every tree drew some training image, so its OOB histogram is empty. "
                "Each class needs 2 images or more, and enough trees."
            )
        return np.divide(counts.reshape(self.n_cells, -1), max(counted, 1), dtype=np.float32)
