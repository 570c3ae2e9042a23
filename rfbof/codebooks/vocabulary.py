"""The second stage: k-means words or RF_desc, learned from a sample. Either sends each descriptor to slots."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from rfbof.codebooks.lloyd import fit_words
from rfbof.codebooks.nearest_kernel import MAX_WIDTH, nearest_words, pack_rows, pack_words
from rfbof.codebooks.sampling import pick_rows
from rfbof.core.errors import RfbofError
from rfbof.core.progress import stage
from rfbof.core.schema import Bytes2D, Count, Ints1D, Record, Settings, require
from rfbof.core.seeds import derive_seed
from rfbof.forest.grow import InBag, grow_forest
from rfbof.forest.trees import Leaves, Trees


@dataclass(frozen=True)
class Lesson:
    """What a vocabulary learns from: the projected sample, and each bag's row count, class and bootstrap group."""

    rows: np.ndarray
    counts: np.ndarray
    quota: int
    labels: np.ndarray
    groups: np.ndarray
    n_classes: int
    seed: int


class Bagging(Record):
    """Which trees saw which training descriptors. Only the training images' OOB histograms need it."""

    in_bag: InBag
    by_image: bool
    starts: Ints1D  # Each bag's group, or the first of its sampled rows.
    quota: int
    seed: int

    def oob_votes(self, leaves: Leaves, bag_number: int) -> np.ndarray:
        start = int(self.starts[bag_number])
        if self.by_image:
            return leaves.votes(np.flatnonzero(self.in_bag.between(start, start + 1) == 0))
        rows = pick_rows(leaves.n_rows, self.quota, self.seed, bag_number)
        return leaves.oob_votes(self.in_bag.between(start, start + len(rows)), rows)


class Vocabulary(Record):
    words: Bytes2D | None = None
    trees: Trees | None = None
    bagging: Bagging | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        require((self.words is None) != (self.trees is None) and self.size and self.width, "vocabulary")
        return self

    @property
    def size(self) -> int:
        """The number of slots: words, or leaves in all trees."""
        return len(self.trees.leaf_class) if self.trees else len(np.asarray(self.words))

    @property
    def width(self) -> int:
        return self.trees.n_features if self.trees else np.asarray(self.words).shape[1]

    @cached_property
    def _packed_words(self) -> tuple[np.ndarray, np.ndarray]:
        return pack_words(np.asarray(self.words))

    def assign(self, rows: np.ndarray) -> np.ndarray:
        """The slots of each row, as (1 or trees, at least len(rows)) uint32."""
        if self.trees:
            return self.trees.traverse(rows).padded
        return nearest_words(pack_rows(rows), *self._packed_words)[None]


class WordSettings(Settings):
    words: Count = 600
    iterations: Count = 20

    def learn(self, lesson: Lesson) -> Vocabulary:
        n_rows, width = lesson.rows.shape
        if n_rows < self.words:
            raise RfbofError(
                f"The training images give {n_rows} descriptors, fewer than the {self.words} words. "
                "Lower 'words' (methods.NAME.words, or methods.NAME.parts.PART.words in a fusion)"
                + (" or raise descriptors.sample." if lesson.counts.max() == lesson.quota else ", or add pictures.")
            )
        if width > MAX_WIDTH:
            raise RfbofError(f"The descriptors have {width} values and the limit is {MAX_WIDTH}. Set 'pca'.")
        with stage("k-means"):
            return Vocabulary(words=fit_words(lesson.rows, self.words, self.iterations, lesson.seed))


class TreeSettings(Settings):
    trees: Count = 50
    depth: Count | None = 12
    min_leaf: Count = 10
    bootstrap: Literal["image", "descriptor"] = "image"

    def learn(self, lesson: Lesson) -> Vocabulary:
        if lesson.n_classes < 2:
            raise RfbofError(
                "A forest codebook learns from labels of at least 2 classes, and got 1 class or no labels."
            )
        by_image = self.bootstrap == "image"
        with stage("descriptor forest"):
            trees, in_bag = grow_forest(
                lesson.rows,
                np.repeat(lesson.labels.astype(np.int32), lesson.counts),
                n_classes=lesson.n_classes,
                trees=self.trees,
                depth=self.depth,
                min_leaf=self.min_leaf,
                seed=derive_seed(lesson.seed, "descriptor forest"),
                groups=np.repeat(lesson.groups.astype(np.int32), lesson.counts) if by_image else None,
            )
        # A bag with no descriptors may have a group past the last one drawn. It has no votes to withhold.
        starts = np.where(lesson.counts > 0, lesson.groups if by_image else lesson.counts.cumsum() - lesson.counts, 0)
        bagging = Bagging(
            in_bag=in_bag, by_image=by_image, starts=starts.astype(np.int32), quota=lesson.quota, seed=lesson.seed
        )
        return Vocabulary(trees=trees, bagging=bagging)
