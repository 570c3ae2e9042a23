"""Ranking stored pictures for a query. `search` and experiments both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rfbof.core.stages import Memory
from rfbof.core.threads import parallel_map
from rfbof.data.images import Reader, Reading
from rfbof.search.copies import NEIGHBOURS, Relation, Verifier, standing_out
from rfbof.search.distances import Distances
from rfbof.search.landmarks import QUERY, Detected, Unpacked, detect
from rfbof.search.matching import Leads, Matcher
from rfbof.search.pixels import Look, look_at
from rfbof.search.scenes import scene_matches
from rfbof.search.settings import Filter

SCENE_CANDIDATES, SCENE_MATCHES = 32, 8
MOST_VERIFIED = 12


class Examined(NamedTuple):
    """What a query's copies are found by."""

    look: Look
    keypoints: Detected | None


def examine(reader: Reader, reading: Reading, with_keypoints: bool, memory: Memory | None = None) -> Examined:
    look = look_at(reader, reading)
    return Examined(look, detect(reader, reading, QUERY, memory) if with_keypoints else None)


class Query(NamedTuple):
    vector: np.ndarray
    probabilities: np.ndarray | None = None  # Of the filter's classes, where it is in use.
    examined: Examined | None = None


class Ranking(NamedTuple):
    rows: np.ndarray
    distances: np.ndarray
    relations: dict[int, Relation]


def class_tiers(probabilities: np.ndarray | None, by: Filter, n_classes: int) -> np.ndarray:
    """A tier for each class, and a last one for pictures in none. The rows of one tier compete on distance."""
    tiers = np.zeros(n_classes + 1, np.int64)
    if by == "none" or probabilities is None or np.ptp(probabilities) == 0:
        return tiers
    if by == "hard":
        return (np.arange(n_classes + 1) != probabilities.argmax()).astype(np.int64)
    if by == "soft":
        tiers[:] = n_classes
    # Under `auto`, pictures that the filter knows nothing of stay in the first tier.
    tiers[: len(probabilities)] = np.unique(-probabilities, return_inverse=True)[1]
    return tiers


def first_of_sort(keys: np.ndarray, count: int) -> np.ndarray:
    """The first `count` of a stable sort, without sorting the rest."""
    if count >= len(keys):
        return np.argsort(keys, kind="stable")
    candidates = np.flatnonzero(keys <= np.partition(keys, count - 1)[count - 1])
    return candidates[np.argsort(keys[candidates], kind="stable")[:count]]


@dataclass(frozen=True)
class Ranker:
    """Without a `verifier`, nothing is taken for a copy but a picture with the very same vector."""

    distances: Distances
    n_classes: int
    matcher: Matcher | None = None
    verifier: Verifier | None = None

    def _leads(self, queries: Sequence[Query], by: Filter) -> list[Leads]:
        found = [query.examined.keypoints for query in queries if query.examined and query.examined.keypoints]
        if by == "auto" and self.matcher and found:
            return self.matcher.leads(parallel_map(self.matcher.codebook.landmarks, found))
        return [Leads([], np.empty(0, np.int64)) for _ in queries]

    def _pools(self, queries: Sequence[Query], tiers: np.ndarray, by: Filter, top: int) -> list[np.ndarray | None]:
        vectors = np.stack([query.vector for query in queries])
        if by != "auto" or not tiers.any():
            return list(self.distances.candidates(vectors, tiers, top))
        # A copy may be in any class, so the nearest without the filter are candidates too.
        pools = self.distances.candidates(np.vstack([vectors, vectors]), np.vstack([tiers, 0 * tiers]), top)
        pairs = zip(pools[: len(queries)], pools[len(queries) :], strict=True)
        return [None if one is None or other is None else np.append(one, other) for one, other in pairs]

    def _copies(self, query: Query, leads: Leads, rows: np.ndarray, distances: np.ndarray) -> list[int]:
        """Identical pictures, and then the other copies."""
        identical = [] if self.distances.trees else rows[distances == 0].tolist()
        if not (self.verifier and query.examined):
            return identical
        nearest = first_of_sort(distances, NEIGHBOURS)
        suspects = standing_out(rows[nearest], distances[nearest], self.distances.space)
        suspects = [row for row in suspects if row not in identical]
        overlaps = [one for one in leads.overlaps if one.row not in identical][:MOST_VERIFIED]
        return identical + self.verifier.copies(query.examined.look, overlaps, suspects)

    def _scenes(self, query: Query, leads: Leads, rows: np.ndarray, distances: np.ndarray) -> list[int]:
        """Pictures whose keypoints match, with most matches first."""
        if not (self.matcher and query.examined and query.examined.keypoints):
            return []
        nearest = rows[first_of_sort(distances, SCENE_CANDIDATES)]
        candidates = leads.joined_with(nearest)
        stored = Unpacked(self.matcher.segments.take("landmarks", candidates))
        counts = scene_matches(query.examined.keypoints, stored, self.matcher.codebook)
        for overlap in leads.overlaps:  # These include mirror images.
            place = np.searchsorted(candidates, overlap.row)
            counts[place] = max(counts[place], overlap.matches)
        order = np.argsort(-counts, kind="stable")
        return candidates[order[counts[order] >= SCENE_MATCHES]].tolist()

    def _related(self, query: Query, leads: Leads, rows: np.ndarray, distances: np.ndarray) -> dict[int, Relation]:
        related: dict[int, Relation] = dict.fromkeys(self._copies(query, leads, rows, distances), "copy")
        for row in self._scenes(query, leads, rows, distances):
            related.setdefault(row, "scene")
        return related

    def rank(self, queries: Sequence[Query], by: Filter, top: int) -> list[Ranking]:
        segments = self.distances.segments
        tiers = np.stack([class_tiers(query.probabilities, by, self.n_classes) for query in queries])
        leads = self._leads(queries, by)
        pools = self._pools(queries, tiers, by, top)
        self.distances.prepare()

        def rank_one(number: int) -> Ranking:
            query, pool = queries[number], pools[number]
            if pool is not None:
                pool = leads[number].joined_with(pool)
            rows = segments.present if pool is None else pool
            distances = self.distances.to(query.vector, pool)
            related = self._related(query, leads[number], rows, distances) if by == "auto" else {}
            # A float32's bits sort as it does, where it is not negative.
            keys = tiers[number, segments.labels[rows]] << 32 | distances.view(np.uint32)
            keys[np.searchsorted(rows, list(related))] = np.arange(-len(related), 0)
            best = first_of_sort(keys, top)
            return Ranking(rows[best], distances[best], related)

        rankings = parallel_map(rank_one, range(len(queries)))
        segments.release()
        return rankings
