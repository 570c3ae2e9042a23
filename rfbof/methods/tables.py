"""The training pictures' vectors: floats where they are few, and packed where they are many."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from rfbof.classifiers.packed import PackedRun, PackedTable, Table, pack_run
from rfbof.core.checkpoints import Checkpoints, Shelf
from rfbof.core.progress import timed
from rfbof.core.schema import Floats2D, Record
from rfbof.core.stages import Memory
from rfbof.data.passes import resumable_runs
from rfbof.descriptors.part import Description
from rfbof.descriptors.training_set import LabelledPictures
from rfbof.methods.encoder import Encoder
from rfbof.methods.encoding import encode_rows

TABLE_BYTES = 2**30  # Floats that are held at once. A table that alone is larger is packed.
RUN_PICTURES = 256
# A packed run is read as tiles, which should be tall. One of floats is only copied, and a small one reuses its memory.
PACKED_RUN_VALUES, FLOAT_RUN_VALUES = 2**25, 2**21


class Run(Record):
    """Some pictures' rows, by mirroring and then by encoder. Each is floats or packed."""

    views: tuple[tuple[Floats2D | PackedRun, ...], ...]


def float_bytes(encoder: Encoder, n_pictures: int, mirror: bool) -> int:
    return np.float32().nbytes * (1 + mirror) * n_pictures * encoder.width


def _join(encoders: Sequence[Encoder], is_packed: bool, pictures: list[list[list[Description]]]) -> Run:
    def rows(view: int, place: int) -> np.ndarray | PackedRun:
        vectors = [views[view][place].vector for views in pictures]
        return pack_run(vectors, encoders[place].layout()) if is_packed else np.stack(vectors)

    views = range(len(pictures[0]))
    return Run.model_construct(views=tuple(tuple(rows(view, i) for i in range(len(encoders))) for view in views))


def training_tables(
    encoders: Sequence[Encoder],
    pictures: LabelledPictures,
    mirror: bool,
    memory: Memory | None,
    checkpoints: Checkpoints | None,
) -> list[Table]:
    """With `mirror`, a row for each mirrored picture follows the others. One that is to be packed must come alone."""
    n_pictures = len(pictures.images)
    n_rows = (1 + mirror) * n_pictures
    is_packed = float_bytes(encoders[0], n_pictures, mirror) > TABLE_BYTES
    tables: list[Table] = [
        PackedTable(n_rows, one.layout()) if is_packed else np.empty((n_rows, one.width), np.float32)
        for one in encoders
    ]
    if is_packed and memory:  # Too few of so many pictures' descriptors would fit to be worth the memory.
        memory.retain(lambda _: False)
        memory = None
    run_values = PACKED_RUN_VALUES if is_packed else FLOAT_RUN_VALUES
    size = min(max(run_values // sum(one.width for one in encoders), 1), RUN_PICTURES)
    work_on = partial(encode_rows, encoders, pictures.images, memory=memory, training=True, mirror=mirror)
    shelf = Shelf(checkpoints, Run, pictures.key) if checkpoints else None
    join = partial(_join, encoders, is_packed)
    with timed("describe and pool"):
        for numbers, run in resumable_runs(n_pictures, size, work_on, join, shelf, "describing"):
            for first, view in zip(range(0, n_rows, n_pictures), run.views, strict=True):
                rows = slice(first + numbers.start, first + numbers.stop)
                for table, own in zip(tables, view, strict=True):
                    table[rows] = own  # type: ignore[assignment]  # Each kind of table gets its kind of run.
    return tables
