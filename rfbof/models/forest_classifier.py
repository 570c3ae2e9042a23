"""RF_img: fully grown trees on the images' vectors, with hard votes."""

from typing import Literal

import numpy as np

from rfbof.core.schema import Count, Record, Settings
from rfbof.core.seeds import derive_seed, generator
from rfbof.forest.binning import bin_table
from rfbof.forest.grow import grow_forest
from rfbof.forest.trees import Trees
from rfbof.models.space import group_slices
from rfbof.models.training_table import TrainingTable

DIAGNOSIS_ROWS = 5000


class ForestFit(Record):
    """With the forest's view of itself, from out-of-bag votes on the training vectors.

    `margin` is the mean of the true class's vote share less the largest other. `importance` is the margin lost when
    one feature group is shuffled between images.
    """

    type: Literal["forest"] = "forest"
    trees: Trees
    oob_error: float
    margin: float
    importance: dict[str, float]

    @property
    def shape(self) -> tuple[int, int]:
        return self.trees.n_features, self.trees.n_classes

    def probabilities(self, vectors: np.ndarray) -> np.ndarray:
        return self.trees.traverse(vectors).votes() / len(self.trees)


def _error_and_margin(trees: Trees, in_bag: np.ndarray, vectors: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    votes = trees.traverse(vectors).oob_votes(in_bag)
    voters, is_true = votes.sum(axis=1), labels[:, None] == np.arange(trees.n_classes)
    margins = (votes[is_true] - np.where(is_true, 0, votes).max(axis=1)) / np.maximum(voters, 1)
    counted = max(np.count_nonzero(voters), 1)
    return float((votes.argmax(axis=1) != labels)[voters > 0].sum() / counted), float(margins.sum() / counted)


class ForestSettings(Settings):
    type: Literal["forest"] = "forest"
    trees: Count = 500
    depth: Count | None = None
    min_leaf: Count = 1

    def fit(self, table: TrainingTable) -> ForestFit:
        binned = bin_table(table.vectors)
        trees, drawn = grow_forest(
            binned.ranks,
            table.labels,
            n_classes=table.n_classes,
            trees=self.trees,
            depth=self.depth,
            min_leaf=self.min_leaf,
            seed=derive_seed(table.seed, "image forest"),
            groups=np.tile(np.arange(table.n_images), table.copies),
            stratify=False,
            thresholds=binned.thresholds,
        )
        rows = slice(0, table.n_images, -(-table.n_images // DIAGNOSIS_ROWS))
        in_bag = drawn.between(0, table.n_images)[:, rows]
        vectors, labels = table.vectors[rows], table.labels[rows]
        error, margin = _error_and_margin(trees, in_bag, vectors, labels)
        importance = {}
        for group, columns in zip(table.groups, group_slices(table.groups), strict=True):
            if len(table.groups) > 1:
                shuffled = vectors.copy()
                shuffled[:, columns] = generator(table.seed, "importance").permutation(vectors[:, columns])
                importance[group.name] = margin - _error_and_margin(trees, in_bag, shuffled, labels)[1]
        return ForestFit(trees=trees, oob_error=error, margin=margin, importance=importance)
