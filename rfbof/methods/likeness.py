"""Which pictures look alike, from their fingerprints.

No fixed threshold serves every dataset: machine parts that share an outline are all nearer than two crops of one
photo. So each of the two tests asks whether a pair stands out from what is usual around it.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from pydantic import model_validator

from rfbof.codebooks.lloyd import fit_words
from rfbof.core.schema import Bytes2D, Floats1D, Ints1D, Record, require, within
from rfbof.core.threads import parallel_map, slices
from rfbof.methods.fingerprints import FRAME_LEVELS, SIGNATURE_LENGTH, SIGNATURE_WIDTH, Fingerprint, Fingerprinter
from rfbof.methods.geometry import fit_similarity, rough_matches
from rfbof.methods.inverted_file import invert, rarity_of, shortlist

# Signatures are alike within this share of the distance to the neighbour of that rank. The second is for long bursts.
SHARES_BY_RANK = {16: 0.8, 48: 0.5}
NEIGHBOURS = max(SHARES_BY_RANK)
FURTHEST_RANK = 0.6  # In a small class or dataset, the rank is at most this share of the others.
CELL_PICTURES, CELLS_SEARCHED = 1500, 4
CANDIDATES = 16
LEAST_MATCHES = 8
OVER_BACKGROUND = 1.5
COMMON_RANK = 5  # What this many pictures share weakly is a design, such as the sign that a class is about.
SURE_MATCHES = 18


class Neighbours(NamedTuple):
    """For each query, the nearest of the collection by signature, nearest first. Spare places are infinitely far."""

    rows: np.ndarray
    distances: np.ndarray


def _nth_largest(counts: Iterable[int], rank: int) -> int:
    return sorted([*counts, *[0] * rank])[-rank]


def _directions(signatures: np.ndarray) -> np.ndarray:
    # Whole numbers, whose products float32 sums exactly, so that every CPU finds the same neighbours.
    return signatures.astype(np.float32) - 128


class Collection(Record):
    """Pictures' fingerprints. Picture i has the keypoints `starts[i]:starts[i + 1]`."""

    fingerprinter: Fingerprinter
    labels: Ints1D
    signatures: Bytes2D
    starts: Ints1D
    words: Ints1D
    frames: Bytes2D

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.labels) and within(self.labels, len(self.labels) + 2**20), "fingerprints")
        require(self.signatures.shape == (len(self.labels), SIGNATURE_WIDTH), "signatures")
        require(len(self.starts) == len(self.labels) + 1 and (np.diff(self.starts.tolist()) >= 0).all(), "keypoints")
        require(self.starts[0] == 0 and self.frames.shape == (self.starts[-1], 4), "keypoints")
        require(len(self.words) == len(self.frames) and within(self.words, self.fingerprinter.n_words), "words")
        return self

    @classmethod
    def of(cls, fingerprinter: Fingerprinter, fingerprints: Sequence[Fingerprint], labels: np.ndarray) -> Self:
        views = [fingerprint.own for fingerprint in fingerprints]
        return cls(
            fingerprinter=fingerprinter,
            labels=labels.astype(np.int32),
            signatures=np.stack([view.signature for view in views]),
            starts=np.cumsum([0, *(len(view.words) for view in views)], dtype=np.int32),
            words=np.concatenate([view.words for view in views]),
            frames=np.concatenate([view.frames for view in views]),
        )

    @cached_property
    def _cells(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """The centres and members of clusters of signatures. A query is compared with only a few of them."""
        count = len(self.labels) // CELL_PICTURES
        if count <= CELLS_SEARCHED:
            return np.zeros((1, SIGNATURE_WIDTH), np.float32), [np.arange(len(self.labels))]
        centres = _directions(fit_words(self.signatures, count, iterations=5, seed=0))
        nearest = (_directions(self.signatures) @ centres.T).argmax(axis=1)
        return centres, [np.flatnonzero(nearest == cell) for cell in range(count)]

    def neighbours(self, queries: Sequence[Fingerprint], are_own: bool) -> Neighbours:
        """With `are_own`, the queries are the collection's pictures, and none is its own neighbour."""
        own = _directions(np.stack([query.own.signature for query in queries]))
        mirrored = _directions(np.stack([query.mirrored.signature for query in queries]))
        centres, members = self._cells
        searched = np.argsort(-np.maximum(own @ centres.T, mirrored @ centres.T), axis=1, kind="stable")
        searched = searched[:, :CELLS_SEARCHED]
        rows = np.zeros((*searched.shape, NEIGHBOURS), np.int32)
        products = np.full(rows.shape, -np.inf, np.float32)

        def search(task: tuple[int, np.ndarray, np.ndarray]) -> None:
            cell, askers, places = task
            signatures = _directions(self.signatures[members[cell]]).T
            found = np.maximum(own[askers] @ signatures, mirrored[askers] @ signatures)
            if are_own:
                found[askers[:, None] == members[cell]] = -np.inf
            count = min(NEIGHBOURS, found.shape[1])
            best = np.argpartition(-found, count - 1, axis=1)[:, :count]
            rows[askers, places, :count] = members[cell][best]
            products[askers, places, :count] = np.take_along_axis(found, best, axis=1)

        tasks = []
        for cell in (cell for cell, rows_in_cell in enumerate(members) if len(rows_in_cell)):
            askers, places = np.nonzero(searched == cell)
            tasks += [(cell, askers[some], places[some]) for some in slices(len(askers), 256)]
        parallel_map(search, tasks, "comparing", "part")
        rows, products = rows.reshape(len(queries), -1), products.reshape(len(queries), -1)
        order = np.argsort(-products, axis=1, kind="stable")[:, :NEIGHBOURS]
        cosines = np.take_along_axis(products, order, axis=1) / SIGNATURE_LENGTH**2
        return Neighbours(np.take_along_axis(rows, order, axis=1), np.sqrt(np.maximum(2 - 2 * cosines, 0)))

    def reach(self, neighbours: Neighbours, labels: np.ndarray, are_own: bool) -> np.ndarray:
        """The scale comes from the picture's own class where that is nearer, so that a tight class is not one burst."""
        class_sizes = np.bincount(self.labels, minlength=labels.max() + 1)
        rank_in_class = np.ceil(FURTHEST_RANK * (class_sizes[labels] - are_own))
        is_classmate = self.labels[neighbours.rows] == labels[:, None]
        is_that_classmate = is_classmate & (is_classmate.cumsum(axis=1) == rank_in_class[:, None])
        class_scale = np.where(is_that_classmate, neighbours.distances, np.inf).min(axis=1)
        furthest = max(1, math.ceil(FURTHEST_RANK * (len(self.labels) - are_own)))
        reach = np.zeros(len(labels), np.float32)
        for rank, share in SHARES_BY_RANK.items():
            scale = np.minimum(neighbours.distances[:, min(rank, furthest) - 1], class_scale)
            reach = np.maximum(reach, share * np.minimum(scale, math.sqrt(2), dtype=np.float32))
        return reach

    @cached_property
    def _inverted_file(self) -> tuple[np.ndarray, ...]:
        """Each word's pictures and weight, and each picture's weight."""
        n_pictures = len(self.labels)
        word_starts, owners = invert(self.starts, self.words, self.fingerprinter.n_words)
        counts = np.diff(word_starts)
        rarity = rarity_of(counts, n_pictures)
        lengths = np.sqrt(np.bincount(owners, np.repeat(rarity, counts), n_pictures)).astype(np.float32)
        return word_starts, owners, rarity, lengths

    @cached_property
    def _frames(self) -> np.ndarray:
        return np.maximum(self.frames, 1) / FRAME_LEVELS

    def keypoint_matches(self, queries: Sequence[Fingerprint], are_own: bool) -> list[dict[int, int]]:
        """For each query, the rows that share some of its keypoints in one arrangement, and how many."""
        inverted_file, all_frames = self._inverted_file, self._frames

        def match(number: int) -> dict[int, int]:
            counts: dict[int, int] = {}
            for view in (view for view in queries[number] if len(view.words)):
                candidates, _ = shortlist(view.words, *inverted_file, number if are_own else -1, CANDIDATES)
                frames = view.frames / FRAME_LEVELS
                pairs = rough_matches(view.words, frames, candidates, self.starts, self.words, all_frames)
                for row in dict.fromkeys(pairs[:, 0].tolist()):
                    _, own, other = pairs[pairs[:, 0] == row].T
                    fit = fit_similarity(frames[own, :2], all_frames[other, :2])
                    counts[row] = max(counts.get(row, 0), fit.matches)
            return counts

        runs = slices(len(queries), 32)
        batches = parallel_map(lambda some: [match(n) for n in range(len(queries))[some]], runs, "matching", "part")
        return [counts for batch in batches for counts in batch]

    def least_matches(self, matches: Sequence[dict[int, int]], labels: np.ndarray) -> np.ndarray:
        """What other classes share with a picture is background, such as a fixture. The best may be a stray copy."""
        least = np.empty(len(labels), np.float32)
        for number, counts in enumerate(matches):
            foreign = (count for row, count in counts.items() if self.labels[row] != labels[number])
            over_background = OVER_BACKGROUND * _nth_largest(foreign, 2)
            over_design = min(OVER_BACKGROUND * _nth_largest(counts.values(), COMMON_RANK), SURE_MATCHES)
            least[number] = max(LEAST_MATCHES, over_background, over_design)
        return least


class Gallery(Record):
    """A collection, with what each picture's links are judged by. A model keeps that of its training pictures."""

    collection: Collection
    reach: Floats1D
    least_matches: Floats1D

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.reach) == len(self.least_matches) == len(self.collection.labels), "gallery")
        return self

    def look_alikes(self, queries: Sequence[Fingerprint], labels: np.ndarray) -> np.ndarray:
        """A row (query, picture) for each link from new pictures to these."""
        return _Comparison(self.collection, queries, labels, are_own=False).links(self.reach, self.least_matches)


class _Comparison:
    def __init__(
        self, collection: Collection, queries: Sequence[Fingerprint], labels: np.ndarray, are_own: bool
    ) -> None:
        self.neighbours = collection.neighbours(queries, are_own)
        self.reach = collection.reach(self.neighbours, labels, are_own)
        self.matches = collection.keypoint_matches(queries, are_own)
        self.least_matches = collection.least_matches(self.matches, labels)

    def links(self, other_reach: np.ndarray, other_least_matches: np.ndarray) -> np.ndarray:
        """The pairs that stand out as seen from both ends."""
        rows, distances = self.neighbours
        queries, places = np.nonzero(distances < np.minimum(self.reach[:, None], other_reach[rows]))
        links = list(zip(queries.tolist(), rows[queries, places].tolist(), strict=True))
        for query, counts in enumerate(self.matches):
            for row, count in counts.items():
                if count >= max(self.least_matches[query], other_least_matches[row]):
                    links.append((query, row))
        return np.array(links, np.int32).reshape(-1, 2)


def link_pictures(
    fingerprinter: Fingerprinter, fingerprints: Sequence[Fingerprint], labels: np.ndarray
) -> tuple[Gallery, np.ndarray]:
    """The pictures' gallery, and a row for each pair of them that looks alike."""
    collection = Collection.of(fingerprinter, fingerprints, labels)
    compared = _Comparison(collection, fingerprints, labels, are_own=True)
    gallery = Gallery(collection=collection, reach=compared.reach, least_matches=compared.least_matches)
    return gallery, compared.links(compared.reach, compared.least_matches)
