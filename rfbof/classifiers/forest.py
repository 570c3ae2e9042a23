"""RF_img: fully grown trees on the pictures' vectors, with hard votes."""

import math
from typing import ClassVar, Literal

import numpy as np

from rfbof.classifiers.calibration import HeldOut, calibrate
from rfbof.classifiers.classifier import Classifier, ClassifierSettings
from rfbof.classifiers.packed import PackedTable, take_rows
from rfbof.classifiers.training_table import TrainingTable
from rfbof.core.progress import track
from rfbof.core.schema import Count
from rfbof.core.seeds import derive_seed, generator
from rfbof.descriptors.layout import block_columns
from rfbof.forest.binning import Binned, bin_columns, bin_table
from rfbof.forest.grow import InBag, check_forest, forest_need, grow_forest, join_forests
from rfbof.forest.trees import Trees

DIAGNOSIS_ROWS = 5000
RANK_BYTES = 2**29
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

    def check_size(self, n_rows: int) -> None:
        check_forest(self.trees, n_rows, self.depth, self.min_leaf)

    def memory_need(self, n_rows: int, width: int, n_classes: int) -> int:
        return min(n_rows * width, RANK_BYTES) + forest_need(self.trees, n_rows, self.depth, self.min_leaf)

    def _grow_on(self, binned: Binned, table: TrainingTable, trees: int, seed: int) -> tuple[Trees, InBag]:
        return grow_forest(
            binned.ranks,
            table.labels,
            n_classes=table.n_classes,
            trees=trees,
            depth=self.depth,
            min_leaf=self.min_leaf,
            seed=seed,
            groups=table.groups,
            stratify=False,
            thresholds=binned.thresholds,
            n_tried=math.isqrt(table.stored.shape[1]),
        )

    def _grow_in_turns(self, table: TrainingTable, packed: PackedTable, seed: int) -> tuple[Trees, InBag]:
        """The columns are dealt into as many hands as keeps their ranks in memory, and each grows some of the trees."""
        n_rows, width = packed.shape
        n_hands = min(math.ceil(n_rows * width / RANK_BYTES), width)
        dealt = generator(seed, "columns").permutation(width)
        hands = [np.sort(dealt[hand::n_hands]) for hand in range(min(n_hands, self.trees))]

        def grow(hand: int) -> tuple[Trees, InBag]:
            binned = bin_columns(lambda some: packed.take(columns=hands[hand][some]), n_rows, len(hands[hand]))
            return self._grow_on(binned, table, len(range(hand, self.trees, len(hands))), derive_seed(seed, hand))

        return join_forests(
            [grow(hand) for hand in track(range(len(hands)), "forest", len(hands), "part")], hands, width
        )

    def fit(self, table: TrainingTable) -> ForestFit:
        seed = derive_seed(table.seed, "image forest")
        if isinstance(table.stored, PackedTable):
            trees, drawn = self._grow_in_turns(table, table.stored, seed)
        else:
            trees, drawn = self._grow_on(bin_table(table.stored), table, self.trees, seed)
        rows = table.sample_rows(DIAGNOSIS_ROWS)
        vectors = take_rows(table.stored, rows)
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
