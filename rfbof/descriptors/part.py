"""The interface of a part, which gives a picture's vector some columns: a codebook, or whole-picture features."""

from collections.abc import Hashable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import SerializeAsAny

from rfbof.core.schema import Positive, Record, Settings
from rfbof.core.user_code import are_self_contained
from rfbof.descriptors.bags import Bag
from rfbof.descriptors.extractor import Extractor
from rfbof.descriptors.layout import Block
from rfbof.descriptors.picture import Picture
from rfbof.descriptors.sampling import Sampling
from rfbof.descriptors.training_set import TrainingSet


class Description(NamedTuple):
    vector: np.ndarray
    is_blank: bool  # The part found nothing in the picture to describe.

    @property
    def nbytes(self) -> int:
        return self.vector.nbytes


class Evidence(NamedTuple):
    """A number for each keypoint of a bag."""

    bag: Bag
    values: np.ndarray


class PartSettings(Settings):
    """A kind gives `type` a default, adds its own settings, and learns a `record`."""

    record: ClassVar[type["Part"]]
    # A training picture's vector differs from what the same picture would get as a new one.
    counts_out_of_bag: ClassVar[bool] = False
    # Only such a part can be mirrored, or be in a model or an index.
    describes_any_picture: ClassVar[bool] = True

    type: Any
    weight: Positive = 1.0

    @property
    def side(self) -> int:
        """The longest side at which the part looks at a picture."""
        raise NotImplementedError

    @property
    def uses_labels(self) -> bool:
        return False

    def extractors(self) -> list[Extractor]:
        return [sampling.extractor for sampling in self.samplings()]

    def check_ready(self) -> None:
        for extractor in self.extractors():
            extractor.check_ready()

    def check_size(self, n_rows: int) -> None:
        """Raise now if learning from so many pictures cannot fit."""

    @property
    def is_self_contained(self) -> bool:
        return are_self_contained([self, *self.extractors()])

    def samplings(self) -> list[Sampling]:
        """The samples of descriptors that `learn` will ask for."""
        return []

    def learning_key(self) -> Hashable:
        """Equal for parts whose slow learning is shared."""
        return self

    def learn(self, training: TrainingSet) -> "Part":
        raise NotImplementedError


class Part(Record):
    """A part's settings and what it learned."""

    settings: SerializeAsAny[PartSettings]

    def layout(self) -> list[Block]:
        raise NotImplementedError

    def describe(self, picture: Picture) -> Description:
        raise NotImplementedError

    def for_new_images(self) -> Self:
        """Without what only its training pictures need."""
        return self

    def share_score(self, picture: Picture, terms: np.ndarray, slopes: np.ndarray) -> Evidence | None:
        """Divide the `terms` that its columns add to a linear score between the keypoints, if it can.

        `slopes` are how fast the score rises with each column.
        """
        return None

    def class_evidence(self, picture: Picture, label: int) -> Evidence | None:
        """How far above chance the part itself puts each keypoint for a class, if it knows classes."""
        return None
