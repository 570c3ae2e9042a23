"""Classifiers for the pictures' vectors, and one estimator for a whole method."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from rfbof.classifiers.classifier import ClassifierSettings
from rfbof.classifiers.forest import ForestSettings
from rfbof.classifiers.linear import LinearSettings
from rfbof.classifiers.svm import SVMSettings
from rfbof.classifiers.training_table import TrainingTable
from rfbof.core.threads import serial_libraries, use_jobs
from rfbof.data.sources import Source, as_sources
from rfbof.descriptors.layout import Block
from rfbof.descriptors.training_set import LabelledPictures
from rfbof.estimators.base import RandomState, TakesPictures, arguments_of, groups_of, number_labels, seed_of
from rfbof.estimators.columns import layout_of
from rfbof.methods.method import resolve_method
from rfbof.methods.presets import choose
from rfbof.methods.training import train_model


class _Classifier(ClassifierMixin, BaseEstimator):
    classes_: np.ndarray
    random_state: RandomState
    n_jobs: int | None

    def predict_proba(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each item."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class _TableClassifier(_Classifier):
    _kind: ClassVar[type[ClassifierSettings]]

    def _layout(self, known: Sequence[Block] | None, width: int) -> Sequence[Block]:
        histograms = getattr(self, "histograms", None)
        if known and histograms is None:
            return known
        is_plain = histograms is not None and not histograms
        return [Block(name="features", width=width, kind="plain" if is_plain else "histogram")]

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Rows that have the same value in `groups` stay together in every bootstrap, fold and calibration."""
        settings = self._kind.of(**arguments_of(self, self._kind.model_fields))
        known_layout = layout_of(X)
        X, y = validate_data(self, X, y, dtype=np.float32, order="C")
        self.classes_, labels = number_labels(y, len(X))
        layout = self._layout(known_layout, X.shape[1])
        seed = seed_of(self.random_state)
        table = TrainingTable(X, labels, groups_of(groups, len(X)), len(self.classes_), layout, seed)
        with use_jobs(self.n_jobs):
            self.fit_ = settings.fit(table)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """A (rows, classes) array, with columns in the order of `classes_`."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float32, reset=False)
        with use_jobs(self.n_jobs), serial_libraries():
            return self.fit_.probabilities(X)


class ForestClassifier(_TableClassifier):
    """RF_img, the `forest` classifier: a random forest with hard votes and calibrated probabilities.

    Parameters
    ----------
    trees : int, default=500
        The number of trees.
    depth : int, optional
        Their greatest depth. By default there is no limit.
    min_leaf : int, default=1
        The fewest distinct rows in a leaf.
    balanced : bool, default=True
        Make a rare class count as much as a common one.
    random_state : int, RandomState or None, default=0
        Decides everything random.
    n_jobs : int, optional
        Threads to use. The default is every core, and -2 is all but one. No result depends on it.

    Attributes
    ----------
    classes_ : ndarray
        The classes, in the order of the probabilities.
    fit_ : ForestFit
        The `trees`, with their `oob_error` and mean `margin`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from rfbof import ForestClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> ForestClassifier(trees=100).fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.8
    True
    """

    _kind = ForestSettings

    def __init__(
        self,
        trees: int = 500,
        *,
        depth: int | None = None,
        min_leaf: int = 1,
        balanced: bool = True,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.trees = trees
        self.depth = depth
        self.min_leaf = min_leaf
        self.balanced = balanced
        self.random_state = random_state
        self.n_jobs = n_jobs


class LinearClassifier(_TableClassifier):
    """The `linear` classifier: ridge regression on the classes, with calibrated probabilities.

    Parameters
    ----------
    penalty : float, optional
        In units of the columns' total variance. By default it is chosen by leave-one-out.
    hinge : bool, default=False
        Past 6,400 rows, let a score that is beyond its target cost nothing, as the presets of `train` do.
    histograms : bool, optional
        Whether to take the signed square root of every column first. By default a table from one of rfbof's
        transformers is treated as a config would treat it, and any other table is taken for histograms.
    balanced : bool, default=True
        Make a rare class count as much as a common one.
    random_state : int, RandomState or None, default=0
        Decides everything random.
    n_jobs : int, optional
        Threads to use. The default is every core, and -2 is all but one. No result depends on it.

    Attributes
    ----------
    classes_ : ndarray
        The classes, in the order of the probabilities.
    fit_ : LinearFit
        The `coefficients`, and the `penalty` that was used.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from rfbof import LinearClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> LinearClassifier().fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.8
    True
    """

    _kind = LinearSettings

    def __init__(
        self,
        penalty: float | None = None,
        *,
        hinge: bool = False,
        histograms: bool | None = None,
        balanced: bool = True,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.hinge = hinge
        self.histograms = histograms
        self.balanced = balanced
        self.random_state = random_state
        self.n_jobs = n_jobs


class KernelSVM(_TableClassifier):
    """The `svm` classifier: one-against-the-rest SVMs on a histogram kernel, with calibrated probabilities.

    Parameters
    ----------
    kernel : {"chi2", "intersection", "hellinger"}, default="chi2"
        The sum over the columns of 2xy/(x + y), min(x, y) or √(xy).
    C : float, optional
        The cost of an error. By default it is chosen by cross-validation.
    histograms : bool, optional
        As for `LinearClassifier`.
    balanced : bool, default=True
        Make a rare class count as much as a common one.
    random_state : int, RandomState or None, default=0
        Decides everything random.
    n_jobs : int, optional
        Threads to use. The default is every core, and -2 is all but one. No result depends on it.

    Attributes
    ----------
    classes_ : ndarray
        The classes, in the order of the probabilities.
    fit_ : SVMFit
        The `support` vectors, and the `C` that was used.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from rfbof import KernelSVM
    >>> X, y = load_digits(return_X_y=True)
    >>> KernelSVM(C=1).fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.8
    True
    """

    _kind = SVMSettings

    def __init__(
        self,
        kernel: str = "chi2",
        *,
        C: float | None = None,
        histograms: bool | None = None,
        balanced: bool = True,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.histograms = histograms
        self.balanced = balanced
        self.random_state = random_state
        self.n_jobs = n_jobs


class ImageClassifier(_Classifier, TakesPictures):
    """A whole method, from pictures to classes, with any fusion and mirroring.

    Parameters
    ----------
    method : str or mapping, default="default"
        A preset of `rfbof train`, or a method as it is written under `methods` in a config.
    random_state : int, RandomState or None, default=0
        Decides everything random.
    n_jobs : int, optional
        Threads to use. The default is every core, and -2 is all but one. No result depends on it.

    Attributes
    ----------
    classes_ : ndarray
        The classes, in the order of the probabilities.
    model_ : Model
        The fitted model. `model_.save(path)` writes its file.

    Examples
    --------
    >>> from rfbof import ImageClassifier
    >>> from rfbof.data.sample import draw_sample
    >>> labels = ["grid", "rings"] * 10
    >>> pictures = [draw_sample(label, number) for number, label in enumerate(labels)]
    >>> ImageClassifier("fast").fit(pictures, labels).predict([draw_sample("rings", 99)]).tolist()
    ['rings']
    """

    def __init__(
        self, method: str | Mapping[str, Any] = "default", *, random_state: RandomState = 0, n_jobs: int | None = None
    ) -> None:
        self.method = method
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Iterable[Source], y: Any, groups: Any = None) -> Self:
        """Pictures that have the same value in `groups` stay together in every bootstrap, fold and calibration."""
        images = as_sources(X)
        if isinstance(self.method, str):
            method = choose("train", self.method, n_pictures=len(images)).method
        else:
            method = resolve_method(self.method)
        self.classes_, labels = number_labels(y, len(images))
        names = [str(name) for name in self.classes_]
        seed = seed_of(self.random_state)
        pictures = LabelledPictures(images, labels, groups_of(groups, len(images)), len(names), seed)
        with use_jobs(self.n_jobs):
            self.model_ = train_model(method, pictures, names, "nothing").model
        return self

    def predict_proba(self, X: Iterable[Source]) -> np.ndarray:
        """An (images, classes) array, with columns in the order of `classes_`."""
        check_is_fitted(self)
        with use_jobs(self.n_jobs):
            return self.model_.predict_proba(X)
