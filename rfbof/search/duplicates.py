"""Groups of copies among an index's pictures. Each searches the rest, and every pair is verified on its pixels."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rfbof.core.errors import RfbofError
from rfbof.core.progress import bar
from rfbof.core.threads import parallel_map, slices
from rfbof.data.groups import join_linked, members_of, number_groups
from rfbof.data.images import Reader, Reading, UnreadableImage
from rfbof.data.screening import file_digest
from rfbof.search.codes import fit_coder, nearest_codes
from rfbof.search.copies import NEIGHBOURS, Verifier, standing_out
from rfbof.search.index import Index
from rfbof.search.landmarks import unpack
from rfbof.search.matching import Matcher, Overlap
from rfbof.search.ranking import first_of_sort
from rfbof.search.segments import Segments, as_keys, in_memory

PICTURES_AT_ONCE = 512
CANDIDATES = 48
MOST_VERIFIED = 6
CODER_ROWS = 2000


class Copy(NamedTuple):
    image: str
    pixels: int
    bytes: int
    is_identical: bool  # To an earlier file of its group.


@dataclass(frozen=True)
class Duplicates:
    groups: list[list[Copy]]
    unreadable: list[str]


class _Neighbours:
    """Copies with too few landmarks still have nearly equal vectors. Codes find those among any number."""

    def __init__(self, index: Index, distinct: Segments) -> None:
        self.distances = index.ranker().distances
        self.segments = distinct
        self.coded = distinct
        if not index.scales.coder:
            vectors = distinct.whole("vectors").astype(np.float32)
            coder = fit_coder(vectors[:: max(1, len(vectors) // CODER_ROWS)], index.scales.space)
            coded = in_memory(
                [""] * len(vectors), {"labels": distinct.labels, "codes": coder.codes(vectors, index.scales.space)}
            )
            self.coded = Segments(coded.parts, distinct.gone)
        self.n_tiers = len(index.label_names) + 1

    def suspects(self, rows: np.ndarray) -> list[list[int]]:
        tiers = np.zeros((len(rows), self.n_tiers), np.int64)
        pools = nearest_codes(self.coded, self.coded.take("codes", rows), tiers, CANDIDATES)
        vectors = self.segments.take("vectors", rows, np.float32)

        def suspects_of(number: int) -> list[int]:
            others = pools[number][pools[number] != rows[number]]
            distances = self.distances.to(vectors[number], others)
            nearest = first_of_sort(distances, NEIGHBOURS)
            return standing_out(others[nearest], distances[nearest], self.distances.space)

        return parallel_map(suspects_of, range(len(rows)))


def _candidates(index: Index, distinct: Segments) -> Iterator[dict[int, tuple[list[Overlap], list[int]]]]:
    """A batch at a time: for each row, the overlaps and suspects to verify. No pair comes twice in the same way."""
    neighbours = _Neighbours(index, distinct)
    matcher = index.describer.codebook and Matcher(distinct, index.describer.codebook)
    suspected: set[frozenset[int]] = set()
    for run in slices(len(distinct), PICTURES_AT_ONCE):
        rows = distinct.present[run]
        overlaps: list[list[Overlap]] = [[] for _ in rows]
        if matcher:
            leads = matcher.leads(list(map(unpack, distinct.take("landmarks", rows))), rows)
            overlaps = [own.overlaps for own in leads]
        batch = {}
        for row, own, suspects in zip(rows.tolist(), overlaps, neighbours.suspects(rows), strict=True):
            new = [other for other in suspects if frozenset((row, other)) not in suspected]
            suspected.update(frozenset((row, other)) for other in new)
            batch[row] = own[:MOST_VERIFIED], new
        distinct.release()
        yield batch


def _edited_pairs(index: Index, distinct: Segments, verifier: Verifier) -> set[tuple[int, int]]:
    pairs: set[tuple[int, int]] = set()

    def verify(task: tuple[int, tuple[list[Overlap], list[int]]]) -> set[tuple[int, int]]:
        row, (overlaps, suspects) = task
        overlaps = [one for one in overlaps if (one.row, row) not in pairs]
        look = verifier.look(row) if overlaps or suspects else None
        return {(row, other) for other in verifier.copies(look, overlaps, suspects)} if look else set()

    with bar("comparing", len(distinct), "image") as progress:
        for batch in _candidates(index, distinct) if len(distinct) > 1 else ():
            pairs.update(*parallel_map(verify, batch.items()))
            progress.update(len(batch))
    return pairs


def _identical_pairs(index: Index) -> np.ndarray:
    """A row (first, later) for each file with an earlier one's bytes. They are read, as the index may be stale."""
    rows = index.segments.present
    groups = number_groups(as_keys(index.segments.take("digests", rows)))
    repeated = np.flatnonzero(np.bincount(groups)[groups] > 1)
    digests = parallel_map(lambda place: file_digest(Path(index.root, index.images[place])), repeated)
    firsts: dict[str, int] = {}
    found = [
        (firsts.setdefault(digest, row), row)
        for digest, row in zip(digests, rows[repeated].tolist(), strict=True)
        if digest
    ]
    return np.array([pair for pair in found if pair[0] != pair[1]], np.int64).reshape(-1, 2)


def _listed(paths: list[str], reading: Reading, unreadable: list[str]) -> list[Copy]:
    """The largest first. A link to a file of the group is no copy: deleting the file would lose both."""
    measured: dict[str, Copy] = {}
    for path in sorted(paths, key=lambda path: Path(path).is_symlink()):
        reader = Reader(path)
        try:
            reader.check(reading)
            measured.setdefault(os.path.realpath(path), Copy(path, reader.area(), Path(path).stat().st_size, False))
        except (UnreadableImage, OSError) as error:
            unreadable.append(str(error))
    copies = sorted(measured.values(), key=lambda copy: (-copy.pixels, -copy.bytes, len(copy.image), copy.image))
    firsts: dict[str, Copy] = {}
    return [copy._replace(is_identical=firsts.setdefault(file_digest(copy.image), copy) != copy) for copy in copies]


def group_copies(index: Index) -> Duplicates:
    root = Path(index.root)
    if not root.is_dir():
        raise RfbofError(f"The indexed pictures are no longer in {root}. Run `rfbof index` on their new folder.")
    segments = index.segments
    identical = _identical_pairs(index)
    distinct = Segments(segments.parts, np.union1d(segments.gone, identical[:, 1]), segments.reporting_damage)
    verifier = Verifier(segments, root, index.encoder.reading)
    edited = np.array(sorted(_edited_pairs(index, distinct, verifier)), np.int64).reshape(-1, 2)
    linked, places = np.unique(np.vstack([identical, edited]), return_inverse=True)
    members = members_of(join_linked(np.arange(len(linked)), places.reshape(-1, 2))) if len(linked) else []
    unreadable = list(verifier.unreadable.values())

    def listed(own: np.ndarray) -> list[Copy]:
        paths = [str(root / name) for name in segments.names(linked[own])]
        return _listed(paths, index.encoder.reading.replace(side=16), unreadable)

    groups = [group for group in parallel_map(listed, members) if len(group) > 1]
    return Duplicates(sorted(groups, key=lambda group: (-len(group), group[0].image)), sorted(set(unreadable)))
