"""The descriptor forest as a classifier in its own right."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from rfbof.core.schema import Count, Settings
from rfbof.core.threads import parallel_map, slices, use_jobs
from rfbof.estimators.base import RandomState, arguments_of, number_labels, seed_of
from rfbof.forest.binning import bin_table
from rfbof.forest.grow import grow_forest

ROWS_PER_TASK = 8192


class _Limits(Settings):
    n_estimators: Count
    max_depth: Count | None
    min_samples_leaf: Count


class DescriptorForest(ClassifierMixin, BaseEstimator):
    """A random forest with hard votes, Gini splits among √d features, and a bootstrap of rows or of groups.

    It is built for uint8 rows. Other numbers are ranked into 256 bins for each column first.

    Parameters
    ----------
    n_estimators : int, default=50
        The number of trees.
    max_depth : int or None, default=12
        Their greatest depth. None sets no limit.
    min_samples_leaf : int, default=10
        The fewest distinct rows in a leaf.
    oob_score : bool, default=False
        Also judge each training row by the trees that left it out.
    random_state : int, RandomState or None, default=0
        Decides everything random.
    n_jobs : int, optional
        Threads to use. The default is every core, and -2 is all but one. No result depends on it.

    Attributes
    ----------
    classes_ : ndarray
        The classes, in the order of the probabilities.
    trees_ : Trees
        The trees, as flat arrays.
    oob_decision_function_ : ndarray of shape (rows, classes)
        With `oob_score`: each training row's vote shares among the trees that left it out, or NaN if none did.
    oob_score_ : float
        With `oob_score`: the accuracy of those votes.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from rfbof import DescriptorForest
    >>> X, y = load_digits(return_X_y=True)
    >>> DescriptorForest(min_samples_leaf=1).fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.8
    True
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
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.oob_score = oob_score
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """With `groups`, such as each row's image, the bootstrap draws whole groups within each class."""
        limits = _Limits.of(**arguments_of(self, _Limits.model_fields))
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
                is_judged = votes.any(axis=1)
                self.oob_score_ = (votes.argmax(axis=1) == labels)[is_judged].sum() / is_judged.sum()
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
        out = self.trees_.room_for(len(rows))

        def fill(some: slice) -> None:
            self.trees_.write_leaves(rows[some], out, some.start, by_tree=True)

        with use_jobs(self.n_jobs):
            parallel_map(fill, slices(len(rows), ROWS_PER_TASK))
        return out.view(np.int32)[:, : len(rows)].T

    def predict_proba(self, X: Any) -> np.ndarray:
        """The share of trees that vote for each class."""
        rows = self._rows(X)
        with use_jobs(self.n_jobs):
            votes = parallel_map(
                lambda some: self.trees_.traverse(rows[some]).votes(), slices(len(rows), ROWS_PER_TASK)
            )
            return np.concatenate(votes) / len(self.trees_)

    def predict(self, X: Any) -> np.ndarray:
        """The class that most trees vote for."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
