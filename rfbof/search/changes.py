"""Finding which pictures are new to an index, and describing those. An unchanged file is not even opened."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from rfbof.core.cluster import current_cluster
from rfbof.core.progress import bar
from rfbof.core.stages import Memory
from rfbof.core.threads import job_count, parallel_map, slices
from rfbof.data.datasets import Dataset
from rfbof.data.images import Reader, Reading
from rfbof.data.screening import file_digest, file_stamp
from rfbof.methods.encoding import encode_batches
from rfbof.search.describer import Describer
from rfbof.search.draft import Draft
from rfbof.search.landmarks import STORED, LandmarkCodebook, detect
from rfbof.search.segments import (
    NO_CLASS,
    UNKNOWN,
    VECTOR_TYPE,
    RowKey,
    Segments,
    as_keys,
    digest_rows,
    shrunk,
)

MISSING = -1
PICTURES_PER_THREAD, BYTES_PER_THREAD = 64, 50 * 10**6  # In a batch. No checkpoint comes inside one.
MOST_PICTURES = 1024
CLOCK_TICK_NS = 2 * 10**9  # FAT's. A file can change again within one tick and keep its times.


class Survey:
    """A dataset's files as they are now."""

    def __init__(self, dataset: Dataset) -> None:
        self.names = [example.image for example in dataset.examples]
        self.paths = dataset.paths()
        began = time.time_ns()
        self.stamps = np.array(list(map(file_stamp, self.paths)), np.int64)
        self.sizes = self.stamps[:, 0]
        self._is_settled = np.abs(self.stamps[:, 2] - began) > CLOCK_TICK_NS

    def stamps_to_store(self, numbers: np.ndarray) -> np.ndarray:
        stamps = self.stamps[numbers]
        stamps[~self._is_settled[numbers], 1:] = UNKNOWN
        return stamps

    def rows_in(self, segments: Segments) -> np.ndarray:
        """The row that has each file's name, or MISSING."""
        by_name = dict(zip(segments.names(segments.present), segments.present.tolist(), strict=True))
        return np.array([by_name.get(name, MISSING) for name in self.names])

    def unchanged_rows(self, segments: Segments, rows: np.ndarray) -> np.ndarray:
        """Those of `rows` that also have the file's stamp."""
        is_same = (segments.whole("stamps")[rows] == self.stamps).all(axis=1) & (self.stamps[:, 2] != UNKNOWN)
        return np.where(is_same, rows, MISSING)

    def batches(self, numbers: np.ndarray) -> list[np.ndarray]:
        usual_size = max(1, int(self.sizes[numbers].mean())) if len(numbers) else 1
        size = job_count() * np.clip(BYTES_PER_THREAD // usual_size, 2, PICTURES_PER_THREAD)
        return [
            numbers[run]
            for run in slices(len(numbers), MOST_PICTURES if current_cluster() else min(size, MOST_PICTURES))
        ]

    def has_changed(self, number: int) -> bool:
        return file_stamp(self.paths[number]) != tuple(self.stamps[number].tolist())


def _landmarks(codebook: LandmarkCodebook, reading: Reading, memory: Memory, reader: Reader) -> np.ndarray:
    return codebook.packed(detect(reader, reading, STORED, memory))


@dataclass
class Describing:
    """Adds pictures to a draft. Bytes that the `known` segments hold, under any name, are not described again."""

    survey: Survey
    describer: Describer
    known: Segments
    draft: Draft
    memory: Memory
    unreadable: list[str] = field(default_factory=list)
    described: list[bytes] = field(default_factory=list)  # Their digests.

    @cached_property
    def _rows_by_digest(self) -> dict[bytes, int]:
        digests = as_keys(self.known.whole("digests")) if self.known.parts else []
        return {digest: row for row, digest in enumerate(digests) if any(digest)}

    def _copied(self, rows: np.ndarray) -> dict[RowKey, np.ndarray]:
        content: dict[RowKey, np.ndarray] = {"vectors": self.known.take("vectors", rows, np.float32)}
        if self.describer.codebook:
            content["landmarks"] = self.known.take("landmarks", rows)
        return content

    def _encoded(self, numbers: np.ndarray) -> tuple[np.ndarray, dict[RowKey, np.ndarray]]:
        """Which of the pictures can be read, and the content of those."""
        paths = [self.survey.paths[number] for number in numbers]
        encoder, codebook = self.describer.encoder, self.describer.codebook
        extra = partial(_landmarks, codebook, encoder.reading, self.memory) if codebook else None
        batches = encode_batches([encoder], paths, self.memory, extra=extra)
        pictures = [picture for batch in batches for picture in batch]
        self.unreadable += [str(picture.error) for picture in pictures if picture.error]
        readable = [picture for picture in pictures if not picture.error]
        content: dict[RowKey, np.ndarray] = {"vectors": np.array([one.descriptions[0].vector for one in readable])}
        if self.describer.codebook:
            content["landmarks"] = np.array([one.extra for one in readable])
        return np.array([not picture.error for picture in pictures], bool), content

    def _add(self, numbers: np.ndarray, digests: np.ndarray, content: dict[RowKey, np.ndarray]) -> np.ndarray:
        """Returns the pictures' rows in the draft."""
        rows = len(self.draft) + np.arange(len(numbers))
        if len(numbers):
            stamps = self.survey.stamps_to_store(numbers)
            # A file that changed meanwhile may have the digest of one version and the vector of another.
            has_changed = list(map(self.survey.has_changed, numbers))
            digests[has_changed] = 0
            stamps[has_changed, 1:] = UNKNOWN
            content["vectors"] = shrunk(content["vectors"], VECTOR_TYPE)
            content |= {"labels": np.full(len(numbers), NO_CLASS, np.int32), "digests": digests, "stamps": stamps}
            self.draft.add([self.survey.names[number] for number in numbers], content)
        return rows

    def _add_batch(self, numbers: np.ndarray) -> np.ndarray:
        paths: Sequence[str] = [self.survey.paths[number] for number in numbers]
        by_task = parallel_map(lambda run: list(map(file_digest, paths[run])), slices(len(paths), 16))
        digests = digest_rows([digest for some in by_task for digest in some])
        sources = np.array([self._rows_by_digest.get(digest, MISSING) for digest in as_keys(digests)])
        rows = np.full(len(numbers), MISSING)
        if len(seen := np.flatnonzero(sources != MISSING)):
            rows[seen] = self._add(numbers[seen], digests[seen], self._copied(sources[seen]))
        unseen = np.flatnonzero(sources == MISSING)
        is_readable, content = self._encoded(numbers[unseen])
        new = unseen[is_readable]
        self.described += as_keys(digests[new])
        rows[new] = self._add(numbers[new], digests[new], content)
        return rows

    def add(self, numbers: np.ndarray) -> np.ndarray:
        """The draft's row for each of these pictures, or MISSING for one that cannot be read."""
        rows = [np.empty(0, int)]
        with bar("indexing", len(numbers), "image") as progress:
            for batch in self.survey.batches(numbers):
                rows.append(self._add_batch(batch))
                progress.update(len(batch))
        return np.concatenate(rows)
