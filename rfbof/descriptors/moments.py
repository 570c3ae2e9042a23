"""Plain statistics of a bag's descriptors, which need no vocabulary."""

from typing import NamedTuple

import numpy as np

from rfbof.core.simd import kernel

f32, u64 = np.float32, np.uint64


class Summary(NamedTuple):
    """Of one layer's descriptors, column by column."""

    mean: np.ndarray
    deviation: np.ndarray
    maximum: np.ndarray
    class_token: np.ndarray | None = None


@kernel
def column_statistics(rows: np.ndarray) -> np.ndarray:
    """Rows of means, deviations and maxima, for at least one row."""
    out = np.zeros((3, rows.shape[1]), np.float32)
    mean, deviation, maximum = out[0], out[1], out[2]
    width = u64(rows.shape[1])
    maximum[:] = -np.inf
    for i in range(len(rows)):
        for k in range(width):
            mean[k] += rows[i, k]
            maximum[k] = max(maximum[k], f32(rows[i, k]))
    mean /= f32(len(rows))
    for i in range(len(rows)):
        for k in range(width):
            deviation[k] += (f32(rows[i, k]) - mean[k]) ** 2
    for k in range(width):
        deviation[k] = np.sqrt(deviation[k] / f32(len(rows)))
    return out
