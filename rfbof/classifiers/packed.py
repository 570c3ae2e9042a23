"""A training table that is too large for floats, in a bounded amount of memory.

It is cut into runs of rows, and each run into one tile for each piece of the columns. A tile holds a histogram's roots
or another block's values. If few of those are not 0, it lists them exactly. Otherwise each takes a byte, between its
column's extremes in that tile, which is off by about 1% of the column's spread. Runs past the bound wait in a
temporary file.
"""

import tempfile
import threading
import weakref
from collections.abc import Sequence
from typing import IO, NamedTuple

import numpy as np

from rfbof.classifiers.pieces import Piece, pieces_of, rooted
from rfbof.core.errors import RfbofError
from rfbof.core.files import cache_folder, naming
from rfbof.core.limits import check_disk
from rfbof.core.schema import Bytes1D, Ints1D, Record
from rfbof.core.simd import kernel
from rfbof.core.threads import parallel_map
from rfbof.descriptors.layout import Block, layout_width

MEMORY_BYTES = 2**30
ENTRY_BYTES = 8  # A listed value with its place, or a column's lowest value with its step.
f32, u64 = np.float32, np.uint64


def _full_size(n_rows: int, width: int) -> int:
    """Of a tile of bytes. One that is smaller is a list."""
    return ENTRY_BYTES * (width + -(-n_rows * width // ENTRY_BYTES))


@kernel
def _to_levels(values: np.ndarray, low: np.ndarray, step: np.ndarray, levels: np.ndarray) -> None:
    width, high = u64(values.shape[1]), values[0].copy()
    low[:] = high
    for i in range(len(values)):
        for k in range(width):
            low[k], high[k] = min(low[k], values[i, k]), max(high[k], values[i, k])
    step[:] = high / f32(255) - low / f32(255)
    per_step = f32(1) / np.maximum(step, f32(1e-30))
    for i in range(len(values)):
        for k in range(width):
            levels[i, k] = np.int32(min((values[i, k] - low[k]) * per_step[k] + f32(0.5), f32(255)))


@kernel
def _from_levels(
    low: np.ndarray, step: np.ndarray, levels: np.ndarray, scale: np.ndarray, shift: np.ndarray, out: np.ndarray
) -> None:
    gain, offset = step * scale, low * scale - shift
    for i in range(len(levels)):
        for k in range(u64(len(gain))):
            out[i, k] = f32(levels[i, k]) * gain[k] + offset[k]


@kernel
def _from_list(entries: np.ndarray, scale: np.ndarray, shift: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        for k in range(u64(len(shift))):
            out[i, k] = -shift[k]
    for place, value in zip(entries[0], entries[1].view(np.float32)):  # noqa: B905  # Numba has no `strict`.
        row, column = divmod(place, len(shift))
        out[row, column] = value * scale[column] - shift[column]


def _parts(tile: np.ndarray, n_rows: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    low, step = tile[: ENTRY_BYTES * width].view(np.float32).reshape(2, width)
    return low, step, tile[ENTRY_BYTES * width :][: n_rows * width].reshape(n_rows, width)


def _pack_tile(values: np.ndarray) -> np.ndarray:
    size, is_listed = _full_size(*values.shape), values.ravel() != 0
    if ENTRY_BYTES * np.count_nonzero(is_listed) < size:
        places = np.flatnonzero(is_listed)
        return np.concatenate([places.astype(np.int32), values.ravel()[places].view(np.int32)]).view(np.uint8)
    tile = np.zeros(size, np.uint8)
    _to_levels(values, *_parts(tile, *values.shape))
    return tile


class PackedRun(Record):
    """Tile t is `content[starts[t]:starts[t + 1]]`."""

    content: Bytes1D
    starts: Ints1D


def pack_run(vectors: Sequence[np.ndarray], layout: Sequence[Block]) -> PackedRun:
    def pack(piece: Piece) -> np.ndarray:
        # A piece at a time, since fresh memory for all the vectors would be slow to get.
        own = np.array([vector[piece.columns] for vector in vectors])
        return _pack_tile(rooted(own, piece._replace(columns=slice(0, piece.width))))

    tiles = parallel_map(pack, pieces_of(layout))
    return PackedRun(content=np.concatenate(tiles), starts=np.cumsum([0, *map(len, tiles)], dtype=np.int32))


class _Kept(NamedTuple):
    rows: slice
    starts: list[int]
    content: np.ndarray | int  # Or where that is in the file.


class PackedTable:
    """Its runs are set in any order, and then it is only read."""

    def __init__(self, n_rows: int, layout: Sequence[Block]) -> None:
        self.shape = n_rows, layout_width(layout)
        self.bytes_in_memory = 0
        self._pieces = pieces_of(layout)
        self._runs: dict[int, _Kept] = {}
        self._file: IO[bytes] | None = None
        self._seeking = threading.Lock()

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def runs(self) -> list[slice]:
        return [self._runs[start].rows for start in sorted(self._runs)]

    def _open_file(self, need: float) -> IO[bytes]:
        folder = cache_folder()
        job, remedy = f"Training on {len(self):,} images", "Set RFBOF_CACHE to a folder with room for that."
        try:
            folder.mkdir(parents=True, exist_ok=True)
            check_disk(need, folder, job, remedy)
            file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115  # It lives as long as the table.
        except OSError as error:
            raise RfbofError(f"{job} needs a temporary file in {folder} ({error.strerror}). {remedy}") from error
        weakref.finalize(self, file.close)
        return file

    def _spill(self, content: np.ndarray) -> int:
        self._file = self._file or self._open_file(len(content))
        with naming(cache_folder()):
            offset = self._file.seek(0, 2)
            self._file.write(content.data)
            self._file.flush()
        return offset

    def __setitem__(self, rows: slice, run: PackedRun) -> None:
        size = len(run.content)
        # The first run stands for all, so that too small a disk is found at the start.
        if not self._runs and (excess := size * len(self) / (rows.stop - rows.start) - MEMORY_BYTES) > 0:
            self._file = self._open_file(excess)
        fits = self.bytes_in_memory + size <= MEMORY_BYTES
        self.bytes_in_memory += size if fits else 0
        self._runs[rows.start] = _Kept(rows, run.starts.tolist(), run.content if fits else self._spill(run.content))

    def _tile(self, run: _Kept, piece: Piece) -> np.ndarray:
        start, stop = run.starts[piece.number : piece.number + 2]
        if isinstance(run.content, np.ndarray):
            return run.content[start:stop]
        assert self._file
        tile = np.empty(stop - start, np.uint8)
        with self._seeking:
            self._file.seek(run.content + start)
            self._file.readinto(tile.data)  # type: ignore[attr-defined]
        return tile

    def rescaled(self, rows: slice, piece: Piece, scale: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """As for a table of floats. `rows` are whole runs."""
        first, last, _ = rows.indices(len(self))
        out = np.empty((last - first, piece.width), np.float32)
        start = first
        while start < last:
            run = self._runs[start]
            tile, target = self._tile(run, piece), out[start - first : run.rows.stop - first]
            if len(tile) < _full_size(len(target), piece.width):
                _from_list(tile.view(np.int32).reshape(2, -1), scale, shift, target)
            else:
                _from_levels(*_parts(tile, len(target), piece.width), scale, shift, target)
            start = run.rows.stop
        return out

    def take(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> np.ndarray:
        """Some rows and columns as floats, or all of either. Both are in ascending order."""
        rows = np.arange(len(self)) if rows is None else rows
        columns = np.arange(self.shape[1]) if columns is None else columns
        out = np.empty((len(rows), len(columns)), np.float32)
        runs = [(run, slice(*np.searchsorted(rows, [run.start, run.stop]))) for run in self.runs]

        def fill(piece: Piece) -> None:
            across = slice(*np.searchsorted(columns, [piece.columns.start, piece.columns.stop]))
            own = columns[across] - piece.columns.start
            unscaled = np.ones(piece.width, np.float32), np.zeros(piece.width, np.float32)
            for run, down in runs if len(own) else ():
                values = self.rescaled(run, piece, *unscaled).take(rows[down] - run.start, axis=0).take(own, axis=1)
                out[down, across] = values * np.abs(values) if piece.is_rooted else values

        parallel_map(fill, self._pieces)
        return out


Table = np.ndarray | PackedTable


def take_rows(table: Table, rows: np.ndarray) -> np.ndarray:
    return table.take(rows) if isinstance(table, PackedTable) else table[rows]
