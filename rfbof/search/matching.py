"""Which indexed pictures share landmarks with a query, in places that one shift, turn and zoom explains."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rfbof.core.schema import require
from rfbof.core.threads import parallel_map, slices
from rfbof.methods.geometry import fit_similarity, rough_matches
from rfbof.methods.inverted_file import rarity_of, shortlist
from rfbof.search.landmarks import LandmarkCodebook, Landmarks, Unpacked
from rfbof.search.segments import Segment, Segments

SHORTLIST = 48  # For a query, and again for its mirror image.
MOST_POSTINGS = 4_000_000  # Past this many, a query's commonest words are left out of the shortlist.
VIEWS_AT_ONCE = 64
MOST_FITTED = 24
TOLERANCE = 3.0  # In pixels of the stored picture.
LEAST_MATCHES = 4
MIRROR = np.array([[-1, 0, 1], [0, 1, 0], [0, 0, 1]])


class Overlap(NamedTuple):
    """`transform` is 3×3. It carries the query onto the row's picture, with each taken as a unit square."""

    row: int
    matches: int
    transform: np.ndarray


class Leads(NamedTuple):
    overlaps: list[Overlap]  # Plain or mirrored, with most matches first.
    shortlist: np.ndarray  # The rows that share most words, best first.

    def joined_with(self, rows: np.ndarray) -> np.ndarray:
        """These rows and all that are leads, sorted and each once."""
        overlapping = np.array([one.row for one in self.overlaps], np.int64)
        return np.unique(np.concatenate([rows, self.shortlist, overlapping]))


class Matcher:
    def __init__(self, segments: Segments, codebook: LandmarkCodebook) -> None:
        self.segments = segments
        self.codebook = codebook

    def _word_starts(self, segment: Segment) -> np.ndarray:
        starts = segment["word_starts"].whole()
        with self.segments.reporting_damage():
            is_sorted = starts[0] == 0 and (starts[1:] >= starts[:-1]).all()
            require(is_sorted and starts[-1] == segment["owners"].shape[0], "inverted file")
        return starts

    @cached_property
    def _counts(self) -> np.ndarray:
        """How many pictures have each word."""
        return np.sum([np.diff(self._word_starts(segment)) for segment in self.segments.parts], axis=0)

    @cached_property
    def _rarity(self) -> np.ndarray:
        return rarity_of(self._counts, len(self.segments.is_present))

    def _telling_words(self, landmarks: Landmarks) -> np.ndarray:
        words = np.unique(landmarks.words)
        rarest_first = words[np.argsort(self._counts[words], kind="stable")]
        return np.sort(rarest_first[self._counts[rarest_first].cumsum() <= MOST_POSTINGS])

    def _shortlist_together(self, views: Sequence[Landmarks]) -> list[np.ndarray]:
        """One segment at a time for all the views, so that few of the inverted file's pages are in use at once."""
        words = list(map(self._telling_words, views))
        all_words = np.unique(np.concatenate(words))

        def scan(numbered: tuple[int, Segment]) -> list[tuple[np.ndarray, np.ndarray]]:
            first, segment = numbered
            starts = segment["word_starts"].whole()
            owners = segment["owners"].checked(starts[all_words], starts[all_words + 1])
            lengths = segment["lengths"].whole()
            lengths = np.where(self.segments.is_present[first:][: len(lengths)], lengths, np.float32(np.inf))
            found = [shortlist(own, starts, owners, self._rarity, lengths, -1, SHORTLIST) for own in words]
            segment["owners"].release()
            return [(first + rows, scores) for rows, scores in found]

        by_segment = parallel_map(scan, list(self.segments))
        shortlists = []
        for found in zip(*by_segment, strict=True):
            rows, scores = map(np.concatenate, zip(*found, strict=True))
            shortlists.append(rows[np.argsort(-scores, kind="stable")[:SHORTLIST]])
        return shortlists

    def _fit(self, view: Landmarks, rows: np.ndarray) -> list[Overlap]:
        stored = Unpacked(self.segments.take("landmarks", rows))
        frames = stored.frames()
        pairs = rough_matches(view.words, view.frames, np.arange(len(rows)), stored.starts, stored.words, frames)
        counts = np.bincount(pairs[:, 0])
        overlaps = []
        for place in np.argsort(-counts, kind="stable")[: min(MOST_FITTED, np.count_nonzero(counts))]:
            _, own, other = pairs[pairs[:, 0] == place].T
            fit = fit_similarity(view.frames[own, :2], frames[other, :2], TOLERANCE)
            if fit.matches >= LEAST_MATCHES:
                in_units = np.vstack([fit.transform * [*view.size, 1] / stored.sizes[place, :, None], [0, 0, 1]])
                overlaps.append(Overlap(int(rows[place]), fit.matches, in_units))
        return overlaps

    def leads(self, queries: Sequence[Landmarks], own_rows: np.ndarray | None = None) -> list[Leads]:
        """Queries that are indexed pictures give their `own_rows`, which are then left out."""
        views = [view for query in queries for view in (query, query.mirrored())]
        blocks = parallel_map(lambda block: self._shortlist_together(views[block]), slices(len(views), VIEWS_AT_ONCE))
        shortlists = [rows for block in blocks for rows in block]
        if own_rows is not None:
            shortlists = [rows[rows != own] for rows, own in zip(shortlists, np.repeat(own_rows, 2), strict=True)]

        def fit_both(number: int) -> Leads:
            plain, mirrored = (self._fit(views[i], shortlists[i]) for i in (2 * number, 2 * number + 1))
            both = plain + [one._replace(transform=one.transform @ MIRROR) for one in mirrored]
            best: dict[int, Overlap] = {}
            for one in sorted(both, key=lambda one: -one.matches):
                best.setdefault(one.row, one)
            return Leads(list(best.values()), shortlists[2 * number])

        return parallel_map(fit_both, range(len(queries)))
