"""Images to vectors. One pass serves any number of encoders, and reads and assigns each image once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self, TypeVar

import numpy as np
from pydantic import model_validator

from rfbof.codebooks.codebook import Codebook
from rfbof.core.errors import warn
from rfbof.core.progress import stage, track
from rfbof.core.schema import Record, require
from rfbof.core.threads import parallel_map
from rfbof.data.images import Mirrored, Source, UnreadableImage, image_name
from rfbof.descriptors.bags import Extraction
from rfbof.descriptors.layout import Group
from rfbof.descriptors.memo import Memo
from rfbof.descriptors.whole_image import GlobalSettings

Result = TypeVar("Result")

CHUNK = 64  # Images classified together. It is fixed, so that a prediction never depends on what else is running.


class Encoder(Record):
    """The learned parts of one method, by name. Their vectors are joined in this order."""

    parts: dict[str, Codebook | GlobalSettings]

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.parts, "encoder")
        # Codebooks with equal settings share their work on a bag, so their arrays must have equal shapes.
        shapes: dict[Any, Any] = {}
        for part in (part for part in self.parts.values() if isinstance(part, Codebook)):
            descriptors, vocabulary = part.settings.descriptors, part.vocabulary
            slots = vocabulary.size, vocabulary.trees and vocabulary.trees.n_classes
            require(shapes.setdefault(descriptors, vocabulary.width) == vocabulary.width, "projections")
            require(
                shapes.setdefault((descriptors, part.settings.vocabulary_settings()), slots) == slots, "vocabularies"
            )
        return self

    def groups(self) -> list[Group]:
        """In a fusion, each part has the total weight that it was given, however many groups it has."""
        if len(self.parts) == 1:
            return next(iter(self.parts.values())).groups()
        groups = []
        for name, part in self.parts.items():
            own, weight = part.groups(), (part.settings if isinstance(part, Codebook) else part).weight
            factor = weight / float(np.linalg.norm([group.weight for group in own]))
            prefixed = (f"{name}.{group.name}" if len(own) > 1 else name for group in own)
            groups += [g.replace(name=full, weight=g.weight * factor) for g, full in zip(own, prefixed, strict=True)]
        return groups

    @property
    def width(self) -> int:
        return sum(group.width for group in self.groups())

    def for_new_images(self) -> "Encoder":
        return Encoder(
            parts={name: p.for_new_images() if isinstance(p, Codebook) else p for name, p in self.parts.items()}
        )


@dataclass(frozen=True)
class Encoded:
    """One image: a vector from each encoder, or the reason why there is none."""

    name: str
    vectors: list[np.ndarray]
    is_blank: list[bool]
    error: UnreadableImage | None = None


def _encode(encoders: Sequence[Encoder], image: Source, position: int, training: bool, memo: Memo) -> Encoded:
    shared: dict[Any, Any] = {}

    def extracted(settings: Extraction | GlobalSettings) -> Any:
        if settings not in shared:
            shared[settings] = memo.extract(settings, image)
        return shared[settings]

    def describe(part: Codebook | GlobalSettings) -> tuple[np.ndarray, bool]:
        if isinstance(part, GlobalSettings):
            return extracted(part)
        if part.settings not in shared:
            bag = extracted(part.settings.descriptors.only(Extraction))
            shared[part.settings] = part.pool(bag, position if training else None, shared), not len(bag.descriptors)
        return shared[part.settings]

    try:
        described = [[describe(part) for part in encoder.parts.values()] for encoder in encoders]
    except UnreadableImage as error:
        return Encoded(image_name(image, position), [], [], error)
    vectors = [np.concatenate([vector for vector, _ in parts]) for parts in described]
    return Encoded(image_name(image, position), vectors, [any(blank for _, blank in parts) for parts in described])


def warn_blank(name: str) -> None:
    warn(f"{name} is blank, tiny or very thin, so there is nothing in it to describe.")


def encode(
    encoders: Sequence[Encoder],
    images: Iterable[Source],
    *,
    training: bool = False,
    memo: Memo | None = None,
    keep_going: bool = False,
) -> Iterator[Encoded]:
    """Stream the images' vectors.

    With `training`, these are the images that the codebooks learned from, in order. With `keep_going`, an unreadable
    image carries its error instead of raising it.
    """
    store = memo or Memo(0)

    def work(item: tuple[int, Source]) -> tuple[Encoded, bool]:
        return _encode(encoders, item[1], item[0], training, store), isinstance(item[1], Mirrored)

    for encoded, is_mirror in parallel_map(work, enumerate(images)):
        if encoded.error and not keep_going:
            raise encoded.error
        if any(encoded.is_blank) and not is_mirror:
            warn_blank(encoded.name)
        yield encoded


def encode_tables(
    encoders: Sequence[Encoder], images: Sequence[Source], *, training: bool = False, memo: Memo | None = None
) -> list[np.ndarray]:
    """An (images, width) float32 table from each encoder."""
    tables = [np.empty((len(images), encoder.width), np.float32) for encoder in encoders]
    with stage("describe and pool"):
        for row, encoded in enumerate(
            track(encode(encoders, images, training=training, memo=memo), "pooling", len(images))
        ):
            for table, vector in zip(tables, encoded.vectors, strict=True):
                table[row] = vector
    return tables


def chunks(stream: Iterable[Encoded]) -> Iterator[list[Encoded]]:
    iterator = iter(stream)
    while chunk := list(islice(iterator, CHUNK)):
        yield chunk


def strictly(stream: Iterable[Result | UnreadableImage]) -> Iterator[Result]:
    for result in stream:
        if isinstance(result, UnreadableImage):
            raise result
        yield result
