"""Conjugate gradients, for a table with too many rows and columns for any exact route."""

from collections.abc import Callable

import numpy as np

from rfbof.classifiers.centred import CentredRows
from rfbof.classifiers.ridge import ByRows, Trial, inverse_root, with_and_without
from rfbof.core.errors import warn
from rfbof.core.progress import bar

TOLERANCE, MAX_ROUNDS = 5e-3, 300
LINE_STEPS = 4  # Of Newton's method, under the hinge. Without it the first is exact.
UNSEEN_VARIANCE = 0.5  # What lies outside a subset's span is spread thinly, and acts as a further penalty.
TINY = np.float32(1e-30)


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right)


class Descent:
    """The fits with and without the held-out rows share each pass over the table. Each run starts where the last ended.

    With `hinge`, a score that is beyond its target costs nothing.
    """

    def __init__(
        self, rows: CentredRows, targets: np.ndarray, is_held_out: np.ndarray, subset: ByRows, hinge: bool
    ) -> None:
        self._rows = rows
        self._subset = subset
        self._hinge = hinge
        self._targets = np.hstack([targets, targets])
        self._is_used = with_and_without(np.ones(targets.shape, bool), is_held_out)
        self._coefficients = np.zeros((len(rows.mean), self._targets.shape[1]), np.float32)
        self._scores = np.zeros_like(self._targets)
        self._first_slopes = rows.combine(self._residuals(self._scores))

    def _residuals(self, scores: np.ndarray) -> np.ndarray:
        gaps = (self._targets - scores) * self._is_used
        return gaps * (gaps * self._targets > 0) if self._hinge else gaps

    def _preconditioner(self, penalty: float) -> Callable[[np.ndarray], np.ndarray]:
        """The inverse of the system as the subset would have it, up to a factor, by Woodbury's identity."""
        rows, gram = self._subset.rows, self._subset.gram
        root = inverse_root(gram, penalty * len(gram) / len(self._targets) + UNSEEN_VARIANCE)
        return lambda slopes: slopes - rows.combine(root.T @ (root @ rows.times(slopes)) / rows.space.total_variance)

    def _move(self, direction: np.ndarray, ridge: np.float32) -> None:
        """Each column, to the lowest point along its direction."""
        moved = self._rows.times(direction)
        along, length = _dots(self._coefficients, direction), _dots(direction, direction)
        steps = np.zeros_like(along)
        for _ in range(LINE_STEPS if self._hinge else 1):
            residuals = self._residuals(self._scores + steps * moved)
            curvature = _dots(moved * (residuals != 0), moved) + ridge * length
            steps += (_dots(residuals, moved) - ridge * (along + steps * length)) / np.maximum(curvature, TINY)
        self._coefficients = self._coefficients + steps * direction
        self._scores = self._scores + steps * moved

    def _run(self, penalty: float, rounds: int) -> bool:
        """Returns whether it converged."""
        ridge, precondition = np.float32(penalty * self._rows.space.total_variance), self._preconditioner(penalty)
        allowed = TOLERANCE**2 * _dots(self._first_slopes, precondition(self._first_slopes)) + TINY
        direction = last_slopes = np.zeros_like(self._coefficients)
        last_errors = np.ones_like(allowed)
        with bar("solving", None, "round") as progress:
            for _ in range(rounds):
                slopes = self._rows.combine(self._residuals(self._scores)) - ridge * self._coefficients
                corrected = precondition(slopes)
                errors = _dots(slopes, corrected)
                if (errors <= allowed).all():
                    return True
                # Polak and Ribière's rule, which starts afresh by itself where the hinge has changed the problem.
                kept = np.maximum(errors - _dots(last_slopes, corrected), 0) / np.maximum(last_errors, TINY)
                direction = corrected + kept * direction
                last_slopes, last_errors = slopes, errors
                self._move(direction, ridge)
                progress.update()
        return False

    def _reached(self) -> Trial:
        coefficients = np.hsplit(self._coefficients, 2)[0]
        return Trial(np.hsplit(self._scores, 2)[1], lambda: coefficients)

    def glance(self, penalty: float, rounds: int) -> Trial:
        """A few rounds show whether another penalty is worth solving for."""
        self._run(penalty, rounds)
        return self._reached()

    def trial(self, penalty: float) -> Trial:
        if not self._run(penalty, MAX_ROUNDS):
            warn(
                f"The linear classifier had not converged after {MAX_ROUNDS} rounds, so it may be less accurate than "
                f"it could be. Set classifier.penalty above {penalty:g}."
            )
        return self._reached()
