"""Ridge regression, solved on the Gram matrix so that the number of columns costs only one product."""

from functools import partial

import numpy as np

from rfbof.classifiers.space import Piece, Space
from rfbof.core.threads import parallel_each, parallel_map, slices
from rfbof.data.groups import members_by_size

TILE = 768
PIECES_AT_ONCE = 4
TOLERANCE, MAX_ROUNDS = 1e-2, 200


class CentredRows:
    """X: the embedded, centred rows. They are made a piece at a time, so the table is never copied."""

    def __init__(self, vectors: np.ndarray, space: Space, mean: np.ndarray | None = None) -> None:
        self.vectors = vectors
        self.space = space
        if mean is None:
            mean = np.concatenate(parallel_map(lambda one: space.embed_piece(vectors, one).mean(axis=0), space.pieces))
        self.mean = mean

    def piece(self, piece: Piece) -> np.ndarray:
        values = self.space.embed_piece(self.vectors, piece)
        values -= self.mean[piece.columns]
        return values

    def gram(self) -> np.ndarray:
        """X Xᵀ, from the tiles on and below the diagonal."""
        n_rows = len(self.vectors)
        gram = np.zeros((n_rows, n_rows), np.float32)
        runs = slices(n_rows, TILE)
        tiles = [(rows, columns) for i, rows in enumerate(runs) for columns in runs[: i + 1]]

        def add(pieces: list[np.ndarray], tile: tuple[slice, slice]) -> None:
            for values in pieces:
                gram[tile] += values[tile[0]] @ values[tile[1]].T

        for some in slices(len(self.space.pieces), PIECES_AT_ONCE):
            pieces = parallel_map(self.piece, self.space.pieces[some])
            parallel_map(partial(add, pieces), tiles)
        for rows, columns in tiles:
            gram[columns, rows] = gram[rows, columns].T
        return gram

    def remoteness(self) -> np.ndarray:
        """The log of each row's squared length, in units of the training rows' mean."""

        def squares(piece: Piece) -> np.ndarray:
            values = self.piece(piece)
            return np.einsum("ij,ij->i", values, values, dtype=np.float64)

        return np.log(sum(map(squares, self.space.pieces)) / self.space.total_variance + 1e-3)

    def combine(self, duals: np.ndarray) -> np.ndarray:
        """Xᵀ duals."""
        return np.concatenate(parallel_map(lambda piece: self.piece(piece).T @ duals, self.space.pieces))

    def gram_times(self, duals: np.ndarray) -> np.ndarray:
        """X Xᵀ duals, without the Gram matrix."""
        total = np.zeros_like(duals)

        def term(piece: Piece) -> np.ndarray:
            values = self.piece(piece)
            return values @ (values.T @ duals)

        parallel_each(term, self.space.pieces, total.__iadd__)
        return total


def leave_groups_out(
    gram: np.ndarray, targets: np.ndarray, groups: np.ndarray, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """The dual coefficients, and each row's scores from a fit without its group. `gram` is of centred rows."""
    from scipy.linalg import cholesky, lapack

    n_rows = len(gram)
    # Centring leaves the constant vector with eigenvalue 0. Lifting it to 1 keeps float32 well conditioned.
    system = gram + np.float32(1 / n_rows)
    system.flat[:: n_rows + 1] += penalty
    factor = cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
    root, _ = lapack.strtri(factor, lower=True, overwrite_c=True)  # The system's inverse is rootᵀ root.
    duals = root.T @ (root @ (targets - targets.mean(axis=0)))

    scores = targets.astype(np.float64)
    for members in members_by_size(groups):
        if members.shape[1] == n_rows:  # With nothing else to learn from, no class is preferred.
            return duals, np.zeros_like(scores)
        for some in slices(len(members), max(1, TILE // members.shape[1])):
            rows = members[some]
            columns = root.T[rows]
            # Each group's block of the inverse, less what the lift added.
            own = (columns @ columns.transpose(0, 2, 1)).astype(np.float64) - 1 / (n_rows * (1 + penalty))
            scores[rows] -= np.linalg.solve(own, duals[rows])
    return duals, scores


def conjugate_gradients(
    rows: CentredRows, targets: np.ndarray, penalty: float, is_held_out: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The dual coefficients for centred targets, and every row's scores from a fit without the held-out rows.

    Both fits, for all classes, are one long system, so each round reads the table once.
    """
    from scipy.sparse.linalg import LinearOperator, cg

    n_classes = targets.shape[1]
    is_used = np.ones((len(targets), 2 * n_classes), bool)
    is_used[is_held_out, n_classes:] = False

    def multiply(flat: np.ndarray) -> np.ndarray:
        duals = flat.reshape(is_used.shape)
        return (is_used * rows.gram_times(duals) + np.float32(penalty) * duals).ravel()

    system = LinearOperator((is_used.size, is_used.size), multiply, dtype=np.float32)
    both_targets = is_used * np.hstack([targets, targets])
    duals = cg(system, both_targets.ravel(), rtol=TOLERANCE, maxiter=MAX_ROUNDS)[0].reshape(is_used.shape)
    return duals[:, :n_classes], rows.gram_times(np.ascontiguousarray(duals[:, n_classes:]))
