"""Passes over pictures. One serves any number of encoders, and decodes and describes each picture once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from rfbof.core.errors import warn
from rfbof.core.progress import timed
from rfbof.core.stages import Memory
from rfbof.core.threads import job_count, parallel_map
from rfbof.data.images import Reader, UnreadableImage
from rfbof.data.sources import Source, as_source, source_name
from rfbof.descriptors.part import Description
from rfbof.descriptors.picture import Picture
from rfbof.descriptors.training_set import rows_of
from rfbof.methods.encoder import Encoder

Result = TypeVar("Result")

PICTURES_PER_THREAD = 64  # In a batch. Threads wait for each other at its end.


@dataclass(frozen=True)
class Encoded:
    """One picture: a description from each encoder, or the reason why there is none."""

    name: str
    descriptions: list[Description]
    error: UnreadableImage | None = None
    extra: Any = None


def _describe(
    encoders: Sequence[Encoder],
    reader: Reader,
    memory: Memory | None,
    is_mirrored: bool = False,
    row: int | None = None,
) -> list[Description]:
    readings = {encoder.reading for encoder in encoders}
    pictures = {reading: Picture(reader, reading, memory, is_mirrored=is_mirrored, row=row) for reading in readings}
    return [encoder.describe(pictures[encoder.reading]) for encoder in encoders]


def _warn_blank(name: str) -> None:
    warn(f"{name} is blank, tiny or very thin, so there is nothing in it to describe.")


def encode_batches(
    encoders: Sequence[Encoder],
    images: Iterable[Source],
    memory: Memory | None = None,
    *,
    strict: bool = False,
    extra: Callable[[Reader], Any] | None = None,
) -> Iterator[list[Encoded]]:
    """Describe new pictures in constant memory. Between batches nothing runs, so the caller may stop at any.

    If `strict`, an unreadable picture raises its error. `extra` takes something more from each decoded picture.
    """

    def encode(numbered: tuple[int, Source]) -> Encoded:
        reader = Reader(numbered[1], numbered[0])
        try:
            descriptions = _describe(encoders, reader, memory)
            return Encoded(reader.name, descriptions, extra=extra(reader) if extra else None)
        except UnreadableImage as error:
            if strict:
                raise
            return Encoded(reader.name, [], error)

    numbered = enumerate(map(as_source, images))
    while batch := parallel_map(encode, islice(numbered, PICTURES_PER_THREAD * job_count())):
        for encoded in batch:
            if any(description.is_blank for description in encoded.descriptions):
                _warn_blank(encoded.name)
        yield batch


def encode_tables(
    encoders: Sequence[Encoder],
    images: Sequence[Source],
    memory: Memory | None = None,
    *,
    training: bool = False,
    mirror: bool = False,
    names: Sequence[str] | None = None,
) -> list[np.ndarray]:
    """A (rows, width) float32 table from each encoder.

    With `training`, these are the pictures that the encoders learned from, in order. With `mirror`, a row for each
    mirrored picture follows the others. `names` replace the pictures' own in a warning.
    """
    n_rows = 2 * len(images) if mirror else len(images)
    tables = [np.empty((n_rows, encoder.width), np.float32) for encoder in encoders]

    def fill(number: int) -> bool:
        """Returns whether the picture is blank."""
        reader = Reader(images[number], number)
        is_blank = False
        for row in rows_of(number, len(images), mirror):
            descriptions = _describe(encoders, reader, memory, is_mirrored=row != number, row=row if training else None)
            for table, description in zip(tables, descriptions, strict=True):
                table[row] = description.vector
                is_blank |= description.is_blank
        return is_blank

    with timed("describe and pool"):
        are_blank = parallel_map(fill, range(len(images)), "pooling")
    for number in np.flatnonzero(are_blank).tolist():
        _warn_blank(names[number] if names else source_name(images[number], number))
    return tables


def strictly(stream: Iterable[Result | UnreadableImage]) -> Iterator[Result]:
    for result in stream:
        if isinstance(result, UnreadableImage):
            raise result
        yield result
