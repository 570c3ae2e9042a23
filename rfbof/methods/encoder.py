"""What a method learns about turning a picture into a vector."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import model_validator

from rfbof.core.schema import Record, require
from rfbof.core.stages import Memory, Store, Subject, shared
from rfbof.data.images import PictureSettings, Ranges, Reading, learn_ranges
from rfbof.descriptors.layout import Block, fused_layout, layout_width
from rfbof.descriptors.part import Description
from rfbof.descriptors.picture import Picture
from rfbof.descriptors.training_set import LabelledPictures, TrainingSet
from rfbof.methods.kinds import AnyPart
from rfbof.methods.method import Features


class Encoder(Record):
    """The learned parts of one method, by name. Their vectors are joined in this order."""

    reading: Reading
    parts: dict[str, AnyPart]

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.parts, "encoder")
        return self

    def layout(self) -> list[Block]:
        if len(self.parts) > 1:
            return fused_layout({name: (part.layout(), part.settings.weight) for name, part in self.parts.items()})
        (part,) = self.parts.values()
        return part.layout()

    @property
    def width(self) -> int:
        return layout_width(self.layout())

    def describe(self, picture: Picture) -> Description:
        """A picture is blank only if no part finds anything in it."""
        described = [part.describe(picture) for part in self.parts.values()]
        vector = np.concatenate([one.vector for one in described], dtype=np.float32)
        return Description(vector, all(one.is_blank for one in described))

    @property
    def is_self_contained(self) -> bool:
        return all(part.settings.is_self_contained for part in self.parts.values())

    def check_ready(self) -> None:
        for part in self.parts.values():
            part.settings.check_ready()

    def check_storable(self) -> None:
        require(all(part.settings.describes_any_picture for part in self.parts.values()), "parts")

    def for_new_images(self) -> "Encoder":
        return Encoder(reading=self.reading, parts={name: part.for_new_images() for name, part in self.parts.items()})


class _Unread(Subject):
    """The pictures themselves, before any method says how they are read."""

    def __init__(self, pictures: LabelledPictures) -> None:
        super().__init__()
        self.pictures = pictures

    @shared
    def ranges(self, settings: PictureSettings) -> Ranges:
        return learn_ranges(self.pictures.images, settings)


def learn_encoders(
    wanted: Sequence[Features], pictures: LabelledPictures, memory: Memory | None = None, cache: Store | None = None
) -> dict[Features, Encoder]:
    unread = _Unread(pictures)
    by_sample = defaultdict(list)
    for features in wanted:
        side = max(part.side for part in features.part_settings)
        reading = Reading(side=side, ranges=unread.ranges(features.pictures))
        samplings = dict.fromkeys(sampling for part in features.part_settings for sampling in part.samplings())
        by_sample[reading, features.mirror, tuple(samplings)].append(features)

    # A sample is large, and goes with its training set. What was learned from it stays, for any other to use.
    stores = [Memory(limit=None), *([cache] if cache else [])]
    encoders = {}
    for (reading, mirror, needed), alike in by_sample.items():
        training = TrainingSet(pictures, reading, mirror, needed, memory, stores)
        for features in alike:
            parts = {name: part.learn(training) for name, part in features.parts}
            encoders[features] = Encoder(reading=reading, parts=parts)
    return encoders
