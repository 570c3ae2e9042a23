"""One-against-the-rest SVMs on additive histogram kernels, with C chosen by cross-validation in the training images."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from rfbof.classifiers.calibration import HeldOut, calibrate, fit_softmax
from rfbof.classifiers.classifier import Classifier, ClassifierSettings
from rfbof.classifiers.pieces import Piece
from rfbof.classifiers.space import Space
from rfbof.classifiers.training_table import TrainingTable
from rfbof.core.errors import RfbofError
from rfbof.core.progress import track
from rfbof.core.schema import Floats1D, Floats2D, Positive, require
from rfbof.core.seeds import generator
from rfbof.core.simd import helper, kernel, lane_sum, load, maximum, minimum, splat, where_less
from rfbof.core.threads import parallel_map, serial_libraries, slices
from rfbof.data.folds import random_folds

Kernel = Literal["chi2", "intersection", "hellinger"]
COSTS = (0.1, 1.0, 10.0, 100.0)
FOLDS = 5
MAX_ROWS = 20_000
LANES = 32
f32 = np.float32


@helper
def _terms(x, y, chi2: bool):  # type: ignore[no-untyped-def]
    """The kernel on magnitudes, with the sign of x × y, which extends it to signed features."""
    a, b = maximum(x, x * -1), maximum(y, y * -1)
    if chi2:
        return x * y * 2 / (a + b + 1e-30)
    return where_less(x * y, 0, minimum(a, b) * -1, minimum(a, b))


@kernel
def _add_kernel(left: np.ndarray, right: np.ndarray, chi2: bool, out: np.ndarray) -> None:
    width = left.shape[1]
    for j in range(len(right)):
        for i in range(len(left)):
            total = splat(f32(0), LANES)
            for k in range(0, width, LANES):
                total += _terms(load(left, i * width + k, LANES), load(right, j * width + k, LANES), chi2)
            out[i, j] += lane_sum(total)


def kernel_matrix(left: np.ndarray, right: np.ndarray, space: Space, name: Kernel) -> np.ndarray:
    """Σ k(x, y) over the scaled columns: 2xy/(x + y), min(x, y) or √(xy)."""
    # BLAS sums in an order that depends on the number of rows. In float32 that would show in the probabilities.
    out = np.zeros((len(left), len(right)))

    def prepare(table: np.ndarray, piece: Piece) -> np.ndarray:
        roots = np.ascontiguousarray(space.embed_piece(table, piece))
        if name == "hellinger":
            return roots
        padding = -roots.shape[1] % LANES
        return np.pad(roots * np.abs(roots), ((0, 0), (0, padding)))

    def fill(rows: slice) -> None:
        for piece in space.pieces:
            x = prepare(left[rows], piece)
            y = prepare(right, piece)
            if name == "hellinger":
                out[rows] += x.astype(np.float64) @ y.T
            else:
                _add_kernel(x, y, name == "chi2", out[rows])

    parallel_map(fill, slices(len(left), 32), "comparing" if left is right else "", "part")
    out /= space.total_variance
    return out


class SVMFit(Classifier):
    """The scores are `kernel(x, support) @ coefficients + intercept`."""

    type: Literal["svm"] = "svm"
    space: Space
    kernel: Kernel
    support: Floats2D
    coefficients: Floats2D
    intercept: Floats1D
    C: float

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.support.shape[1] == len(self.space.scale), "support vectors")
        require(self.coefficients.shape == (len(self.support), len(self.intercept)), "coefficients")
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.space.scale), len(self.intercept)

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        similarities = kernel_matrix(vectors, self.support, self.space, self.kernel)
        return similarities @ self.coefficients + self.intercept


def _solve(gram: np.ndarray, labels: np.ndarray, n_classes: int, cost: float) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.svm import SVC  # Slow to import, and not needed to predict.

    coefficients = np.zeros((len(gram), n_classes))
    intercept = np.zeros(n_classes)
    for label in track(range(n_classes), "fitting", n_classes, "machine"):
        members = labels == label
        if members.all() or not members.any():
            intercept[label] = 1 if members.any() else -1
            continue
        machine = SVC(kernel="precomputed", C=cost).fit(gram, members)
        coefficients[machine.support_, label] = machine.dual_coef_[0]
        intercept[label] = machine.intercept_[0]
    return coefficients, intercept


def _held_out_scores(gram: np.ndarray, table: TrainingTable, costs: Sequence[float]) -> np.ndarray:
    """For each cost, each row's scores from a fit without its fold. A row that is never held out keeps zeros."""
    folds = random_folds(table.labels, table.groups, FOLDS, generator(table.seed, "svm"))
    scores = np.zeros((len(costs), len(gram), table.n_classes))
    for fold in track(np.unique(folds[folds >= 0]), "choosing C", FOLDS, "fold"):
        held_out = folds == fold
        rest = ~held_out
        solve = partial(_solve, gram[np.ix_(rest, rest)], table.labels[rest], table.n_classes)
        similarities = gram[np.ix_(held_out, rest)]
        with serial_libraries():
            for own, (coefficients, intercept) in zip(scores, parallel_map(solve, costs), strict=True):
                own[held_out] = similarities @ coefficients + intercept
    return scores


class SVMSettings(ClassifierSettings):
    record: ClassVar[type[Classifier]] = SVMFit

    type: Literal["svm"] = "svm"
    kernel: Kernel = "chi2"
    C: Positive | None = None

    def check_size(self, n_rows: int) -> None:
        if n_rows > MAX_ROWS:
            raise RfbofError(
                f"An SVM takes at most {MAX_ROWS:,} training images, not {n_rows:,}, whose kernel alone would need "
                f"{8 * n_rows**2 / 1e9:,.1f} GB of memory. Use type: linear."
            )

    def memory_need(self, n_rows: int, width: int, n_classes: int) -> int:
        """The kernel in float64, a fold's copy of most of it, and the vectors."""
        return 14 * n_rows**2 + 4 * n_rows * width

    def fit(self, table: TrainingTable) -> SVMFit:
        self.check_size(len(table.labels))
        gram = kernel_matrix(table.vectors, table.vectors, table.space, self.kernel)
        sizes = self.class_sizes(table)
        costs = (self.C,) if self.C else COSTS
        trials = [HeldOut(scores, table.labels, table.groups) for scores in _held_out_scores(gram, table, costs)]
        best = int(np.argmin([fit_softmax(held_out, sizes)[1] for held_out in trials]))
        cost, held_out = costs[best], trials[best]
        coefficients, intercept = _solve(gram, table.labels, table.n_classes, cost)
        used = coefficients.any(axis=1)
        return SVMFit(
            calibration=calibrate(held_out, sizes),
            space=table.space,
            kernel=self.kernel,
            support=table.vectors[used],
            coefficients=coefficients[used].astype(np.float32),
            intercept=intercept.astype(np.float32),
            C=cost,
        )
