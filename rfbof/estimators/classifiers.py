"""Classifiers for the images' vectors, and one estimator for a whole method."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from rfbof.api.recipes import preset_path
from rfbof.core.threads import serial_libraries, use_jobs
from rfbof.data.images import Source
from rfbof.descriptors.bags import as_images
from rfbof.descriptors.layout import Group
from rfbof.descriptors.memo import Memo
from rfbof.estimators.base import RandomState, TakesItems, number_labels, seed_of, settings_of
from rfbof.experiment.plan import load_plan
from rfbof.models.fitting import fit_method
from rfbof.models.forest_classifier import ForestSettings
from rfbof.models.linear import LinearSettings
from rfbof.models.method import resolve_method
from rfbof.models.svm import SVMSettings
from rfbof.models.training_table import TrainingTable


class _Classifier(ClassifierMixin, BaseEstimator):
    classes_: np.ndarray
    random_state: RandomState
    n_jobs: int | None

    def predict_proba(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class _TableClassifier(_Classifier):
    _kind: ClassVar[type[ForestSettings | LinearSettings | SVMSettings]]

    def fit(self, X: Any, y: Any) -> Self:
        settings: Any = settings_of(self, self._kind)
        X, y = validate_data(self, X, y, dtype=np.float32)
        self.classes_, labels = number_labels(y, len(X))
        kind: Literal["histogram", "plain"] = "histogram" if getattr(self, "histograms", False) else "plain"
        table = TrainingTable(
            X,
            labels,
            len(self.classes_),
            [Group(name="features", width=X.shape[1], kind=kind)],
            seed_of(self.random_state),
        )
        with use_jobs(self.n_jobs):
            self.fit_ = settings.fit(table)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float32, reset=False)
        with use_jobs(self.n_jobs), serial_libraries():
            return self.fit_.probabilities(X)


class ForestClassifier(_TableClassifier):
    """RF_img: the `forest` classifier, with hard votes."""

    _kind = ForestSettings

    def __init__(
        self,
        trees: int = 500,
        *,
        depth: int | None = None,
        min_leaf: int = 1,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.trees, self.depth, self.min_leaf, self.random_state, self.n_jobs = (
            trees,
            depth,
            min_leaf,
            random_state,
            n_jobs,
        )


class LinearClassifier(_TableClassifier):
    """The `linear` classifier: ridge, with calibrated probabilities.

    With no `penalty`, it is chosen by leave-one-out. `histograms` takes signed square roots first, as suits the
    k-means, OOB and terminal-node codebooks; turn it off after `VLADCodebook`, whose values are rooted already.
    """

    _kind = LinearSettings

    def __init__(
        self,
        penalty: float | None = None,
        *,
        histograms: bool = True,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty, self.histograms, self.random_state, self.n_jobs = penalty, histograms, random_state, n_jobs


class KernelSVM(_TableClassifier):
    """The `svm` classifier, with the "chi2", "intersection" or "hellinger" kernel.

    With no `C`, it is cross-validated. `histograms` is as in `LinearClassifier`.
    """

    _kind = SVMSettings

    def __init__(
        self,
        kernel: str = "chi2",
        *,
        C: float | None = None,
        histograms: bool = True,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel, self.C, self.histograms, self.random_state, self.n_jobs = (
            kernel,
            C,
            histograms,
            random_state,
            n_jobs,
        )


class ImageClassifier(_Classifier, TakesItems):
    """A whole method, from paths or arrays to classes. Fusion and mirroring, which a Pipeline cannot express, work.

    `method` is a preset of `rfbof train`, or a mapping as under `methods` in a config. After `fit`, `model_.save(path)`
    writes a model file.
    """

    def __init__(
        self, method: str | Mapping[str, Any] = "default", *, random_state: RandomState = 0, n_jobs: int | None = None
    ) -> None:
        self.method, self.random_state, self.n_jobs = method, random_state, n_jobs

    def fit(self, X: Iterable[Source], y: Any) -> Self:
        if isinstance(self.method, str):
            (method,) = load_plan(preset_path("train", self.method)).base.resolved_methods.values()
        else:
            method = resolve_method(self.method)
        images = as_images(X)
        self.classes_, labels = number_labels(y, len(images))
        names = [str(name) for name in self.classes_]
        with use_jobs(self.n_jobs):
            self.model_ = fit_method(
                method, images, [names[i] for i in labels], names, seed_of(self.random_state), Memo()
            )
        return self

    def predict_proba(self, X: Iterable[Source]) -> np.ndarray:
        check_is_fitted(self)
        with use_jobs(self.n_jobs):
            return self.model_.predict_proba(X)
