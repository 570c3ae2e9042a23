"""A ridge classifier, whose penalty and probabilities come from leaving out each group of training pictures in turn."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from rfbof.classifiers.calibration import Calibration, HeldOut, calibrate, fit_softmax
from rfbof.classifiers.centred import CentredRows
from rfbof.classifiers.classifier import Classifier, ClassifierSettings
from rfbof.classifiers.descent import Descent
from rfbof.classifiers.packed import take_rows
from rfbof.classifiers.pieces import Piece
from rfbof.classifiers.ridge import ByColumns, ByColumnsWithFold, ByRows, Trial
from rfbof.classifiers.space import Space, measure
from rfbof.classifiers.training_table import TrainingTable
from rfbof.core.schema import Floats1D, Floats2D, Positive, require
from rfbof.core.seeds import generator
from rfbof.core.threads import parallel_map, serial_libraries
from rfbof.data.folds import random_folds

PENALTIES = (0.01, 0.1, 1.0, 10.0)  # In units of the rows' total variance.
EXACT_ROWS, EXACT_COLUMNS, SUBSET_ROWS = 6400, 4096, 3200
NARROW = 0.6  # With fewer columns for each row than this, Xᵀ X is the shorter route.
GLANCE_ROUNDS = 4
HELD_OUT_FOLDS = 10  # Past EXACT_ROWS, one of this many folds is held out to calibrate on.


def _remoteness(squared_lengths: np.ndarray, space: Space) -> np.ndarray:
    """The log of each row's squared length, in units of the training rows' mean."""
    return np.log(squared_lengths / space.total_variance + 1e-3)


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
            centred = self.space.embed_piece(vectors, piece, mean=self.mean)
            # BLAS sums in an order that depends on the number of rows. In float32 that would show in the result.
            return centred.astype(np.float64) @ self.coefficients[piece.columns]

        return sum(map(term, self.space.pieces), self.intercept)

    def remoteness(self, vectors: np.ndarray) -> np.ndarray:
        return _remoteness(CentredRows(vectors, self.space, self.mean).squared_lengths(), self.space)

    def terms(self, vector: np.ndarray, label: int) -> tuple[np.ndarray, np.ndarray]:
        """Measured from the average training picture."""
        gain = self.calibration.gains[label] if self.calibration else 1
        weights = gain * self.coefficients[:, label]
        return weights * (self.space.embed(vector[None])[0] - self.mean), weights * self.space.scale


class _Solution(NamedTuple):
    loss: float
    penalty: float
    trial: Trial
    held_out: HeldOut
    softmax: Calibration


class _Problem:
    """Some rows of a training table, with a centred column of targets for each class."""

    def __init__(self, table: TrainingTable, sizes: np.ndarray | None, chosen: np.ndarray | None = None) -> None:
        self.sizes = sizes
        if chosen is None:
            self.rows = CentredRows(table.stored, table.space, table.mean)
            self.labels, self.groups = table.labels, table.groups
        else:
            vectors = take_rows(table.stored, chosen)
            mean = measure(vectors, table.layout).mean * table.space.scale
            self.rows = CentredRows(vectors, table.space, mean.astype(np.float32))
            self.labels, self.groups = table.labels[chosen], table.groups[chosen]
        self.targets = (self.labels[:, None] == np.arange(table.n_classes)).astype(np.float32)
        self.shares = self.targets.mean(axis=0, dtype=np.float64).astype(np.float32)
        self.targets -= self.shares

    def best(
        self,
        run_trial: Callable[[float], Trial],
        penalties: tuple[float, ...],
        squared_lengths: np.ndarray,
        counted: np.ndarray | slice = slice(None),
    ) -> _Solution:
        """With the penalty whose scores for the `counted` rows have the least loss."""
        remoteness = _remoteness(squared_lengths[counted], self.rows.space)

        def solve(penalty: float) -> _Solution:
            try:
                trial = run_trial(penalty)
            except np.linalg.LinAlgError:  # Too small a penalty for float32.
                return solve(10 * penalty)
            scores = trial.scores[counted] + self.shares
            held_out = HeldOut(scores, self.labels[counted], self.groups[counted], remoteness)
            softmax, loss = fit_softmax(held_out, self.sizes)
            return _Solution(loss, penalty, trial, held_out, softmax)

        return min(parallel_map(solve, penalties, "choosing a penalty", "fit"), key=lambda one: one.loss)


class LinearSettings(ClassifierSettings):
    record: ClassVar[type[Classifier]] = LinearFit

    type: Literal["linear"] = "linear"
    penalty: Positive | None = None
    hinge: bool = False  # Only past EXACT_ROWS.

    @property
    def _penalties(self) -> tuple[float, ...]:
        return (self.penalty,) if self.penalty else PENALTIES

    def memory_need(self, n_rows: int, width: int, n_classes: int) -> int:
        """Arrays with a column for each class. Conjugate gradients keep seven of the coefficients' shape, twice."""
        return 4 * n_classes * (8 * n_rows + (14 if n_rows > EXACT_ROWS else 2) * width)

    def _solve_few(self, problem: _Problem) -> _Solution:
        n_rows, width = problem.rows.table.shape
        route = ByColumns if width < NARROW * n_rows else ByRows
        solver = route(problem.rows, problem.targets, problem.groups)
        return problem.best(solver.trial, self._penalties, solver.squared_lengths)

    def _solve_many(self, problem: _Problem, table: TrainingTable) -> _Solution:
        """Also without one fold, whose scores are then those of a model of nearly this size.

        A subset's scores would not do: they are weaker than the whole model's, so confidence would be far off.
        """
        is_held_out = random_folds(table.labels, table.groups, HELD_OUT_FOLDS, generator(table.seed, "ridge")) == 0
        counted = is_held_out if is_held_out.any() else slice(None)  # Every class may be one group.
        rows, targets = problem.rows, problem.targets
        best = partial(problem.best, squared_lengths=rows.squared_lengths(), counted=counted)
        if table.stored.shape[1] <= EXACT_COLUMNS and not self.hinge:
            return best(ByColumnsWithFold(rows, targets, is_held_out).trial, self._penalties)
        few = _Problem(table, problem.sizes, table.sample_rows(SUBSET_ROWS))
        subset = ByRows(few.rows, few.targets, few.groups)
        descent = Descent(rows, targets, is_held_out, subset, self.hinge)
        if self.penalty:
            return best(descent.trial, (self.penalty,))
        # A subset with fewer rows than columns tends to ask for too little, so the fold has the last word.
        lower = few.best(subset.trial, PENALTIES, subset.squared_lengths).penalty
        solution = best(descent.trial, (10 * lower,))
        if best(partial(descent.glance, rounds=GLANCE_ROUNDS), (lower,)).loss < solution.loss:
            return min(solution, best(descent.trial, (lower,)), key=lambda one: one.loss)
        return solution

    def fit(self, table: TrainingTable) -> LinearFit:
        import scipy.linalg  # noqa: F401  # It brings a BLAS of its own, which must be loaded before it can be held.

        with serial_libraries():
            problem = _Problem(table, self.class_sizes(table))
            is_few = len(table.labels) <= EXACT_ROWS
            solution = self._solve_few(problem) if is_few else self._solve_many(problem, table)
            return LinearFit(
                calibration=calibrate(solution.held_out, problem.sizes, solution.softmax),
                space=table.space,
                mean=table.mean,
                coefficients=solution.trial.coefficients(),
                intercept=problem.shares,
                penalty=solution.penalty,
            )
