"""The interface of an extractor, which turns a picture into a bag of local descriptors."""

from typing import Any

import numpy as np

from rfbof.core.schema import Settings
from rfbof.core.stages import kept, shared
from rfbof.data.images import Side
from rfbof.descriptors.bags import Bag, as_bag
from rfbof.descriptors.moments import Summary, column_statistics
from rfbof.descriptors.picture import Picture


class Extractor(Settings):
    """A kind gives `type` a default, adds its own settings, and writes `describe`."""

    type: Any
    max_side: Side = 480
    enlarge: bool = False

    def describe(self, pixels: np.ndarray) -> Bag | np.ndarray:
        """The uint8 or float descriptors of a (height, width) grey or (height, width, 3) RGB uint8 picture."""
        raise NotImplementedError

    def extract(self, picture: Picture) -> Bag:
        return as_bag(self.describe(picture.pixels(self.max_side, self.enlarge)))

    def source(self) -> "Extractor":
        """The extractor whose bag this one's is quickly made from, by `derive`. Several may share it."""
        return self

    def derive(self, bag: Bag) -> Bag:
        return bag

    def summarise(self, picture: Picture) -> tuple[list[Summary], bool]:
        """The statistics of each layer of the descriptors, and whether there are no descriptors."""
        rows = np.ascontiguousarray(bag_of(picture, self).descriptors)
        statistics = column_statistics(rows) if len(rows) else np.zeros((3, rows.shape[1]), np.float32)
        return [Summary(*statistics)], not len(rows)

    def facts(self) -> list[str]:
        """Lines for `rfbof info`."""
        return []

    def check_ready(self) -> None:
        """Raise now, before any long work, if something that it needs is missing."""


@kept(Bag)
def _extracted(picture: Picture, extractor: Extractor) -> Bag:
    return extractor.extract(picture)


@shared
def bag_of(picture: Picture, extractor: Extractor) -> Bag:
    return extractor.derive(_extracted(picture, extractor.source()))
