"""Passes over pictures. One serves any number of encoders, and decodes and describes each picture once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from rfbof.core.errors import warn
from rfbof.core.progress import track
from rfbof.core.stages import Memory
from rfbof.data.images import Reader, UnreadableImage
from rfbof.data.passes import Finish, map_pictures
from rfbof.data.sources import Source, as_source, path_of, source_name
from rfbof.descriptors.part import Description
from rfbof.descriptors.picture import Picture
from rfbof.descriptors.training_set import rows_of
from rfbof.methods.encoder import Encoder

Result = TypeVar("Result")


@dataclass(frozen=True)
class Encoded:
    """One picture: a description from each encoder, or an `answer` made from them, or the reason for neither."""

    name: str
    descriptions: list[Description]
    error: UnreadableImage | None = None
    extra: Any = None
    is_blank: bool = False  # To any encoder.
    answer: Any = None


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


def _encode_new(
    encoders: Sequence[Encoder],
    memory: Memory | None,
    extra: Callable[[Reader], Any] | None,
    number: int,
    image: Source,
) -> Encoded:
    reader = Reader(image, number)
    try:
        descriptions = _describe(encoders, reader, memory)
        is_blank = any(description.is_blank for description in descriptions)
        return Encoded(reader.name, descriptions, extra=extra(reader) if extra else None, is_blank=is_blank)
    except UnreadableImage as error:
        return Encoded(reader.name, [], UnreadableImage(str(error)))  # Its traceback would hold the pixels.


def encode_batches(
    encoders: Sequence[Encoder],
    images: Iterable[Source],
    memory: Memory | None = None,
    *,
    strict: bool = False,
    extra: Callable[[Reader], Any] | None = None,
    finish: Finish[Encoded] = list,
) -> Iterator[list[Encoded]]:
    """Describe new pictures in constant memory. Between batches nothing runs, so the caller may stop at any.

    If `strict`, an unreadable picture raises its error. `extra` takes something more from each decoded picture, and
    `finish` is as for `map_pictures`.
    """
    is_list_of_paths = isinstance(images, list) and all(map(path_of, images))
    batches = map_pictures(
        partial(_encode_new, encoders, memory, extra),
        images if is_list_of_paths else map(as_source, images),
        finish=finish,
        values_each=sum(encoder.width for encoder in encoders),
        may_have_help=all(encoder.is_self_contained for encoder in encoders),
    )
    for batch in batches:
        for encoded in batch:
            if strict and encoded.error:
                raise encoded.error
            if encoded.is_blank:
                _warn_blank(encoded.name)
        yield batch


def _encode_rows(
    encoders: Sequence[Encoder],
    memory: Memory | None,
    n_pictures: int,
    training: bool,
    mirror: bool,
    number: int,
    image: Source,
) -> list[list[Description]]:
    reader = Reader(image, number)
    rows = rows_of(number, n_pictures, mirror)
    return [_describe(encoders, reader, memory, row != number, row if training else None) for row in rows]


def encode_rows(
    encoders: Sequence[Encoder],
    images: Sequence[Source],
    numbers: Sequence[int],
    memory: Memory | None = None,
    *,
    training: bool = False,
    mirror: bool = False,
    names: Sequence[str] | None = None,
) -> Iterator[list[list[list[Description]]]]:
    """In batches, the descriptions of the pictures with these `numbers`: by picture, then mirroring, then encoder.

    With `training`, the `images` are those that the encoders learned from, in order. `names` replace the pictures' own
    in a warning.
    """
    batches = map_pictures(
        partial(_encode_rows, encoders, memory, len(images), training, mirror),
        [images[number] for number in numbers],
        numbers,
        values_each=(1 + mirror) * sum(encoder.width for encoder in encoders),
        may_have_help=all(encoder.is_self_contained for encoder in encoders),
    )
    remaining = iter(numbers)
    for batch in batches:
        for views, number in zip(batch, remaining, strict=False):
            if any(description.is_blank for view in views for description in view):
                _warn_blank(names[number] if names else source_name(images[number], number))
        yield batch


def encode_tables(
    encoders: Sequence[Encoder],
    images: Sequence[Source],
    memory: Memory | None = None,
    *,
    training: bool = False,
    names: Sequence[str] | None = None,
) -> list[np.ndarray]:
    """An (images, width) float32 table from each encoder. The options are those of `encode_rows`."""
    tables = [np.empty((len(images), encoder.width), np.float32) for encoder in encoders]
    batches = encode_rows(encoders, images, range(len(images)), memory, training=training, names=names)
    described = track(chain.from_iterable(batches), "describing", len(images))
    for row, (descriptions,) in enumerate(described):
        for table, description in zip(tables, descriptions, strict=True):
            table[row] = description.vector
    return tables


def strictly(stream: Iterable[Result | UnreadableImage]) -> Iterator[Result]:
    for result in stream:
        if isinstance(result, UnreadableImage):
            raise result
        yield result
