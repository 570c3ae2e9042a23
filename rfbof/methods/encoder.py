"""What a method learned about turning a picture into a vector."""

from typing import Self

import numpy as np
from pydantic import model_validator

from rfbof.core.schema import Record, require
from rfbof.data.images import Reading
from rfbof.descriptors.layout import Block, fused_layout, layout_width
from rfbof.descriptors.part import Description
from rfbof.descriptors.picture import Picture
from rfbof.methods.kinds import AnyPart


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

    def for_new_images(self) -> "Encoder":
        return Encoder(reading=self.reading, parts={name: part.for_new_images() for name, part in self.parts.items()})
