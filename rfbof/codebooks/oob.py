"""OOB: for each class but the last, a histogram of the descriptors' out-of-bag vote shares."""

from itertools import islice
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from rfbof.codebooks.codebook import Assignment, Codebook, CodebookSettings
from rfbof.codebooks.learning import learned_vocabulary
from rfbof.codebooks.vocabulary import TreeSettings
from rfbof.core.errors import warn
from rfbof.core.schema import Count, Whole, require
from rfbof.core.seeds import generator
from rfbof.core.simd import kernel
from rfbof.core.stages import shared
from rfbof.descriptors.part import Evidence, Part
from rfbof.descriptors.picture import Picture
from rfbof.descriptors.training_set import TrainingSet
from rfbof.forest.trees import Leaves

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


@shared
def _votes(assignment: Assignment, voters: tuple[int, ...] | None) -> np.ndarray:
    """Each descriptor's hard votes by class: out of bag for a training picture, and otherwise from `voters` or all."""
    vocabulary = assignment.vocabulary
    assert vocabulary.trees
    leaves = Leaves(vocabulary.trees, assignment.slots, len(assignment.rows))
    if vocabulary.bagging and assignment.training_row is not None:
        return vocabulary.bagging.oob_votes(leaves, assignment.training_row)
    return leaves.votes(None if voters is None else np.array(voters, np.int64))


class VoteHistograms(Codebook):
    """A training picture is judged by about a third of the trees, and shares among few voters are spread widely.

    So a new picture gets the mean of its histograms under several `panels`, each the trees that judged one of those.
    """

    settings: "OOBSettings"
    panels: tuple[tuple[int, ...], ...] = ()

    @model_validator(mode="after")
    def _check_panels(self) -> Self:
        n_trees = len(self.vocabulary.trees or ())
        require(all(0 <= tree < n_trees for panel in self.panels for tree in panel), "panels")
        return self

    @property
    def cell_width(self) -> int:
        assert self.vocabulary.trees
        return (self.vocabulary.trees.n_classes - 1) * self.settings.bins

    def pool(self, assignment: Assignment) -> np.ndarray:
        settings = self.settings
        cells = settings.cells(assignment.bag)
        panels = self.panels if self.panels and assignment.training_row is None else (None,)
        by_panel = [_count_shares(_votes(assignment, one), cells, settings.n_cells, settings.bins) for one in panels]
        counts = np.sum([own for own, _ in by_panel], axis=0)
        counted = sum(own for _, own in by_panel)
        if len(assignment.rows) and not counted:
            warn(
                "Every tree drew some training image, so its OOB histogram is empty. "
                "Each class needs 2 images or more, and enough trees."
            )
        return np.divide(counts.reshape(settings.n_cells, -1), max(counted, 1), dtype=np.float32)

    def share_score(self, picture: Picture, terms: np.ndarray, slopes: np.ndarray) -> Evidence | None:
        return None  # Its columns are not slots.


class OOBSettings(TreeSettings, CodebookSettings):
    record: ClassVar[type[Part]] = VoteHistograms
    counts_out_of_bag: ClassVar[bool] = True

    type: Literal["oob"] = "oob"
    bins: Annotated[Count, Field(le=4096)] = 16
    panels: Annotated[Whole, Field(ge=0, le=64)] = 4

    def vocabulary_settings(self) -> TreeSettings:
        return self.only(TreeSettings)

    def unread(self) -> dict[str, str]:
        return {"panels": "with `bootstrap: descriptor`"} if self.bootstrap == "descriptor" else {}

    def learn(self, training: TrainingSet, **learned: Any) -> Part:
        bagging = learned_vocabulary(training, self.recipe).bagging
        panels = []
        if bagging and bagging.by_image:
            groups = generator(training.seed, "panels").permutation(np.unique(bagging.starts)).tolist()
            judges = (np.flatnonzero(bagging.in_bag.between(group, group + 1) == 0).tolist() for group in groups)
            panels = list(islice(filter(None, judges), self.panels))
        return super().learn(training, panels=panels, **learned)
