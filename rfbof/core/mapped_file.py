"""A file of arrays that is mapped instead of read, and grows by appending. An index is one.

A header of fixed size points to a JSON manifest, which says where the arrays lie. A writer appends arrays and a new
manifest, and only then changes the header. So a reader never sees half an update, and a killed writer costs nothing.
Each array is followed by a checksum for each of its pages, and a page is checked when it is first used.
"""

import math
import mmap
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, BinaryIO, Literal

import numpy as np
from pydantic import Field

from rfbof.core.files import naming, replacing
from rfbof.core.schema import Settings, require
from rfbof.core.storage import FORMAT_VERSION, MAPPED_MAGIC, check_format, reporting_damage

HEADER = struct.Struct(f"<{len(MAPPED_MAGIC)}sIQQI")  # Magic, format, and the manifest's offset, length and checksum.
CHECKSUM = struct.Struct("<I")
PAGE_BYTES = 4096
ALIGNMENT = 64
SMALL_FILE_BYTES = 32 * 2**20  # Such a file is simply read, and checked whole.

Size = Annotated[int, Field(ge=0, lt=2**48)]


class Extent(Settings):
    """Where an array lies."""

    offset: Size
    dtype: Literal["|u1", "|i1", "<u2", "<i4", "<i8", "<f2", "<f4"]
    shape: Annotated[tuple[Size, ...], Field(min_length=1)]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


def _page_checksums(content: np.ndarray, pages: np.ndarray) -> np.ndarray:
    view = content.data
    starts = (pages * PAGE_BYTES).tolist()
    return np.array([zlib.crc32(view[start : start + PAGE_BYTES]) for start in starts], "<u4")


def _as_bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8)


class Column:
    """An array whose rows are asked for before they are used. This one is in memory, and needs no check."""

    def __init__(self, values: np.ndarray) -> None:
        self.shape = values.shape
        self.dtype = values.dtype
        self._values = values

    def checked(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """The whole array, of which only these ranges of rows may be read."""
        return self._values

    def span(self, start: int, stop: int) -> np.ndarray:
        return self.checked(np.array([start]), np.array([min(stop, self.shape[0])]))[start:stop]

    def whole(self) -> np.ndarray:
        return self.span(0, self.shape[0])

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.checked(rows, rows + 1)[rows]

    def release(self) -> None:
        """Stop counting the pages that were read as this process's memory."""


class _MappedColumn(Column):
    def __init__(self, file: "MappedFile", extent: Extent) -> None:
        n_pages = math.ceil(extent.nbytes / PAGE_BYTES)
        values = np.frombuffer(file.buffer, extent.dtype, math.prod(extent.shape), extent.offset)
        super().__init__(values.reshape(extent.shape))
        self._file = file
        self._extent = extent
        self._checksums = np.frombuffer(file.buffer, "<u4", n_pages, extent.offset + extent.nbytes)
        self._is_checked = np.zeros(n_pages, bool)
        self._is_all_checked = not n_pages

    def _pages(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        row_bytes = self._extent.nbytes // self.shape[0]
        first = starts.astype(np.int64) * row_bytes // PAGE_BYTES
        counts = -(-stops.astype(np.int64) * row_bytes // PAGE_BYTES) - first
        return np.repeat(first - (counts.cumsum() - counts), counts) + np.arange(counts.sum())

    def checked(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        if not self._is_all_checked:
            pages = self._pages(starts, stops)
            pages = pages[~self._is_checked[pages]]
            if len(pages):
                with self._file.reporting_damage():
                    found = _page_checksums(_as_bytes(self._values), pages)
                    require(np.array_equal(found, self._checksums[pages]), "checksum")
                self._is_checked[pages] = True
                self._is_all_checked = bool(self._is_checked.all())
        return self._values

    def release(self) -> None:
        self._file.release(self._extent)


class MappedFile:
    """The file as it was when it was opened, whatever is appended or put in its place afterwards."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._columns: list[Column] = []
        with path.open("rb") as file, self.reporting_damage():
            header = file.read(HEADER.size)
            require(file.read(CHECKSUM.size) == CHECKSUM.pack(zlib.crc32(header)), "header")
            _, self.format, offset, length, checksum = HEADER.unpack(header)
            check_format(path, self.format)
            self.length = offset + length
            require(self.length <= os.fstat(file.fileno()).st_size, "length")
            self.is_small = self.length <= SMALL_FILE_BYTES
            file.seek(0)
            self.buffer: bytes | mmap.mmap = (
                file.read(self.length) if self.is_small else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            )
            self.manifest = self.buffer[offset : self.length]
            require(zlib.crc32(self.manifest) == checksum, "manifest")

    @contextmanager
    def reporting_damage(self) -> Iterator[None]:
        with reporting_damage(self.path, "index"):
            yield

    def column(self, extent: Extent) -> Column:
        column = _MappedColumn(self, extent)
        self._columns.append(column)
        if self.is_small:
            column.whole()
        return column

    def check_whole(self) -> None:
        for column in self._columns:
            column.whole()
            column.release()

    def release(self, extent: Extent) -> None:
        if isinstance(self.buffer, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            start = extent.offset - extent.offset % mmap.PAGESIZE
            self.buffer.madvise(mmap.MADV_DONTNEED, start, extent.offset + extent.nbytes - start)


class Writer:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def add(self, array: np.ndarray) -> Extent:
        array = np.ascontiguousarray(array)
        self._file.write(bytes(-self._file.tell() % ALIGNMENT))
        extent = Extent.model_validate({"offset": self._file.tell(), "dtype": array.dtype.str, "shape": array.shape})
        content = _as_bytes(array)
        self._file.write(content.data)
        self._file.write(_page_checksums(content, np.arange(math.ceil(len(content) / PAGE_BYTES))).tobytes())
        return extent

    def _sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())

    def commit(self, manifest: bytes) -> None:
        """The last step. Nothing that was added counts until now."""
        header = HEADER.pack(MAPPED_MAGIC, FORMAT_VERSION, self._file.tell(), len(manifest), zlib.crc32(manifest))
        self._file.write(manifest)
        self._sync()
        self._file.seek(0)
        self._file.write(header + CHECKSUM.pack(zlib.crc32(header)))
        self._sync()


@contextmanager
def writing(path: Path) -> Iterator[Writer]:
    """A new file, which takes the place of any other once it is whole."""
    with replacing(path) as file:
        file.write(bytes(HEADER.size + CHECKSUM.size))
        yield Writer(file)


@contextmanager
def appending(opened: MappedFile) -> Iterator[Writer]:
    """The caller must be the only writer since the file was opened."""
    with naming(opened.path), opened.path.open("r+b") as file:
        file.truncate(opened.length)  # What a stopped writer left.
        file.seek(opened.length)
        yield Writer(file)
