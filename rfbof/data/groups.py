"""Groups: pictures that must stay together, such as one and its mirror image, or all of one patient's."""

from collections.abc import Hashable, Iterable

import numpy as np

from rfbof.core.simd import kernel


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


@kernel
def _deal(labels: np.ndarray, ends: np.ndarray, has_one_group: np.ndarray, n_folds: int) -> np.ndarray:
    """The rows come group by group, in the order in which the groups are dealt."""
    counts, sizes = np.zeros((len(has_one_group), n_folds), np.int64), np.zeros(n_folds, np.int64)
    folds = np.full(len(labels), -1)
    for group, end in enumerate(ends):
        start = ends[group - 1] if group else 0
        classes = labels[start:end]
        if has_one_group[classes].any():
            continue
        best, least = 0, (2**62, 0)
        for fold in range(n_folds):
            classmates = 0
            for label in classes:
                classmates += counts[label, fold]
            if (classmates, sizes[fold]) < least:
                best, least = fold, (classmates, sizes[fold])
        folds[start:end] = best
        sizes[best] += len(classes)
        for label in classes:
            counts[label, best] += 1
    return folds


def deal_folds(labels: np.ndarray, groups: np.ndarray, n_folds: int) -> np.ndarray:
    """Each row's fold. Rows are dealt in the order given, so shuffle them first.

    A group goes whole to the fold that has least of its classes, and then to the smallest. Large groups go first, and
    small ones even the folds out. A class's only group gets -1: it is never held out.
    """
    groups = number_groups(groups.tolist())
    sizes = np.bincount(groups)
    order = np.lexsort((groups, -sizes[groups]))
    ends = np.sort(sizes)[::-1].cumsum()
    folds = np.empty(len(labels), int)
    folds[order] = _deal(labels[order].astype(np.intp), ends, groups_by_class(labels, groups) == 1, n_folds)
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
