"""Dealing groups into folds, so that each fold gets a like share of every class."""

import numpy as np

from rfbof.core.simd import kernel
from rfbof.data.groups import groups_by_class, number_groups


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
