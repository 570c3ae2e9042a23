"""Vocabularies: k-means words or RF_desc, learned from a sample. Either sends each descriptor to slots."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from rfbof.codebooks.lloyd import fit_words
from rfbof.codebooks.nearest import WordSearch
from rfbof.codebooks.nearest_kernel import MAX_WIDTH
from rfbof.core.errors import RfbofError
from rfbof.core.progress import timed
from rfbof.core.schema import Bytes2D, Count, Ints1D, KeyRecord, Record, Settings, require
from rfbof.core.seeds import derive_seed
from rfbof.descriptors.sampling import pick_rows
from rfbof.descriptors.training_set import TrainingSet
from rfbof.forest.grow import InBag, grow_forest
from rfbof.forest.trees import Leaves, Trees


@dataclass(frozen=True)
class ProjectedSample:
    """What a vocabulary learns from: uint8 rows, how many came from each bag, and the most that could."""

    rows: np.ndarray
    counts: np.ndarray
    quota: int


class Bagging(Record):
    """Which trees saw which training descriptors. Only the training images' OOB histograms need it."""

    in_bag: InBag
    by_image: bool
    starts: Ints1D  # Each bag's group, or the first of its sampled rows, which is -1 if it has none.
    quota: int
    seed: int

    def oob_votes(self, leaves: Leaves, bag_number: int) -> np.ndarray:
        start = int(self.starts[bag_number])
        if self.by_image:
            return leaves.votes(np.flatnonzero(self.in_bag.between(start, start + 1) == 0))
        if start < 0:
            return leaves.votes()
        rows = pick_rows(leaves.n_rows, self.quota, self.seed, bag_number)
        return leaves.oob_votes(self.in_bag.between(start, start + len(rows)), rows)


class Vocabulary(KeyRecord):
    words: Bytes2D | None = None
    trees: Trees | None = None
    bagging: Bagging | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        require((self.words is None) != (self.trees is None), "vocabulary")
        require(self.size and self.width, "vocabulary")
        return self

    @property
    def size(self) -> int:
        """The number of slots: words, or leaves in all trees."""
        return len(self.trees.leaf_class) if self.trees else len(np.asarray(self.words))

    @property
    def width(self) -> int:
        return self.trees.n_features if self.trees else np.asarray(self.words).shape[1]

    @cached_property
    def _search(self) -> WordSearch:
        return WordSearch(np.asarray(self.words))

    def assign(self, rows: np.ndarray) -> np.ndarray:
        """The slots of each row, as (1 or trees, at least len(rows)) uint32."""
        if self.trees:
            return self.trees.traverse(rows).padded
        return self._search.nearest(rows)[None]

    def without_bagging(self) -> "Vocabulary":
        return Vocabulary(trees=self.trees) if self.bagging else self


class VocabularySettings(Settings):
    def learn_vocabulary(self, sample: ProjectedSample, training: TrainingSet) -> Vocabulary:
        raise NotImplementedError


class WordSettings(VocabularySettings):
    words: Count = 600
    iterations: Count = 20

    def learn_vocabulary(self, sample: ProjectedSample, training: TrainingSet) -> Vocabulary:
        n_rows, width = sample.rows.shape
        if n_rows < self.words:
            remedy = " or raise descriptors.sample" if sample.counts.max() == sample.quota else ", or add pictures"
            raise RfbofError(
                f"The training images give {n_rows} descriptors, fewer than the {self.words} words. "
                f"Lower 'words' (methods.NAME.words, or methods.NAME.parts.PART.words in a fusion){remedy}."
            )
        if width > MAX_WIDTH:
            raise RfbofError(f"The descriptors have {width} values and the limit is {MAX_WIDTH}. Set 'pca'.")
        with timed("k-means"):
            return Vocabulary(words=fit_words(sample.rows, self.words, self.iterations, training.seed))


class TreeSettings(VocabularySettings):
    trees: Count = 50
    depth: Count | None = 12
    min_leaf: Count = 10
    bootstrap: Literal["image", "descriptor"] = "image"

    def learn_vocabulary(self, sample: ProjectedSample, training: TrainingSet) -> Vocabulary:
        if training.n_classes < 2:
            raise RfbofError(
                "A forest codebook learns from labels of at least 2 classes, and got 1 class or no labels."
            )

        def for_each_row(by_bag: np.ndarray) -> np.ndarray:
            return np.repeat(by_bag.astype(np.int32), sample.counts)

        by_image = self.bootstrap == "image"
        with timed("descriptor forest"):
            trees, in_bag = grow_forest(
                sample.rows,
                for_each_row(training.labels),
                n_classes=training.n_classes,
                trees=self.trees,
                depth=self.depth,
                min_leaf=self.min_leaf,
                seed=derive_seed(training.seed, "descriptor forest"),
                groups=for_each_row(training.groups) if by_image else None,
            )
        has_rows = sample.counts > 0
        if by_image:
            # No tree saw a group that gave no rows, so any other group's judges will do for it.
            drawable = training.groups[has_rows]
            starts = np.where(np.isin(training.groups, drawable), training.groups, drawable[0]).astype(np.int32)
        else:
            starts = np.where(has_rows, sample.counts.cumsum() - sample.counts, -1).astype(np.int32)
        bagging = Bagging(in_bag=in_bag, by_image=by_image, starts=starts, quota=sample.quota, seed=training.seed)
        return Vocabulary(trees=trees, bagging=bagging)
