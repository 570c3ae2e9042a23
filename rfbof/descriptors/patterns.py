"""The `patterns` method: completed local binary patterns of the whole picture, after Guo, Zhang and Zhang (2010).

Each pixel is compared with eight around it. Its code counts the brighter ones and the ones that differ much, where
those form one arc, and says whether the pixel is itself bright. None of that depends on position or on a turn.
"""

from typing import Annotated, ClassVar, Literal

import cv2
import numpy as np
from pydantic import Field

from rfbof.core.schema import Count
from rfbof.core.simd import kernel
from rfbof.core.stages import kept
from rfbof.data.images import Side, is_flat, to_grey
from rfbof.descriptors.layout import Block
from rfbof.descriptors.part import Description, Part, PartSettings
from rfbof.descriptors.picture import Picture
from rfbof.descriptors.training_set import TrainingSet

NEIGHBOURS, ARCS = 8, 10  # An arc has 0 to 8 neighbours, and the last code is for any other pattern.
CODES = ARCS * ARCS * 2
BLUR = 0.4  # Of the radius, so that the neighbours together cover their circle.
SMALLEST_SIDE = 8
u64 = np.uint64


def _arc(pattern: int) -> int:
    turned = (pattern << 1 | pattern >> (NEIGHBOURS - 1)) & 0xFF
    return pattern.bit_count() if (pattern ^ turned).bit_count() <= 2 else ARCS - 1


ARC_OF_PATTERN = np.array([_arc(pattern) for pattern in range(2**NEIGHBOURS)], np.uint8)


@kernel
def _count_codes(
    padded: np.ndarray, places: np.ndarray, usual_gap: float, usual_level: float, arcs: np.ndarray
) -> np.ndarray:
    """`places` has the row and column of the first pixel, and then those of its neighbours."""
    radius = places[0, 0]
    width = padded.shape[1] - 2 * radius
    counts = np.zeros(CODES, np.int32)
    brighter, differing = np.empty(width, np.uint8), np.empty(width, np.uint8)
    for y in range(len(padded) - 2 * radius):
        own = padded[y + radius, radius:]
        brighter[:] = 0
        differing[:] = 0
        for bit in range(NEIGHBOURS):
            other = padded[y + places[bit + 1, 0], places[bit + 1, 1] :]
            value = np.uint8(1 << bit)
            for x in range(u64(width)):
                brighter[x] |= value * (other[x] >= own[x])
                differing[x] |= value * (abs(other[x] - own[x]) > usual_gap)
        for x in range(u64(width)):
            counts[(arcs[brighter[x]] * ARCS + arcs[differing[x]]) * 2 + (own[x] > usual_level)] += 1
    return counts


def pattern_histogram(grey: np.ndarray, radius: int) -> np.ndarray:
    """The share of the pixels that has each code."""
    smooth = grey.astype(np.float32)
    if radius > 1:
        # Whole sixteenths, so that plain areas stay equal however a CPU rounds the blur.
        smooth = np.rint(16 * cv2.GaussianBlur(smooth, (0, 0), BLUR * radius))
    padded = cv2.copyMakeBorder(smooth, *[radius] * 4, cv2.BORDER_REFLECT)
    angles = np.arange(NEIGHBOURS) * 2 * np.pi / NEIGHBOURS
    offsets = np.rint(radius * np.column_stack([np.sin(angles), np.cos(angles)])).astype(np.int64)
    places = radius + np.vstack([[0, 0], offsets])
    height, width = grey.shape
    gaps = [cv2.norm(padded[y : y + height, x : x + width], smooth, cv2.NORM_L1) for y, x in places[1:].tolist()]
    usual_gap, usual_level = np.float32(np.mean(gaps) / grey.size), np.float32(cv2.mean(smooth)[0])
    return np.divide(_count_codes(padded, places, usual_gap, usual_level, ARC_OF_PATTERN), grey.size, dtype=np.float32)


class Patterns(Part):
    """It learns nothing."""

    settings: "PatternSettings"

    def layout(self) -> list[Block]:
        width = CODES * len(self.settings.radii)
        return [Block(name="patterns", width=width, kind="histogram", weight=self.settings.weight)]

    def describe(self, picture: Picture) -> Description:
        return _described(picture, self.settings.max_side, self.settings.radii)


class PatternSettings(PartSettings):
    record: ClassVar[type[Part]] = Patterns

    type: Literal["patterns"] = "patterns"
    max_side: Side = 200
    radii: Annotated[tuple[Annotated[Count, Field(le=64)], ...], Field(min_length=1, max_length=32)] = (1, 2, 4, 7)

    @property
    def side(self) -> int:
        return self.max_side

    def learn(self, training: TrainingSet) -> Patterns:
        return Patterns(settings=self)


@kept(Description)
def _described(picture: Picture, max_side: int, radii: tuple[int, ...]) -> Description:
    grey = to_grey(picture.pixels(max_side, True))
    vector = np.concatenate([pattern_histogram(grey, radius) for radius in radii])
    return Description(vector, is_flat(grey) or min(grey.shape) < SMALLEST_SIDE)
