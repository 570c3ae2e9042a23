"""A user's own extractor, for experiments."""

from typing import Literal

import numpy as np

from rfbof.core.user_code import NamesCode, blaming
from rfbof.descriptors.bags import Bag, as_bag
from rfbof.descriptors.extractor import Extractor


class PythonExtractor(Extractor, NamesCode):
    type: Literal["python"] = "python"

    def check_ready(self) -> None:
        self.function()

    def describe(self, pixels: np.ndarray) -> Bag:
        describe = self.function()
        with blaming(self.call):
            # Copies both ways: other methods share the pixels, and the function may reuse its own array.
            bag = as_bag(describe(pixels.copy()))
        return bag._replace(descriptors=bag.descriptors.copy())
