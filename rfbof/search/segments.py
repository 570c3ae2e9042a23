"""An index's pictures, in segments that never change. An update adds a segment, and lists the rows that are gone."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Literal

import numpy as np

from rfbof.core.mapped_file import Column
from rfbof.core.schema import require, within
from rfbof.core.threads import slices
from rfbof.methods.inverted_file import invert
from rfbof.search.landmarks import N_WORDS, PACKED, Unpacked

MOST_ROWS = 2**15  # Row numbers fit in two bytes, and a query's scores in the CPU's cache.
MOST_VALUES = 2**26
DIGEST_BYTES = 12
NO_CLASS = -1
UNKNOWN = -1  # In a stamp.
VECTOR_TYPE = np.dtype(np.float16)

RowKey = Literal["labels", "digests", "stamps", "vectors", "codes", "landmarks"]
Segment = Mapping[str, Column]


def rows_per_segment(width: int) -> int:
    return min(MOST_ROWS, max(1, MOST_VALUES // width))


def shrunk(vectors: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """As they are stored. A query is rounded alike, so that a picture is at a distance of 0 from itself."""
    if vectors.dtype == dtype:
        return vectors
    largest = np.finfo(dtype).max
    return vectors.clip(-largest, largest).astype(dtype)


def digest_rows(digests: Sequence[str]) -> np.ndarray:
    """Files' digests as rows of bytes. One that is missing is all zeros."""
    content = bytearray.fromhex("".join(digest.zfill(2 * DIGEST_BYTES) for digest in digests))
    return np.frombuffer(content, np.uint8).reshape(len(digests), DIGEST_BYTES)


def as_keys(digests: np.ndarray) -> list[bytes]:
    return np.ascontiguousarray(digests).view(f"V{DIGEST_BYTES}")[:, 0].tolist()


def build_segment(names: Sequence[str], rows: Mapping[RowKey, np.ndarray]) -> dict[str, Column]:
    """With the inverted file of any landmarks."""
    encoded = [os.fsencode(name) + b"\0" for name in names]
    arrays = {str(key): values for key, values in rows.items()}
    arrays["names"] = np.frombuffer(b"".join(encoded), np.uint8)
    arrays["name_starts"] = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    if "landmarks" in rows:
        landmarks = Unpacked(rows["landmarks"])
        arrays["word_starts"], owners = invert(landmarks.starts, landmarks.words, N_WORDS)
        arrays["owners"] = owners.astype(np.uint16)
        # The constant keeps a picture with hardly any landmarks from leading on one chance word.
        arrays["lengths"] = np.sqrt(landmarks.counts + 30, dtype=np.float32)
    return {key: Column(values) for key, values in arrays.items()}


def check_segment(segment: Segment, width: int, code_width: int, has_landmarks: bool) -> None:
    """Types and shapes. Values are checked where they are read."""
    (n_rows,) = segment["labels"].shape
    require(0 < n_rows <= MOST_ROWS, "segment")
    expected: dict[str, tuple[type, tuple[int, ...]]] = {
        "labels": (np.int32, (n_rows,)),
        "digests": (np.uint8, (n_rows, DIGEST_BYTES)),
        "stamps": (np.int64, (n_rows, 3)),
        "vectors": (np.floating, (n_rows, width)),
        "names": (np.uint8, segment["names"].shape[:1]),
        "name_starts": (np.int64, (n_rows + 1,)),
    }
    if code_width:
        expected["codes"] = (np.int8, (n_rows, code_width))
    if has_landmarks:
        expected["landmarks"] = (np.uint8, (n_rows, PACKED.itemsize))
        expected["word_starts"] = (np.int32, (N_WORDS + 1,))
        expected["owners"] = (np.uint16, segment["owners"].shape[:1])
        expected["lengths"] = (np.float32, (n_rows,))
    require(set(segment) == set(expected), "columns")
    for key, (dtype, shape) in expected.items():
        require(np.issubdtype(segment[key].dtype, dtype) and segment[key].shape == shape, key)


class Segments:
    """Rows are numbered through all the segments. Those in `gone` keep their numbers, and are never found."""

    def __init__(
        self,
        parts: Sequence[Segment],
        gone: np.ndarray | None = None,
        reporting_damage: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        self.parts = list(parts)
        self.starts = np.cumsum([0, *(part["labels"].shape[0] for part in parts)])
        self.gone = np.empty(0, np.int64) if gone is None else gone
        self.reporting_damage = reporting_damage
        require(within(self.gone, self.starts[-1]), "rows")
        self.is_present = np.ones(self.starts[-1], bool)
        self.is_present[self.gone] = False

    def __len__(self) -> int:
        return len(self.present)

    def __iter__(self) -> Iterator[tuple[int, Segment]]:
        """Each segment, after the number of its first row."""
        return zip(self.starts.tolist(), self.parts, strict=False)

    @cached_property
    def present(self) -> np.ndarray:
        return np.flatnonzero(self.is_present)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.whole("labels")

    def whole(self, key: RowKey) -> np.ndarray:
        return np.concatenate([part[key].whole() for part in self.parts])

    def _by_segment(self, rows: np.ndarray) -> Iterator[tuple[Segment, np.ndarray, np.ndarray]]:
        """Each segment that holds some of the rows, their places in `rows`, and their places in it."""
        numbers = np.searchsorted(self.starts, rows, side="right") - 1
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            places = np.flatnonzero(numbers == number)
            yield self.parts[number], places, rows[places] - self.starts[number]

    def take(self, key: RowKey, rows: np.ndarray, dtype: type | None = None) -> np.ndarray:
        first = self.parts[0][key]
        out = np.empty((len(rows), *first.shape[1:]), dtype or first.dtype)
        for part, places, own in self._by_segment(rows):
            for some in slices(len(own), 4096):
                out[places[some]] = part[key].take(own[some])
        return out

    def names(self, rows: np.ndarray) -> list[str]:
        names = [""] * len(rows)
        for part, places, own in self._by_segment(rows):
            edges = part["name_starts"].checked(own, own + 2)
            starts, stops = edges[own], edges[own + 1] - 1
            with self.reporting_damage():
                require(within(np.concatenate([starts, stops, stops - starts]), part["names"].shape[0]), "names")
            text = part["names"].checked(starts, stops).data
            for place, start, stop in zip(places.tolist(), starts.tolist(), stops.tolist(), strict=True):
                names[place] = os.fsdecode(bytes(text[start:stop]))
        return names

    def release(self) -> None:
        for part in self.parts:
            for column in part.values():
                column.release()


def in_memory(names: Sequence[str], rows: Mapping[RowKey, np.ndarray]) -> Segments:
    runs = slices(len(names), MOST_ROWS)
    return Segments([build_segment(names[run], {key: values[run] for key, values in rows.items()}) for run in runs])
