"""What the estimators share: their arguments become validated settings when they are fitted."""

from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from rfbof.core.errors import RfbofError
from rfbof.core.schema import Settings

Kind = TypeVar("Kind", bound=Settings)
RandomState = int | np.random.RandomState | None


def settings_of(estimator: BaseEstimator, kind: type[Kind], **extra: Any) -> Kind:
    arguments = {name: value for name, value in estimator.get_params(deep=False).items() if name in kind.model_fields}
    return kind.of(**arguments | extra)


def seed_of(random_state: RandomState) -> int:
    return int(random_state if isinstance(random_state, Integral) else check_random_state(random_state).randint(2**31))


def number_labels(labels: Any, n_items: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each label's place among them."""
    labels = column_or_1d(labels, warn=True)
    check_classification_targets(labels)
    if len(labels) != n_items:
        raise RfbofError(f"There are {n_items} items and {len(labels)} labels.")
    return np.unique(labels, return_inverse=True)


class TakesItems(BaseEstimator):
    """X is a list of pictures, bags or series, not a table."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags


class Describer(TransformerMixin, TakesItems):
    """A transformer that learns nothing."""

    def fit(self, X: Any, y: Any = None) -> "Describer":
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
