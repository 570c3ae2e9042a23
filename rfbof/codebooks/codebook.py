"""A learned codebook, and the third stage: pooling a bag."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from rfbof.codebooks.base import Assignment, Moments
from rfbof.codebooks.kmeans import KMeansSettings
from rfbof.codebooks.oob import OOBSettings
from rfbof.codebooks.projection import Projection
from rfbof.codebooks.terminal_nodes import TerminalNodeSettings
from rfbof.codebooks.vlad import VLADSettings
from rfbof.codebooks.vocabulary import TreeSettings, Vocabulary
from rfbof.core.errors import RfbofError
from rfbof.core.schema import Record, require
from rfbof.descriptors.bags import Bag
from rfbof.descriptors.layout import Group

# A new kind of codebook is registered here.
CodebookKind = KMeansSettings | OOBSettings | TerminalNodeSettings | VLADSettings

MAX_VECTOR_LENGTH = 2**24


class Codebook(Record):
    settings: Annotated[CodebookKind, Field(discriminator="type")]
    projection: Projection
    vocabulary: Vocabulary
    moments: Moments | None

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.projection.width == self.vocabulary.width, "codebook width")
        require(
            isinstance(self.settings.vocabulary_settings(), TreeSettings) == bool(self.vocabulary.trees), "codebook"
        )
        require(self.settings.needs_moments == bool(self.moments), "moments")
        if self.moments:
            shape = self.vocabulary.size, self.vocabulary.width
            require(self.moments.mean.shape == self.moments.deviation.shape == shape, "moments")
            require(self.moments.deviation.min() > 0, "moments")
        return self

    @property
    def width(self) -> int:
        return self.settings.n_cells * self.settings.cell_width(self.vocabulary)

    def groups(self) -> list[Group]:
        if self.width > MAX_VECTOR_LENGTH:
            raise RfbofError(
                f"The {self.settings.type} codebook gives {self.width:,} values for an image and the limit is "
                f"{MAX_VECTOR_LENGTH:,}. Lower 'words', 'trees', 'depth' or 'pyramid'."
            )
        return [
            Group(
                name=self.settings.type, width=self.width, kind=self.settings.column_kind, weight=self.settings.weight
            )
        ]

    def for_new_images(self) -> Self:
        return self.model_copy(update={"vocabulary": self.vocabulary.model_copy(update={"bagging": None})})

    def assign(self, bag: Bag, training_number: int | None = None, shared: dict[Any, Any] | None = None) -> Assignment:
        """`shared` lets codebooks that were learned together reuse each other's work on this bag."""
        shared = {} if shared is None else shared
        descriptors, vocabulary = self.settings.descriptors, self.settings.vocabulary_settings()
        if (key := ("rows", descriptors)) not in shared:
            shared[key] = self.projection.apply(bag.descriptors, bag.positions() if self.projection.position else None)
        if (descriptors, vocabulary) not in shared:
            shared[descriptors, vocabulary] = Assignment(bag, shared[key], self.vocabulary, training_number)
        return shared[descriptors, vocabulary]

    def pool(self, bag: Bag, training_number: int | None = None, shared: dict[Any, Any] | None = None) -> np.ndarray:
        """One float32 vector. `training_number` is the bag's place among those that the codebook learned from."""
        return self.settings.pool(self.assign(bag, training_number, shared), self.moments).ravel()
