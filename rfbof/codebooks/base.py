"""What a kind of codebook must say: which vocabulary it needs, and how it pools a bag's slots into one vector."""

import math
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from rfbof.codebooks.projection import ProjectionSettings
from rfbof.codebooks.sampling import Sampling
from rfbof.codebooks.vocabulary import TreeSettings, Vocabulary, WordSettings
from rfbof.core.schema import Count, Floats2D, Positive, Record, Settings
from rfbof.core.simd import kernel
from rfbof.descriptors.bags import Bag, Extraction
from rfbof.forest.trees import Leaves

Side = Annotated[Count, Field(le=32)]
Level = Annotated[tuple[Side, Side], BeforeValidator(lambda n: n if isinstance(n, list | tuple) else (n, n))]
u64 = np.uint64


class DescriptorSettings(ProjectionSettings, Sampling, Extraction):
    pass


class Moments(Record):
    """The mean and standard deviation of the sampled rows in each slot."""

    mean: Floats2D
    deviation: Floats2D


class Assignment:
    """One bag in one vocabulary's slots. Every codebook on that vocabulary pools the same assignment."""

    def __init__(self, bag: Bag, rows: np.ndarray, vocabulary: Vocabulary, training_number: int | None) -> None:
        self.bag, self.rows, self.vocabulary, self.training_number = bag, rows, vocabulary, training_number
        self.slots = vocabulary.assign(rows)
        # Not a cached_property: before Python 3.12 it holds one lock for all instances, so threads would take turns.
        self._votes: np.ndarray | None = None

    def votes(self) -> np.ndarray:
        """Each descriptor's hard votes by class: out of bag for a training bag, and from every tree otherwise."""
        if self._votes is None:
            assert self.vocabulary.trees
            leaves, bagging = Leaves(self.vocabulary.trees, self.slots, len(self.rows)), self.vocabulary.bagging
            number = self.training_number
            self._votes = bagging.oob_votes(leaves, number) if bagging and number is not None else leaves.votes()
        return self._votes


@kernel
def count_slots(slots: np.ndarray, cells: np.ndarray, n_cells: int, n_slots: int) -> np.ndarray:
    counts = np.zeros((n_cells, n_slots), np.int32)
    for tree in slots:
        for level in cells:
            for i in range(u64(len(level))):
                counts[level[i], tree[i]] += 1
    return counts


class CodebookSettings(Settings):
    """Pools a histogram of slots, unless a subclass says otherwise."""

    column_kind: ClassVar[Literal["histogram", "plain"]] = "histogram"
    uses_distances: ClassVar[bool] = False
    needs_moments: ClassVar[bool] = False

    type: Any
    weight: Positive = 1.0
    descriptors: DescriptorSettings = Field(default_factory=DescriptorSettings)
    pyramid: Annotated[tuple[Level, ...], Field(min_length=1, max_length=8)] = ((1, 1),)

    def vocabulary_settings(self) -> WordSettings | TreeSettings:
        raise NotImplementedError

    def cell_width(self, vocabulary: Vocabulary) -> int:
        return vocabulary.size

    def pool(self, assignment: Assignment, moments: Moments | None) -> np.ndarray:
        """A (cells, cell width) array. Each level of the pyramid has the same total."""
        cells = self.cells(assignment.bag)
        counts = count_slots(assignment.slots, cells, self.n_cells, assignment.vocabulary.size)
        return np.divide(counts, max(cells.size * len(assignment.slots), 1), dtype=np.float32)

    @property
    def n_cells(self) -> int:
        return sum(map(math.prod, self.pyramid))

    def cells(self, bag: Bag) -> np.ndarray:
        """The (levels, n) cell of each descriptor, numbered level by level in reading order."""
        cells, first = np.zeros((len(self.pyramid), len(bag.descriptors)), np.uint32), 0
        for level, (rows, columns) in zip(cells, self.pyramid, strict=True):
            if rows * columns > 1:
                x, y = np.nan_to_num(bag.positions().T)
                level += (y * rows).clip(0, rows - 1).astype(np.uint32) * columns
                level += (x * columns).clip(0, columns - 1).astype(np.uint32)
            level += first
            first += rows * columns
        return cells
