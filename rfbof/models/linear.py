"""A ridge classifier, whose penalty and probabilities come from leave-one-out scores on the training images.

It is solved on the Gram matrix, so the number of features costs only one product. Past `EXACT_ROWS` rows the penalty
is chosen on a subset, and conjugate gradients solve the whole problem in time linear in the rows.
"""

from functools import partial
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from rfbof.core.schema import Floats1D, Floats2D, Positive, Record, Settings, require
from rfbof.core.seeds import generator
from rfbof.core.threads import blocks, job_count, parallel_map, use_jobs
from rfbof.models.calibration import calibrate, softmax
from rfbof.models.space import Space
from rfbof.models.training_table import TrainingTable

PENALTIES = (0.01, 0.1, 1.0, 10.0)  # In units of the rows' total variance.
EXACT_ROWS, SUBSET_ROWS = 6400, 3200
TILE = 768
TRIAL_BYTES = 2**30
TOLERANCE, MAX_ROUNDS = 1e-2, 200
Piece = tuple[slice, bool]


class LinearFit(Record):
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
        scores = self.intercept
        for columns, values in self.space.embed_pieces(vectors):
            # BLAS sums in an order that depends on the number of rows. In float32 that would show in the result.
            centred = (values - self.mean[columns]).astype(np.float64)
            scores = scores + centred @ self.coefficients[columns]
        return softmax(scores)

    def terms(self, vector: np.ndarray, label: int) -> np.ndarray:
        """What each column adds to one class's score, beyond what it adds for the average training image."""
        return (self.space.embed(vector[None])[0] - self.mean) * self.coefficients[:, label]


class _Centred:
    """The embedded, centred training rows. They are made a piece at a time, so the table is never copied."""

    def __init__(self, vectors: np.ndarray, space: Space) -> None:
        self.vectors, self.space = vectors, space
        means = parallel_map(lambda piece: space.embed_piece(vectors, piece).mean(axis=0), space.pieces)
        self.mean = np.concatenate(list(means))

    def piece(self, piece: Piece) -> np.ndarray:
        values = self.space.embed_piece(self.vectors, piece)
        values -= self.mean[piece[0]]
        return values

    def gram(self) -> np.ndarray:
        """X Xᵀ, from the tiles on and below the diagonal."""
        gram, tiles = np.zeros((len(self.vectors),) * 2, np.float32), blocks(len(self.vectors), TILE)
        pairs = [(rows, columns) for i, rows in enumerate(tiles) for columns in tiles[: i + 1]]

        def add(pieces: list[np.ndarray], pair: tuple[slice, slice]) -> None:
            for values in pieces:
                gram[pair] += values[pair[0]] @ values[pair[1]].T

        for some in blocks(len(self.space.pieces), 4):
            list(parallel_map(partial(add, list(parallel_map(self.piece, self.space.pieces[some]))), pairs))
        for rows, columns in pairs:
            gram[columns, rows] = gram[rows, columns].T
        return gram

    def combine(self, duals: np.ndarray) -> np.ndarray:
        """Xᵀ duals."""
        return np.concatenate(list(parallel_map(lambda piece: self.piece(piece).T @ duals, self.space.pieces)))

    def gram_times(self, duals: np.ndarray) -> np.ndarray:
        def term(piece: Piece) -> np.ndarray:
            values = self.piece(piece)
            return values @ (values.T @ duals)

        return sum(parallel_map(term, self.space.pieces), np.zeros_like(duals))


def _targets(labels: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    one_hot = (labels[:, None] == np.arange(n_classes)).astype(np.float32)
    return one_hot - one_hot.mean(axis=0), one_hot.mean(axis=0)


def _invert_lower(factor: np.ndarray) -> None:
    """Invert a triangular matrix in place, by halves. The work is matrix products, which release the GIL."""
    if len(factor) <= 128:
        factor[:] = np.tril(np.linalg.inv(factor))
        return
    half = len(factor) // 2
    _invert_lower(factor[:half, :half])
    _invert_lower(factor[half:, half:])
    factor[half:, :half] = -factor[half:, half:] @ (factor[half:, :half] @ factor[:half, :half])


def leave_one_out(gram: np.ndarray, targets: np.ndarray, copies: int, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """The dual coefficients, and each original's scores when it and its mirror are left out. Inputs are centred."""
    n_rows, n_images = len(gram), len(gram) // copies
    # Centring leaves the constant vector with eigenvalue 0. Lifting it to 1 keeps float32 well conditioned.
    system = gram + np.float32(1 / n_rows)
    system.flat[:: n_rows + 1] += penalty
    root = np.linalg.cholesky(system)
    del system
    _invert_lower(root)
    duals = root.T @ (root @ targets)
    by_copy = root.reshape(n_rows, copies, n_images)
    own = np.einsum("kai,kbi->iab", by_copy, by_copy).astype(np.float64) - 1 / (n_rows * (1 + penalty))
    residuals = np.linalg.solve(own, duals.reshape(copies, n_images, -1).transpose(1, 0, 2))
    return duals, targets[:n_images] - residuals[:, 0]


def _conjugate_gradients(rows: _Centred, targets: np.ndarray, penalty: float) -> np.ndarray:
    duals, residual, direction = np.zeros_like(targets), targets.copy(), targets.copy()
    size = start = np.square(residual).sum(axis=0)
    for _ in range(MAX_ROUNDS):
        image = rows.gram_times(direction) + penalty * direction
        step = size / np.maximum((direction * image).sum(axis=0), 1e-30)
        duals, residual = duals + step * direction, residual - step * image
        size, before = np.square(residual).sum(axis=0), size
        if (size <= TOLERANCE**2 * start).all():
            break
        direction = residual + size / np.maximum(before, 1e-30) * direction
    return duals


class LinearSettings(Settings):
    type: Literal["linear"] = "linear"
    penalty: Positive | None = None

    def fit(self, table: TrainingTable) -> LinearFit:
        everything = rows = _Centred(table.vectors, table.space)
        labels = table.labels
        if len(labels) > EXACT_ROWS:
            images = generator(table.seed, "ridge").choice(table.n_images, SUBSET_ROWS // table.copies, replace=False)
            chosen = table.with_copies(np.sort(images))
            rows, labels = _Centred(table.vectors[chosen], table.space), labels[chosen]
        gram, unit = rows.gram(), sum(group.weight**2 for group in table.groups)
        gram /= unit
        targets, shares = _targets(labels, table.n_classes)

        def trial(penalty: float) -> tuple[float, float, float, np.ndarray]:
            try:
                duals, scores = leave_one_out(gram, targets, table.copies, penalty)
            except np.linalg.LinAlgError:  # Too small a penalty for float32.
                return trial(10 * penalty)
            return *calibrate(scores + shares, labels[: len(scores)]), penalty, duals / unit

        # NumPy factorises in float64, so each trial needs about six times the Gram matrix.
        with use_jobs(max(1, min(job_count(), TRIAL_BYTES // (6 * gram.nbytes)))):
            trials = list(parallel_map(trial, [self.penalty] if self.penalty else PENALTIES))
        _, sharpness, penalty, duals = min(trials, key=lambda found: found[0])
        if rows is not everything:
            targets, shares = _targets(table.labels, table.n_classes)
            duals = _conjugate_gradients(everything, targets, penalty * unit)
        coefficients = everything.combine(duals * np.float32(sharpness))
        intercept = np.float32(sharpness) * shares
        return LinearFit(
            space=table.space, mean=everything.mean, coefficients=coefficients, intercept=intercept, penalty=penalty
        )
