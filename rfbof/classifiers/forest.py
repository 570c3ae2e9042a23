"""RF_img: fully grown trees on the pictures' vectors, with hard votes."""

from typing import ClassVar, Literal

import numpy as np

from rfbof.classifiers.calibration import HeldOut, calibrate
from rfbof.classifiers.classifier import Classifier, ClassifierSettings
from rfbof.classifiers.training_table import TrainingTable
from rfbof.core.schema import Count
from rfbof.core.seeds import derive_seed, generator
from rfbof.descriptors.layout import block_columns
from rfbof.forest.binning import bin_table
from rfbof.forest.grow import grow_forest
from rfbof.forest.trees import Trees

DIAGNOSIS_ROWS = 5000
VOTE_POWER = 0.4  # A vote tells more for a class that has few. A softmax of the plain shares misses that.


class ForestFit(Classifier):
    """With the forest's view of itself, from out-of-bag votes on the training vectors.

    `margin` is the mean of the true class's vote share less the largest other. `importance` is the margin lost when
    one block of columns is shuffled between pictures.
    """

    type: Literal["forest"] = "forest"
    trees: Trees
    oob_error: float
    margin: float
    importance: dict[str, float]

    @property
    def shape(self) -> tuple[int, int]:
        return self.trees.n_features, self.trees.n_classes

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        """From the share of the trees that vote for each class."""
        shares = self.trees.traverse(vectors).votes() / len(self.trees)
        return shares**VOTE_POWER if self.calibration else shares

    def proximity_trees(self) -> Trees:
        return self.trees

    def diagnostics(self) -> dict[str, float]:
        importances = {f"importance:{name}": value for name, value in self.importance.items()}
        return {"oob_error": self.oob_error, "margin": self.margin, **importances}


def _error_and_margin(votes: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Over the rows that some tree voted on."""
    voters = votes.sum(axis=1)
    n_judged = max(np.count_nonzero(voters), 1)
    is_wrong = (votes.argmax(axis=1) != labels) & (voters > 0)
    is_true = labels[:, None] == np.arange(votes.shape[1])
    best_rival = np.where(is_true, 0, votes).max(axis=1)
    margins = (votes[is_true] - best_rival) / np.maximum(voters, 1)
    return float(is_wrong.sum() / n_judged), float(margins.sum() / n_judged)


class ForestSettings(ClassifierSettings):
    record: ClassVar[type[Classifier]] = ForestFit
    has_proximity: ClassVar[bool] = True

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
            groups=table.groups,
            stratify=False,
            thresholds=binned.thresholds,
        )
        rows = table.sample_rows(DIAGNOSIS_ROWS)
        vectors = table.vectors[rows]
        labels = table.labels[rows]
        in_bag = drawn.between(0, table.groups.max() + 1)[:, table.groups[rows]]
        votes = trees.traverse(vectors).oob_votes(in_bag)
        error, margin = _error_and_margin(votes, labels)
        shares = votes / np.maximum(votes.sum(axis=1, keepdims=True), 1)
        calibration = calibrate(HeldOut(shares**VOTE_POWER, labels, table.groups[rows]), self.class_sizes(table))

        importance = {}
        if len(table.layout) > 1:
            for block, columns in zip(table.layout, block_columns(table.layout), strict=True):
                shuffled = vectors.copy()
                shuffled[:, columns] = generator(table.seed, "importance").permutation(vectors[:, columns])
                _, shuffled_margin = _error_and_margin(trees.traverse(shuffled).oob_votes(in_bag), labels)
                importance[block.name] = margin - shuffled_margin
        return ForestFit(calibration=calibration, trees=trees, oob_error=error, margin=margin, importance=importance)
