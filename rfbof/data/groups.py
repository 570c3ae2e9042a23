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
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    own_sizes = sizes[groups[order]]
    return [order[own_sizes == size].reshape(-1, size) for size in np.unique(sizes[sizes > 0])]


def class_group_sizes(labels: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each class and group that have pictures in common: the class, and how many."""
    n_groups = int(groups.max()) + 1
    pairs, counts = np.unique(labels.astype(np.int64) * n_groups + groups, return_counts=True)
    return pairs // n_groups, counts


def groups_by_class(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """How many groups each class has pictures in."""
    return np.bincount(class_group_sizes(labels, groups)[0])


def join_linked(groups: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Merge the groups of each pair of rows, and number them again."""
    from scipy.sparse import coo_array  # Slow to import, and not needed to predict.
    from scipy.sparse.csgraph import connected_components

    count = groups.max() + 1
    links = coo_array((np.ones(len(pairs), bool), tuple(groups[pairs].T)), shape=(count, count))
    return number_groups(connected_components(links, directed=False)[1][groups].tolist())


def place_in_class(labels: np.ndarray) -> np.ndarray:
    """How many earlier rows have each row's label. Sorting by it makes the classes take turns."""
    order = np.argsort(labels, kind="stable")
    places = np.empty(len(labels), np.intp)
    places[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return places
