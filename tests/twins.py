"""Slow, obvious versions of the kernels."""

import numpy as np


def final_nodes(trees, rows):
    found = np.empty((len(rows), len(trees)), int)
    for i, row in enumerate(rows):
        for tree, start in enumerate(trees.starts[:-1]):
            node = start
            while trees.child[node]:
                node = start + trees.child[node] + int(row[trees.feature[node]] > trees.threshold[node])
            found[i, tree] = node
    return found


def leaves_of(trees, rows):
    return np.searchsorted(np.flatnonzero(trees.child == 0), final_nodes(trees, rows))


def tree_votes(trees, rows, may_vote=None):
    votes = np.zeros((len(rows), trees.n_classes), int)
    for (row, tree), node in np.ndenumerate(final_nodes(trees, rows)):
        if may_vote is None or may_vote[row, tree]:
            votes[row, trees.vote[node]] += 1
    return votes


def oob_histogram(votes, bins):
    voted = votes[votes.sum(axis=1) > 0]
    histogram = np.zeros((votes.shape[1] - 1, bins))
    for row in voted:
        for label, count in enumerate(row[:-1]):
            histogram[label, min(count * bins // row.sum(), bins - 1)] += 1 / len(voted)
    return histogram.ravel()


def nearest(rows, words):
    return ((rows[:, None].astype(int) - words) ** 2).sum(axis=2).argmin(axis=1)


def gabor_kernel(gabor, reach=3):
    frequency, angle, sigma_x, sigma_y = gabor
    radius = int(np.ceil(reach * max(sigma_x, sigma_y)))
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    envelope = np.exp(-((along / sigma_x) ** 2 + (across / sigma_y) ** 2) / 2) / (2 * np.pi * sigma_x * sigma_y)
    return (envelope * np.exp(2j * np.pi * frequency * along)).astype(np.complex64)
