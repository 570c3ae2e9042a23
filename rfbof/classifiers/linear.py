"""A ridge classifier, whose penalty and probabilities come from leaving out each group of training pictures in turn."""

from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from rfbof.classifiers.calibration import HeldOut, calibrate, fit_softmax
from rfbof.classifiers.classifier import Classifier, ClassifierSettings
from rfbof.classifiers.ridge import CentredRows, conjugate_gradients, leave_groups_out
from rfbof.classifiers.space import Piece, Space
from rfbof.classifiers.training_table import TrainingTable
from rfbof.core.schema import Floats1D, Floats2D, Positive, require
from rfbof.core.seeds import generator
from rfbof.core.threads import parallel_map
from rfbof.data.groups import random_folds

PENALTIES = (0.01, 0.1, 1.0, 10.0)  # In units of the rows' total variance.
EXACT_ROWS, SUBSET_ROWS = 6400, 3200
HELD_OUT_FOLDS = 10  # Past EXACT_ROWS, one of this many folds is held out to calibrate on.


class LinearFit(Classifier):
    """The scores are `(space.embed(x) − mean) @ coefficients + intercept`."""

    type: Literal["linear"] = "linear"
    space: Space
    mean: Floats1D
    coefficients: Floats2D
    intercept: Floats1D
    penalty: float

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.coefficients.shape == self.shape and len(self.mean) == len(self.coefficients), "coefficients")
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.space.scale), len(self.intercept)

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        def term(piece: Piece) -> np.ndarray:
            centred = self.space.embed_piece(vectors, piece) - self.mean[piece.columns]
            # BLAS sums in an order that depends on the number of rows. In float32 that would show in the result.
            return centred.astype(np.float64) @ self.coefficients[piece.columns]

        return sum(map(term, self.space.pieces), self.intercept)

    def remoteness(self, vectors: np.ndarray) -> np.ndarray:
        return CentredRows(vectors, self.space, self.mean).remoteness()

    def terms(self, vector: np.ndarray, label: int) -> tuple[np.ndarray, np.ndarray]:
        """Measured from the average training picture."""
        gain = self.calibration.gains[label] if self.calibration else 1
        weights = gain * self.coefficients[:, label]
        return weights * (self.space.embed(vector[None])[0] - self.mean), weights * self.space.scale


class _Solution(NamedTuple):
    penalty: float
    duals: np.ndarray
    held_out: HeldOut


def _one_hot(labels: np.ndarray, n_classes: int) -> np.ndarray:
    return (labels[:, None] == np.arange(n_classes)).astype(np.float32)


def _solve_iteratively(rows: CentredRows, table: TrainingTable, penalty: float) -> _Solution:
    """Also without one fold, whose scores are then those of a model of nearly this size.

    A subset's scores would not do: they are weaker than the whole model's, and confidence fitted on them is far off.
    """
    targets = _one_hot(table.labels, table.n_classes)
    shares = targets.mean(axis=0)
    is_held_out = random_folds(table.labels, table.groups, HELD_OUT_FOLDS, generator(table.seed, "ridge")) == 0
    ridge = penalty * table.space.total_variance
    duals, scores = conjugate_gradients(rows, targets - shares, ridge, is_held_out)
    counted = is_held_out if is_held_out.any() else slice(None)  # Every class may be one group.
    held_out = HeldOut(
        (scores + shares)[counted], table.labels[counted], table.groups[counted], rows.remoteness()[counted]
    )
    return _Solution(penalty, duals, held_out)


class LinearSettings(ClassifierSettings):
    record: ClassVar[type[Classifier]] = LinearFit

    type: Literal["linear"] = "linear"
    penalty: Positive | None = None

    def _solve_exactly(self, rows: CentredRows, table: TrainingTable, chosen: np.ndarray | slice) -> _Solution:
        """On the `chosen` rows of the table, with the penalty whose held-out scores have the least loss."""
        labels = table.labels[chosen]
        groups = table.groups[chosen]
        targets = _one_hot(labels, table.n_classes)
        sizes = self.class_sizes(table)
        unit = table.space.total_variance
        gram = rows.gram()
        gram /= unit
        remoteness = rows.remoteness()

        def trial(penalty: float) -> tuple[float, _Solution]:
            try:
                duals, scores = leave_groups_out(gram, targets, groups, penalty)
            except np.linalg.LinAlgError:  # Too small a penalty for float32.
                return trial(10 * penalty)
            held_out = HeldOut(scores, labels, groups, remoteness)
            return fit_softmax(held_out, sizes)[1], _Solution(penalty, duals / unit, held_out)

        trials = parallel_map(trial, [self.penalty] if self.penalty else PENALTIES)
        return min(trials, key=lambda one: one[0])[1]

    def fit(self, table: TrainingTable) -> LinearFit:
        import scipy.linalg  # noqa: F401  # It brings a BLAS of its own, which must be loaded before it can be held.

        rows = CentredRows(table.vectors, table.space)
        if len(table.labels) <= EXACT_ROWS:
            solution = self._solve_exactly(rows, table, slice(None))
        else:
            chosen = table.sample_rows(SUBSET_ROWS)
            penalty = (
                self.penalty
                or self._solve_exactly(CentredRows(table.vectors[chosen], table.space), table, chosen).penalty
            )
            solution = _solve_iteratively(rows, table, penalty)
        return LinearFit(
            calibration=calibrate(solution.held_out, self.class_sizes(table)),
            space=table.space,
            mean=rows.mean,
            coefficients=rows.combine(solution.duals),
            intercept=_one_hot(table.labels, table.n_classes).mean(axis=0),
            penalty=solution.penalty,
        )
