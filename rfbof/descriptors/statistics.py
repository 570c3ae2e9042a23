"""The `statistics` method: each descriptor column's mean, deviation and maximum, and a network's class token."""

from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from rfbof.core.errors import RfbofError
from rfbof.core.schema import Count, Settings, require
from rfbof.core.stages import kept
from rfbof.data.images import Reader
from rfbof.descriptors.extractor import Extractor, bag_of
from rfbof.descriptors.layout import Block, BlockKind, Weight
from rfbof.descriptors.part import Description, Evidence, Part, PartSettings
from rfbof.descriptors.picture import Picture
from rfbof.descriptors.sampling import Extraction
from rfbof.descriptors.training_set import TrainingSet

# A statistic's columns differ widely in spread, so they are standardised. A class token's do not.
BLOCK_KINDS: dict[str, BlockKind] = {"mean": "mixed", "deviation": "mixed", "maximum": "mixed", "class_token": "plain"}


class StatisticWeights(Settings):
    """Each statistic's weight, which its layers share. 0 leaves it out."""

    mean: Weight = 1
    deviation: Weight = 1
    maximum: Weight = 1
    class_token: Weight = 1

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if not (self.mean or self.deviation or self.maximum or self.class_token):
            raise ValueError("every entry of 'weights' is 0. Switch at least one of them on")
        return self


def _pieces(picture: Picture, extractor: Extractor, weights: StatisticWeights) -> tuple[dict[str, list], bool]:
    """Each statistic's values by layer, and whether the picture is blank. Only the last layer's class token counts."""
    summaries, is_blank = extractor.summarise(picture)
    pieces = {name: [getattr(one, name) for one in summaries] for name, weight in weights if weight}
    if "class_token" in pieces:
        pieces["class_token"] = [token for token in pieces["class_token"][-1:] if token is not None]
    return pieces, is_blank


@kept(Description)
def _described(picture: Picture, extractor: Extractor, weights: StatisticWeights) -> Description:
    pieces, is_blank = _pieces(picture, extractor, weights)
    return Description(np.concatenate([values for layers in pieces.values() for values in layers]), is_blank)


class Statistics(Part):
    """It learns only the `widths` of each statistic's layers."""

    settings: "StatisticsSettings"
    widths: dict[str, tuple[Count, ...]]

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(list(self.widths) == [name for name, weight in self.settings.weights if weight], "statistics")
        require(any(self.widths.values()), "statistics")
        return self

    def layout(self) -> list[Block]:
        layout = []
        for name, widths in self.widths.items():
            kind = BLOCK_KINDS[name]
            weight = self.settings.weight * getattr(self.settings.weights, name)
            layout += [Block(name=name, width=width, kind=kind, weight=weight / len(widths) ** 0.5) for width in widths]
        return layout

    def describe(self, picture: Picture) -> Description:
        description = _described(picture, self.settings.descriptors.extractor, self.settings.weights)
        if len(description.vector) != sum(map(sum, self.widths.values())):
            raise RfbofError(f"The descriptors of {picture.reader.name} are not of the length that was learned.")
        return description

    def share_score(self, picture: Picture, terms: np.ndarray, slopes: np.ndarray) -> Evidence | None:
        """By how far each keypoint moves the score through the means, beside an even share of the other terms."""
        if "mean" not in self.widths:
            return None
        bag = bag_of(picture, self.settings.descriptors.extractor)
        if not len(bag.descriptors):
            return Evidence(bag, np.empty(0))
        pulls = bag.descriptors @ slopes[: bag.descriptors.shape[1]]
        return Evidence(bag, (pulls - pulls.mean() + terms.sum()) / len(pulls))


class StatisticsSettings(PartSettings):
    record: ClassVar[type[Part]] = Statistics

    type: Literal["statistics"] = "statistics"
    descriptors: Annotated[Extraction, Field(default_factory=Extraction.of)]
    weights: StatisticWeights = Field(default_factory=StatisticWeights)

    @property
    def side(self) -> int:
        return self.descriptors.extractor.max_side

    def extractors(self) -> list[Extractor]:
        return [self.descriptors.extractor]

    def learn(self, training: TrainingSet) -> Statistics:
        return self.measured_on(Picture(Reader(training.images[0], 0), training.reading, training.memory))

    def measured_on(self, picture: Picture) -> Statistics:
        """Any picture shows the widths."""
        pieces, _ = _pieces(picture, self.descriptors.extractor, self.weights)
        if not any(pieces.values()):
            raise RfbofError("These descriptors have no class token. Give another statistic a weight.")
        return Statistics(settings=self, widths={name: tuple(map(len, layers)) for name, layers in pieces.items()})
