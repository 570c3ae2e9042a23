"""Ridge regression, solved exactly by whichever route is short for the table's shape.

Each also scores rows that it held out. Penalties are in units of the rows' total variance. Targets are centred.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from rfbof.classifiers.centred import CentredRows
from rfbof.core.threads import slices
from rfbof.data.groups import members_by_size

ROWS_AT_ONCE = 768


class Trial(NamedTuple):
    """One penalty's held-out scores. Its coefficients are worked out only if it wins."""

    scores: np.ndarray
    coefficients: Callable[[], np.ndarray]


def inverse_root(square: np.ndarray, penalty: float, lift: float = 0) -> np.ndarray:
    """The triangular R for which RᵀR is the inverse of `square + lift + penalty I`."""
    from scipy.linalg import cholesky, lapack

    system = square + square.dtype.type(lift)
    system.flat[:: len(system) + 1] += penalty
    factor = cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
    return lapack.get_lapack_funcs("trtri", [factor])(factor, lower=True, overwrite_c=True)[0]


def _left_out(
    targets: np.ndarray, residuals: np.ndarray, groups: np.ndarray, blocks: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Each row's scores from a fit without its group.

    `blocks` gives some groups' own blocks of the matrix that turns targets into `residuals`.
    """
    scores = targets.astype(np.float64)
    for members in members_by_size(groups):
        if members.shape[1] == len(targets):  # With nothing else to learn from, no class is preferred.
            return np.zeros_like(scores)
        for some in slices(len(members), max(1, ROWS_AT_ONCE // members.shape[1])):
            rows = members[some]
            scores[rows] -= np.linalg.solve(blocks(rows), residuals[rows])
    return scores


def _inner_products(vectors: np.ndarray) -> np.ndarray:
    return (vectors @ vectors.transpose(0, 2, 1)).astype(np.float64)


class ByRows:
    """On X Xᵀ, so that the number of columns costs only one product. Every group is left out in turn."""

    def __init__(self, rows: CentredRows, targets: np.ndarray, groups: np.ndarray) -> None:
        self.rows = rows
        self.targets = targets
        self.groups = groups
        self.gram = rows.gram()
        self.squared_lengths = self.gram.diagonal().astype(np.float64)
        self.gram /= rows.space.total_variance

    def trial(self, penalty: float) -> Trial:
        n_rows = len(self.gram)
        # Centring leaves the constant vector with eigenvalue 0. Lifting it to 1 keeps float32 well conditioned.
        root = inverse_root(self.gram, penalty, lift=1 / n_rows)
        duals = root.T @ (root @ self.targets)
        lifted = 1 / (n_rows * (1 + penalty))
        scores = _left_out(self.targets, duals, self.groups, lambda rows: _inner_products(root.T[rows]) - lifted)
        return Trial(scores, partial(self.rows.combine, duals / self.rows.space.total_variance))


class ByColumns:
    """On Xᵀ X, for more rows than columns. Every group is left out in turn."""

    def __init__(self, rows: CentredRows, targets: np.ndarray, groups: np.ndarray) -> None:
        self.values = rows.whole()
        self.targets = targets
        self.groups = groups
        self.unit = rows.space.total_variance
        self.scatter = rows.scatter()
        self.squared_lengths = np.einsum("ij,ij->i", self.values, self.values).astype(np.float64)

    def trial(self, penalty: float) -> Trial:
        root = inverse_root(self.scatter, penalty * self.unit).astype(np.float32)
        whitened = self.values @ root.T
        weights = whitened.T @ self.targets

        def blocks(rows: np.ndarray) -> np.ndarray:
            return np.eye(rows.shape[1]) - 1 / len(whitened) - _inner_products(whitened[rows])

        scores = _left_out(self.targets, self.targets - whitened @ weights, self.groups, blocks)
        return Trial(scores, lambda: root.T @ weights)


class ByColumnsWithFold:
    """On Xᵀ X, for any number of rows. The scores come from a fit without the rows that are held out."""

    def __init__(self, rows: CentredRows, targets: np.ndarray, is_held_out: np.ndarray) -> None:
        self.unit = rows.space.total_variance
        self.rows = rows
        self.rest = rows.scatter(~is_held_out)
        self.whole = self.rest + rows.scatter(is_held_out)
        self.whole_products, self.rest_products = np.hsplit(rows.combine(with_and_without(targets, is_held_out)), 2)

    def _solve(self, scatter: np.ndarray, products: np.ndarray, penalty: float) -> np.ndarray:
        root = inverse_root(scatter, penalty * self.unit)
        return (root.T @ (root @ products)).astype(np.float32)

    def trial(self, penalty: float) -> Trial:
        scores = self.rows.times(self._solve(self.rest, self.rest_products, penalty))
        return Trial(scores, partial(self._solve, self.whole, self.whole_products, penalty))


def with_and_without(values: np.ndarray, is_held_out: np.ndarray) -> np.ndarray:
    """The columns of a fit to all rows, beside those of one without the held-out rows."""
    return np.hstack([values, values * ~is_held_out[:, None]])
