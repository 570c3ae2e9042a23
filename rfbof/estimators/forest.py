"""The descriptor forest as a classifier in its own right."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from rfbof.core.schema import Count, Settings
from rfbof.core.threads import blocks, parallel_map, use_jobs
from rfbof.estimators.base import RandomState, number_labels, seed_of, settings_of
from rfbof.forest.binning import bin_table
from rfbof.forest.grow import grow_forest

BLOCK_ROWS = 8192


class _Limits(Settings):
    n_estimators: Count
    max_depth: Count | None
    min_samples_leaf: Count


class DescriptorForest(ClassifierMixin, BaseEstimator):
    """A random forest with hard votes, Gini splits among √d features, and a bootstrap of rows or of groups.

    It is built for uint8 rows. Other numbers are ranked into 256 bins for each column first.

    After `fit`, `trees_` holds the flat trees. With `oob_score`, `oob_decision_function_` holds each training row's
    vote shares among the trees that left it out (NaN if none did), and `oob_score_` their accuracy.
    """

    def __init__(
        self,
        n_estimators: int = 50,
        *,
        max_depth: int | None = 12,
        min_samples_leaf: int = 10,
        oob_score: bool = False,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators, self.max_depth, self.min_samples_leaf = n_estimators, max_depth, min_samples_leaf
        self.oob_score, self.random_state, self.n_jobs = oob_score, random_state, n_jobs

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """With `groups`, such as each row's image, the bootstrap draws whole groups within each class."""
        limits = settings_of(self, _Limits)
        X, y = validate_data(self, X, y, dtype=(np.float32, np.uint8))
        self.classes_, labels = number_labels(y, len(X))
        self.dtype_ = X.dtype
        self.groups_ = None if groups is None else np.unique(np.ravel(groups), return_inverse=True)[1].reshape(len(X))
        with use_jobs(self.n_jobs):
            binned = None if X.dtype == np.uint8 else bin_table(X)
            self.trees_, self._drawn = grow_forest(
                binned.ranks if binned else X,
                labels,
                n_classes=len(self.classes_),
                trees=limits.n_estimators,
                depth=limits.max_depth,
                min_leaf=limits.min_samples_leaf,
                seed=seed_of(self.random_state),
                groups=self.groups_,
                thresholds=binned.thresholds if binned else None,
            )
        self._n_rows = len(X)
        if self.oob_score:
            votes = self.trees_.traverse(X).oob_votes(self.in_bag_.view(np.uint8))
            with np.errstate(invalid="ignore"):
                self.oob_decision_function_ = votes / votes.sum(axis=1, keepdims=True)
                self.oob_score_ = (votes.argmax(axis=1) == labels)[votes.any(axis=1)].sum() / votes.any(axis=1).sum()
        return self

    @property
    def in_bag_(self) -> np.ndarray:
        """A boolean (trees, training rows) array: was the row in that tree's bootstrap sample?"""
        drawn = self._drawn.between(0, self._n_rows).view(bool)
        return drawn if self.groups_ is None else drawn[:, self.groups_]

    def _rows(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=(np.float32, self.dtype_))

    def apply(self, X: Any) -> np.ndarray:
        """The (rows, trees) leaf of each row. A tree's leaves are numbered from 0."""
        rows = self._rows(X)
        out, first = np.empty((len(self.trees_), len(rows)), np.int32), self.trees_.first_leaves[:, None]

        def fill(block: slice) -> None:
            np.subtract(self.trees_.traverse(rows[block]).ids, first, out=out.view(np.uint32)[:, block])

        with use_jobs(self.n_jobs):
            list(parallel_map(fill, blocks(len(rows), BLOCK_ROWS)))
        return out.T

    def predict_proba(self, X: Any) -> np.ndarray:
        """The share of trees that vote for each class."""
        rows = self._rows(X)
        with use_jobs(self.n_jobs):
            votes = parallel_map(lambda block: self.trees_.traverse(rows[block]).votes(), blocks(len(rows), BLOCK_ROWS))
            return np.concatenate(list(votes)) / len(self.trees_)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
