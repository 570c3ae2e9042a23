"""Exact ranking of stored vectors for a query, by distance or forest proximity, with or without a class filter."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from rfbof.classifiers.space import Space
from rfbof.core.simd import kernel, lane_sum, load, splat, sqrt
from rfbof.core.threads import parallel_map, slices
from rfbof.forest.trees import Trees

Filter = Literal["none", "hard", "soft"]
Similarity = Literal["euclidean", "proximity"]
FILTERS: tuple[Filter, ...] = ("none", "hard", "soft")
VALUES_PER_TASK = 2**22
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


def _nearest(distances: np.ndarray, count: int) -> np.ndarray:
    """The first `count` of a stable sort, without sorting the rest."""
    if count >= len(distances):
        return np.argsort(distances, kind="stable")
    candidates = np.flatnonzero(distances <= np.partition(distances, count - 1)[count - 1])
    return candidates[np.argsort(distances[candidates], kind="stable")[:count]]


@dataclass(frozen=True)
class Collection:
    """Vectors sorted by class, so that a filter reads only the classes that it needs.

    Class c has the rows `starts[c]:starts[c + 1]`, and any rows after the last class have no label. With `trees`,
    the distance is the share of trees in which the two images reach different leaves.
    """

    vectors: np.ndarray
    starts: np.ndarray
    space: Space
    trees: Trees | None = None

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        widths = [block.width for block in self.space.layout]
        roots = np.array([block.kind == "histogram" for block in self.space.layout])
        return np.cumsum(widths), roots, np.repeat(roots, widths)

    @cached_property
    def _leaves(self) -> np.ndarray:
        assert self.trees
        return self.trees.traverse(self.vectors).ids

    def distances(self, query: np.ndarray, start: int = 0, stop: int | None = None) -> np.ndarray:
        if self.trees:
            return (self._leaves[:, start:stop] != self.trees.traverse(query[None]).ids).mean(axis=0, dtype=np.float32)
        ends, roots, rooted = self._layout
        rows = self.vectors[start:stop]
        mapped = np.sqrt(query, where=rooted, out=query.astype(np.float32))
        if rows.size <= 2 * VALUES_PER_TASK:
            return _distances(rows, mapped, self.space.scale, ends, roots)
        tasks = slices(len(rows), max(1, VALUES_PER_TASK // rows.shape[1]))
        found = parallel_map(lambda some: _distances(rows[some], mapped, self.space.scale, ends, roots), tasks)
        return np.concatenate(found)

    def _tiers(self, probabilities: np.ndarray | None, by: Filter) -> Iterator[list[tuple[int, int]]]:
        """Ranges of rows, best first. Rows within one tier compete on distance."""
        edges, n_rows = self.starts.tolist(), len(self.vectors)
        if by == "none" or probabilities is None or np.ptp(probabilities) == 0:
            yield [(0, n_rows)]
        elif by == "hard":
            best = int(probabilities.argmax())
            yield [(edges[best], edges[best + 1])]
            yield [(0, edges[best]), (edges[best + 1], n_rows)]
        else:
            for level in np.unique(probabilities)[::-1]:
                yield [(edges[label], edges[label + 1]) for label in np.flatnonzero(probabilities == level)]
            yield [(edges[-1], n_rows)]

    def rank(
        self, query: np.ndarray, probabilities: np.ndarray | None, by: Filter, top: int, known: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows and distances of the best `top` matches. `known` holds every distance, if they were computed."""
        rows, found = [], []
        for tier in self._tiers(probabilities, by):
            distances = np.concatenate([self.distances(query, a, b) if known is None else known[a:b] for a, b in tier])
            order = _nearest(distances, top)
            rows.append(np.concatenate([np.arange(a, b) for a, b in tier])[order])
            found.append(distances[order])
            if not (top := top - len(order)):
                break
        return np.concatenate(rows), np.concatenate(found)


def class_starts(sorted_labels: np.ndarray, n_classes: int) -> np.ndarray:
    return np.searchsorted(sorted_labels, np.arange(n_classes + 1)).astype(np.int32)
