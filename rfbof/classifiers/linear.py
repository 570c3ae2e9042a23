"""A ridge classifier, whose penalty and probabilities come from leaving out each group of training pictures in turn."""

from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from rfbof.classifiers.calibration import Calibration, calibrate, softmax
from rfbof.classifiers.classifier import Classifier, ClassifierSettings
from rfbof.classifiers.ridge import CentredRows, conjugate_gradients, leave_groups_out
from rfbof.classifiers.space import Piece, Space
from rfbof.classifiers.training_table import TrainingTable
from rfbof.core.schema import Floats1D, Floats2D, Positive, require
from rfbof.core.seeds import generator
from rfbof.core.threads import parallel_map

PENALTIES = (0.01, 0.1, 1.0, 10.0)  # In units of the rows' total variance.
EXACT_ROWS, SUBSET_ROWS = 6400, 3200


class LinearFit(Classifier):
    """The probabilities are `softmax((space.embed(x) − mean) @ coefficients + intercept)`."""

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

    def probabilities(self, vectors: np.ndarray) -> np.ndarray:
        def scores(piece: Piece) -> np.ndarray:
            centred = self.space.embed_piece(vectors, piece) - self.mean[piece.columns]
            # BLAS sums in an order that depends on the number of rows. In float32 that would show in the result.
            return centred.astype(np.float64) @ self.coefficients[piece.columns]

        return softmax(sum(map(scores, self.space.pieces), self.intercept))

    def terms(self, vector: np.ndarray, label: int) -> np.ndarray:
        """Measured from the average training picture."""
        return (self.space.embed(vector[None])[0] - self.mean) * self.coefficients[:, label]


class _Trial(NamedTuple):
    penalty: float
    duals: np.ndarray
    calibration: Calibration


def _one_hot(labels: np.ndarray, n_classes: int) -> np.ndarray:
    return (labels[:, None] == np.arange(n_classes)).astype(np.float32)


class LinearSettings(ClassifierSettings):
    record: ClassVar[type[Classifier]] = LinearFit

    type: Literal["linear"] = "linear"
    penalty: Positive | None = None

    def fit(self, table: TrainingTable) -> LinearFit:
        import scipy.linalg  # noqa: F401  # It brings a BLAS of its own, which must be loaded before it can be held.

        everything = rows = CentredRows(table.vectors, table.space)
        labels, groups = table.labels, table.groups
        if len(labels) > EXACT_ROWS:
            place = generator(table.seed, "ridge").permutation(groups.max() + 1)
            chosen = np.sort(np.argsort(place[groups], kind="stable")[:SUBSET_ROWS])
            rows, labels, groups = CentredRows(table.vectors[chosen], table.space), labels[chosen], groups[chosen]
        unit = table.space.total_variance
        gram = rows.gram()
        gram /= unit
        targets = _one_hot(labels, table.n_classes)

        def trial(penalty: float) -> _Trial:
            try:
                duals, scores = leave_groups_out(gram, targets, groups, penalty)
            except np.linalg.LinAlgError:  # Too small a penalty for float32.
                return trial(10 * penalty)
            return _Trial(penalty, duals / unit, calibrate(scores, labels, groups))

        trials = parallel_map(trial, [self.penalty] if self.penalty else PENALTIES)
        penalty, duals, calibration = min(trials, key=lambda one: one.calibration.loss)
        targets = _one_hot(table.labels, table.n_classes)
        shares = targets.mean(axis=0)
        if rows is not everything:
            duals = conjugate_gradients(everything, targets - shares, penalty * unit)
        sharpness = np.float32(calibration.sharpness)
        coefficients = everything.combine(duals * sharpness)
        return LinearFit(
            space=table.space,
            mean=everything.mean,
            coefficients=coefficients,
            intercept=sharpness * shares,
            penalty=penalty,
        )
