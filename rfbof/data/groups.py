"""Groups: pictures that must stay together, such as one and its mirror image, or all of one patient's."""

from collections.abc import Hashable, Iterable

import numpy as np


def number_groups(names: Iterable[Hashable]) -> np.ndarray:
    """Number the groups from 0, in the order in which they first appear."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.intp)


def members_of(groups: np.ndarray) -> list[np.ndarray]:
    """The rows of each group that is present."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def members_by_size(groups: np.ndarray) -> list[np.ndarray]:
    """A (groups, size) array of rows for each size of group, so that equal groups can be handled as one array."""
    by_size: dict[int, list[np.ndarray]] = {}
    for members in members_of(groups):
        by_size.setdefault(len(members), []).append(members)
    return [np.array(equal) for equal in by_size.values()]


def groups_by_class(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """How many groups each class has pictures in."""
    return np.bincount(np.unique(np.stack([labels, groups]), axis=1)[0])


def join_linked(groups: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Merge the groups of each pair of rows, and number them again."""
    from scipy.sparse import coo_array  # Slow to import, and not needed to predict.
    from scipy.sparse.csgraph import connected_components

    count = groups.max() + 1
    links = coo_array((np.ones(len(pairs), bool), tuple(groups[pairs].T)), shape=(count, count))
    return number_groups(connected_components(links, directed=False)[1][groups].tolist())


def deal_folds(labels: np.ndarray, groups: np.ndarray, n_folds: int) -> np.ndarray:
    """Each row's fold. Rows are dealt in the order given, so shuffle them first.

    A group goes whole to the fold that has least of its classes, and then to the smallest. Large groups go first, and
    small ones even the folds out. A class's only group gets -1: it is never held out.
    """
    groups = number_groups(groups.tolist())
    has_one_group = groups_by_class(labels, groups) == 1
    counts = np.zeros((len(has_one_group), n_folds), int)
    sizes = np.zeros(n_folds, int)
    folds = np.full(len(labels), -1)
    for members in sorted(members_of(groups), key=len, reverse=True):
        classes = labels[members]
        if has_one_group[classes].any():
            continue
        fold = np.lexsort((sizes, counts[classes].sum(axis=0)))[0]
        folds[members] = fold
        sizes[fold] += len(members)
        np.add.at(counts[:, fold], classes, 1)
    return folds


def random_folds(labels: np.ndarray, groups: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """`deal_folds`, class by class and in a random order within each."""
    order = np.lexsort((rng.permutation(len(labels)), labels))
    folds = np.empty(len(order), int)
    folds[order] = deal_folds(labels[order], groups[order], n_folds)
    return folds


def place_in_class(labels: np.ndarray) -> np.ndarray:
    """How many earlier rows have each row's label. Sorting by it makes the classes take turns."""
    order = np.argsort(labels, kind="stable")
    places = np.empty(len(labels), np.intp)
    places[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return places
