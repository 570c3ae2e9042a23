"""What the estimators share: their arguments become validated settings when they are fitted."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from rfbof.core.errors import RfbofError
from rfbof.data.groups import number_groups

RandomState = int | np.random.RandomState | None


def arguments_of(estimator: BaseEstimator, names: Iterable[str]) -> dict[str, Any]:
    """Those of the estimator's arguments that have one of these names."""
    arguments = estimator.get_params(deep=False)
    return {name: arguments[name] for name in names if name in arguments}


def seed_of(random_state: RandomState) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def number_labels(labels: Any, n_items: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each label's place among them."""
    labels = column_or_1d(labels, warn=True)
    check_classification_targets(labels)
    if len(labels) != n_items:
        raise RfbofError(f"There are {n_items} items and {len(labels)} labels.")
    return np.unique(labels, return_inverse=True)


def groups_of(groups: Any, n_items: int) -> np.ndarray:
    """Each item's group, numbered from 0. With no `groups`, each item is its own."""
    if groups is None:
        return np.arange(n_items)
    names = np.ravel(groups).tolist()
    if len(names) != n_items:
        raise RfbofError(f"There are {n_items} items and {len(names)} values in groups.")
    return number_groups(names)


class TakesItems(BaseEstimator):
    """X is a list of bags or series, not a table."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        if tags.transformer_tags:
            tags.transformer_tags.preserves_dtype = []
        return tags


class TakesPictures(TakesItems):
    """X is a list of pictures, which may be paths."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = True
        tags.input_tags.string = True
        return tags
