"""Exact distances from a query to stored vectors: in the scaled space, or by a forest's proximity."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from rfbof.classifiers.space import Space
from rfbof.core.simd import kernel, lane_sum, load, splat, sqrt
from rfbof.core.threads import slices
from rfbof.forest.trees import Trees
from rfbof.search.codes import Coder, nearest_codes
from rfbof.search.segments import Segments, shrunk

VALUES_PER_TASK = 2**22
LEAST_CANDIDATES, CANDIDATES_PER_MATCH = 400, 4
LANES = 16
f32, u64 = np.float32, np.uint64


@kernel
def _distances(
    vectors: np.ndarray, query: np.ndarray, scale: np.ndarray, ends: np.ndarray, roots: np.ndarray
) -> np.ndarray:
    """The sum over blocks of the Euclidean distance in the scaled space. `query` is already square-rooted."""
    out, width = np.zeros(len(vectors), np.float32), vectors.shape[1]
    for i in range(len(vectors)):
        start, distance = 0, f32(0)
        for block, end in enumerate(ends):
            squares, tail = splat(f32(0), LANES), end - (end - start) % LANES
            for k in range(start, tail, LANES):
                values = load(vectors, i * width + k, LANES)
                gap = ((sqrt(values) if roots[block] else values) - load(query, k, LANES)) * load(scale, k, LANES)
                squares += gap * gap
            total = lane_sum(squares)
            for k in range(u64(tail), u64(end)):
                value = vectors[u64(i), k]
                total += (((np.sqrt(value) if roots[block] else value) - query[k]) * scale[k]) ** 2
            start, distance = end, distance + np.sqrt(total)
        out[i] = distance
    return out


class Distances:
    """With `trees`, the distance is the share of them in which two pictures reach different leaves."""

    def __init__(
        self, segments: Segments, space: Space, coder: Coder | None = None, trees: Trees | None = None
    ) -> None:
        self.segments = segments
        self.space = space
        self.coder = coder
        self.trees = trees
        widths = [block.width for block in space.layout]
        self._ends = np.cumsum(widths)
        self._roots = np.array([block.kind == "histogram" for block in space.layout])
        self._is_rooted = np.repeat(self._roots, widths)
        self._rows_per_task = max(1, VALUES_PER_TASK // len(space.scale))

    def _vectors(self, rows: np.ndarray) -> np.ndarray:
        return self.segments.take("vectors", rows, np.float32)

    @cached_property
    def _all_vectors(self) -> np.ndarray:
        first, *others = self.segments.parts
        if first["vectors"].dtype == np.float32 and not others and not len(self.segments.gone):
            return first["vectors"].whole()  # An experiment's may be too large to copy.
        return self._vectors(self.segments.present)

    @cached_property
    def _all_leaves(self) -> np.ndarray:
        assert self.trees
        rows = self.segments.present
        runs = slices(len(rows), self._rows_per_task)
        return np.hstack([self.trees.traverse(self._vectors(rows[run])).ids for run in runs])

    def prepare(self) -> None:
        """Read what every query needs, before several threads each do."""
        if self.trees:
            _ = self._all_leaves
        elif not self.coder:
            _ = self._all_vectors

    def candidates(self, queries: np.ndarray, tiers: np.ndarray, top: int) -> Sequence[np.ndarray | None]:
        """For each query, rows that should hold its best `top`, or None for all the rows."""
        count = max(LEAST_CANDIDATES, CANDIDATES_PER_MATCH * top)
        if self.coder and not self.trees and count < len(self.segments):
            return nearest_codes(self.segments, self.coder.codes(queries, self.space), tiers, count)
        return [None] * len(queries)

    def to(self, query: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """The distances to these rows or, by default, to all that are present."""
        query = shrunk(query, self.segments.parts[0]["vectors"].dtype).astype(np.float32)  # A copy.
        if self.trees:
            return (self._all_leaves != self.trees.traverse(query[None]).ids).mean(axis=0, dtype=np.float32)
        rooted = np.sqrt(query, where=self._is_rooted, out=query)
        wanted = self.segments.present if rows is None else rows

        def measure(run: slice) -> np.ndarray:
            vectors = self._all_vectors[run] if rows is None and not self.coder else self._vectors(wanted[run])
            return _distances(vectors, rooted, self.space.scale, self._ends, self._roots)

        return np.concatenate([measure(run) for run in slices(len(wanted), self._rows_per_task)])
