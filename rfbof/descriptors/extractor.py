"""The interface of an extractor, which turns a picture into a bag of local descriptors."""

from typing import Any

import numpy as np

from rfbof.core.schema import Settings
from rfbof.core.stages import kept
from rfbof.data.images import Side
from rfbof.descriptors.bags import Bag, as_bag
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


@kept(Bag)
def bag_of(picture: Picture, extractor: Extractor) -> Bag:
    return extractor.extract(picture)
