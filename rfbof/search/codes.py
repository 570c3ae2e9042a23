"""Short codes for a large index. A first pass over them picks the rows whose whole vectors are worth reading.

A code is a vector's first principal components, in bytes.
"""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import model_validator

from rfbof.classifiers.space import Space
from rfbof.core.schema import Floats1D, Floats2D, Record, require
from rfbof.core.simd import helper, kernel
from rfbof.core.threads import parallel_map, slices
from rfbof.search.segments import Segment, Segments

CODE_WIDTH = 128
LARGEST_LEVEL = 110  # Of the sample. It leaves room under 127 for new pictures.
FEW_ROWS, FEW_VALUES = 5000, 2**25
ROWS_AT_ONCE, QUERIES_AT_ONCE = 1024, 128
RUNS = 4  # Of segments, each with its own heaps.
TIER_SHIFT = 24  # A squared distance between codes is under 2²⁴, so float32 sums it exactly on any CPU.
FARTHEST = 2**62


def needs_codes(n_rows: int, width: int) -> bool:
    return n_rows > FEW_ROWS and n_rows * width > FEW_VALUES


class Coder(Record):
    mean: Floats1D
    axes: Floats2D

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.mean) == len(self.axes) and 0 < self.axes.shape[1] <= CODE_WIDTH, "axes")
        return self

    def codes(self, vectors: np.ndarray, space: Space) -> np.ndarray:
        def encode(rows: slice) -> np.ndarray:
            levels = (space.embed(vectors[rows].astype(np.float32)) - self.mean) @ self.axes
            return np.rint(levels).clip(-127, 127).astype(np.int8)

        return np.concatenate(parallel_map(encode, slices(len(vectors), 256)))


def fit_coder(sample: np.ndarray, space: Space) -> Coder:
    from sklearn.utils.extmath import randomized_svd

    # Distances add the blocks' lengths, and codes their squares. To first order these agree under such weights.
    weights = np.concatenate([np.full(block.width, block.weight**-0.5, np.float32) for block in space.layout])
    centred = space.embed(sample)
    mean = centred.mean(axis=0)
    centred -= mean
    _, _, axes = randomized_svd(centred * weights, min(CODE_WIDTH, *sample.shape), n_iter=3, random_state=0)
    axes = axes.T * weights[:, None]
    return Coder(mean=mean, axes=axes * (LARGEST_LEVEL / max(np.abs(centred @ axes).max(), np.float32(1e-6))))


@helper
def _push(keys: np.ndarray, rows: np.ndarray, key: int, row: int) -> None:
    """Put a smaller key in place of a max-heap's largest."""
    place = 0
    while 2 * place + 1 < len(keys):
        child = 2 * place + 1
        if child + 1 < len(keys) and keys[child + 1] > keys[child]:
            child += 1
        if keys[child] <= key:
            break
        keys[place], rows[place] = keys[child], rows[child]
        place = child
    keys[place], rows[place] = key, row


@kernel
def _keep_nearest(
    products: np.ndarray,
    row_squares: np.ndarray,
    query_squares: np.ndarray,
    labels: np.ndarray,
    tiers: np.ndarray,
    first_row: int,
    keys: np.ndarray,
    rows: np.ndarray,
) -> None:
    """For each query, keep the rows of lowest tier and then least distance. A row that is gone is infinitely far."""
    for query in range(len(products)):
        own_products, own_keys = products[query], keys[query]
        limit = own_keys[0] - query_squares[query]
        for i in range(len(row_squares)):
            excess = row_squares[i] - 2 * own_products[i]
            if excess < limit:
                key = (tiers[query, labels[i]] << TIER_SHIFT) + np.int64(excess + query_squares[query])
                if key < own_keys[0]:
                    _push(own_keys, rows[query], key, first_row + i)
                    limit = own_keys[0] - query_squares[query]


def _nearest(segments: Segments, codes: np.ndarray, tiers: np.ndarray, count: int) -> list[np.ndarray]:
    queries = codes.astype(np.float32)
    query_squares = np.einsum("ij,ij->i", queries, queries)
    labels = segments.labels

    def scan(run: Sequence[tuple[int, Segment]]) -> tuple[np.ndarray, np.ndarray]:
        keys = np.full((len(queries), count), FARTHEST)
        rows = np.full(keys.shape, -1)
        for first, segment in run:
            stored = segment["codes"].whole()
            for some in slices(len(stored), ROWS_AT_ONCE):
                own = slice(first + some.start, first + some.stop)
                values = stored[some].astype(np.float32)
                squares = np.where(segments.is_present[own], np.einsum("ij,ij->i", values, values), np.float32(np.inf))
                _keep_nearest(queries @ values.T, squares, query_squares, labels[own], tiers, own.start, keys, rows)
            segment["codes"].release()
        return keys, rows

    numbered = list(segments)
    found = parallel_map(scan, [numbered[run] for run in slices(len(numbered), math.ceil(len(numbered) / RUNS))])
    keys, rows = (np.hstack(arrays) for arrays in zip(*found, strict=True))
    best = np.take_along_axis(rows, np.argsort(keys, axis=1, kind="stable")[:, :count], axis=1)
    return [own[own >= 0] for own in best]


def nearest_codes(segments: Segments, codes: np.ndarray, tiers: np.ndarray, count: int) -> list[np.ndarray]:
    """Up to `count` rows for each query. `tiers[query, label]` ranks the classes, with pictures in none last."""
    blocks = slices(len(codes), QUERIES_AT_ONCE)
    found = parallel_map(lambda block: _nearest(segments, codes[block], tiers[block], count), blocks)
    return [rows for block in found for rows in block]
