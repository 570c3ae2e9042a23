"""What all codebooks share: project a bag's descriptors, send them to a vocabulary's slots, and pool those."""

import math
from collections.abc import Hashable
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from rfbof.codebooks.learning import DescriptorSettings, VocabularyRecipe, learned_projection, learned_vocabulary
from rfbof.codebooks.projection import Projection
from rfbof.codebooks.vocabulary import TreeSettings, Vocabulary, VocabularySettings
from rfbof.core.errors import RfbofError
from rfbof.core.schema import Count, require
from rfbof.core.simd import kernel
from rfbof.core.stages import Subject, shared
from rfbof.descriptors.bags import Bag
from rfbof.descriptors.extractor import Extractor, bag_of
from rfbof.descriptors.layout import Block, BlockKind
from rfbof.descriptors.part import Description, Evidence, Part, PartSettings
from rfbof.descriptors.picture import Picture
from rfbof.descriptors.sampling import Sampling
from rfbof.descriptors.training_set import TrainingSet
from rfbof.forest.grow import check_forest

MAX_VECTOR_LENGTH = 2**24
TURNS = 4
u64 = np.uint64


def _rows_and_columns(level: Any) -> Any:
    return level if isinstance(level, list | tuple) else (level, level)


CellCount = Annotated[Count, Field(le=32)]
Level = Annotated[tuple[CellCount, CellCount], BeforeValidator(_rows_and_columns)]


class Assignment(Subject):
    """One bag in one vocabulary's slots. Every codebook on that vocabulary pools the same assignment."""

    def __init__(self, bag: Bag, rows: np.ndarray, vocabulary: Vocabulary, training_row: int | None) -> None:
        super().__init__()
        self.bag = bag
        self.rows = rows
        self.vocabulary = vocabulary
        self.training_row = training_row
        self.slots = vocabulary.assign(rows)


@shared
def _projected(picture: Picture, extractor: Extractor, projection: Projection) -> np.ndarray:
    bag = bag_of(picture, extractor)
    return projection.apply(bag.descriptors, bag.positions() if projection.position else None)


@shared
def _assigned(picture: Picture, extractor: Extractor, projection: Projection, vocabulary: Vocabulary) -> Assignment:
    rows = _projected(picture, extractor, projection)
    return Assignment(bag_of(picture, extractor), rows, vocabulary, picture.row)


@kernel
def count_slots(slots: np.ndarray, cells: np.ndarray, n_cells: int, n_slots: int) -> np.ndarray:
    """Neighbours often share a slot, and each would wait for the other's count. So distant rows take turns."""
    counts = np.zeros((n_cells, n_slots), np.int32)
    n_rows = u64(cells.shape[1])
    stride = n_rows // u64(TURNS)
    for tree in slots:
        for level in cells:
            for first in range(stride):
                for turn in range(u64(TURNS)):
                    i = first + turn * stride
                    counts[level[i] if n_cells > 1 else np.uint32(0), tree[i]] += 1
            for last in range(u64(TURNS) * stride, n_rows):
                counts[level[last], tree[last]] += 1
    return counts


class Codebook(Part):
    """Pools a histogram of slots. A kind that pools something else overrides `cell_width` and `pool`."""

    block_kind: ClassVar[BlockKind] = "histogram"

    settings: "CodebookSettings"
    projection: Projection
    vocabulary: Vocabulary

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.projection.width == self.vocabulary.width, "codebook width")
        require(self.settings.uses_labels == bool(self.vocabulary.trees), "codebook")
        return self

    @property
    def cell_width(self) -> int:
        return self.vocabulary.size

    def pool(self, assignment: Assignment) -> np.ndarray:
        """A (cells, cell width) float32 array. Each level of the pyramid has the same total."""
        cells = self.settings.cells(assignment.bag)
        counts = count_slots(assignment.slots, cells, self.settings.n_cells, self.vocabulary.size)
        total = cells.size * len(assignment.slots)
        return np.divide(counts, max(total, 1), dtype=np.float32)

    def layout(self) -> list[Block]:
        width = self.settings.n_cells * self.cell_width
        if width > MAX_VECTOR_LENGTH:
            raise RfbofError(
                f"The {self.settings.type} codebook gives {width:,} values for an image and the limit is "
                f"{MAX_VECTOR_LENGTH:,}. Lower 'words', 'trees', 'depth' or 'pyramid'."
            )
        return [Block(name=self.settings.type, width=width, kind=self.block_kind, weight=self.settings.weight)]

    def assign(self, picture: Picture) -> Assignment:
        return _assigned(picture, self.settings.descriptors.extractor, self.projection, self.vocabulary)

    def describe(self, picture: Picture) -> Description:
        assignment = self.assign(picture)
        return Description(self.pool(assignment).ravel(), is_blank=not len(assignment.rows))

    def for_new_images(self) -> Self:
        return self.model_copy(update={"vocabulary": self.vocabulary.without_bagging()})

    def share_score(self, picture: Picture, terms: np.ndarray, slopes: np.ndarray) -> Evidence | None:
        """Each slot's terms are divided equally between the keypoints in it."""
        assignment = self.assign(picture)
        cells = self.settings.cells(assignment.bag)
        shape = self.settings.n_cells, self.vocabulary.size
        counts = count_slots(assignment.slots, cells, *shape)
        each = terms.reshape(*shape, -1).sum(axis=2) / np.maximum(counts, 1)
        shares = np.zeros(len(assignment.rows))
        for level in cells:
            for slots in assignment.slots:
                shares += each[level, slots[: len(level)]]
        return Evidence(assignment.bag, shares)

    def class_evidence(self, picture: Picture, label: int) -> Evidence | None:
        """Each vote for the class counts by how far its leaf is above chance.

        Plain votes would light up a background that every class shares, where one class has the slightest majority.
        """
        if not (trees := self.vocabulary.trees):
            return None
        assignment = self.assign(picture)
        node_worth = np.where(trees.vote == label, trees.purity - 1 / trees.n_classes, 0)
        leaf_worth = node_worth[trees.child == 0]
        leaves = assignment.slots[:, : len(assignment.rows)]
        return Evidence(assignment.bag, leaf_worth[leaves].mean(axis=0))


class CodebookSettings(PartSettings):
    """A kind names the vocabulary that it needs. One that learns more than that overrides `learn`."""

    record: ClassVar[type[Part]] = Codebook
    # Whether its pooling or its vocabulary measures distances between descriptors. Trees only compare each column.
    uses_distances: ClassVar[bool] = False

    descriptors: DescriptorSettings = Field(default_factory=DescriptorSettings.of)
    pyramid: Annotated[tuple[Level, ...], Field(min_length=1, max_length=8)] = ((1, 1),)

    def vocabulary_settings(self) -> VocabularySettings:
        raise NotImplementedError

    @property
    def side(self) -> int:
        return self.descriptors.extractor.max_side

    @property
    def uses_labels(self) -> bool:
        return isinstance(self.vocabulary_settings(), TreeSettings)

    @property
    def recipe(self) -> VocabularyRecipe:
        return VocabularyRecipe(self.descriptors, self.uses_distances, self.vocabulary_settings())

    def check_size(self, n_rows: int) -> None:
        if isinstance(forest := self.vocabulary_settings(), TreeSettings):
            check_forest(forest.trees, n_rows, forest.depth, forest.min_leaf)

    def samplings(self) -> list[Sampling]:
        return [self.descriptors.only(Sampling)]

    def learning_key(self) -> Hashable:
        return self.recipe

    def learn(self, training: TrainingSet, **learned: Any) -> Part:
        """`learned` holds the further fields of a kind's own record."""
        projection = learned_projection(training, self.descriptors, self.uses_distances)
        vocabulary = learned_vocabulary(training, self.recipe)
        return self.record(settings=self, projection=projection, vocabulary=vocabulary, **learned)  # type: ignore[call-arg]

    @property
    def n_cells(self) -> int:
        return sum(map(math.prod, self.pyramid))

    def cells(self, bag: Bag) -> np.ndarray:
        """The (levels, n) cell of each descriptor, numbered level by level in reading order."""
        cells = np.zeros((len(self.pyramid), len(bag.descriptors)), np.uint32)
        first = 0
        for level, (rows, columns) in zip(cells, self.pyramid, strict=True):
            if rows * columns > 1:
                x, y = np.nan_to_num(bag.positions().T)
                level += (y * rows).clip(0, rows - 1).astype(np.uint32) * columns
                level += (x * columns).clip(0, columns - 1).astype(np.uint32)
            level += first
            first += rows * columns
        return cells
