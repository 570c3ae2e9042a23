"""The `patterns` method: completed local binary patterns of the whole picture, after Guo, Zhang and Zhang (2010).

Each pixel is compared with eight around it. Its code counts the brighter ones and the ones that differ much, where
those form one arc, and says whether the pixel is itself bright. None of that depends on position or on a turn.
"""

from typing import Annotated, ClassVar, Literal

import cv2
import numpy as np
from pydantic import Field

from rfbof.core.schema import Count
from rfbof.core.simd import helper, kernel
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
# The rows and columns of the neighbours on a unit circle.
CIRCLE = np.array([(np.sin(angle), np.cos(angle)) for angle in np.arange(NEIGHBOURS) * 2 * np.pi / NEIGHBOURS])


@helper
def _reflected(place: int, length: int) -> int:
    place %= 2 * length
    return min(place, 2 * length - 1 - place)


@helper
def _padded_levels(smooth: np.ndarray, radius: int) -> np.ndarray:
    """In whole sixteenths, so that plain areas stay equal however a CPU rounds the blur."""
    height, width = smooth.shape
    padded = np.empty((height + 2 * radius, width + 2 * radius), np.int16)
    for y in range(len(padded)):
        source, row = smooth[_reflected(y - radius, height)], padded[y, radius:]
        for x in range(u64(width)):
            row[x] = np.int32(np.rint(np.float32(16) * source[x]))
        for x in range(radius):
            padded[y, x] = row[_reflected(x - radius, width)]
            row[width + x] = row[_reflected(width + x, width)]
    return padded


@helper
def _usual_gap_and_level(padded: np.ndarray, radius: int, places: np.ndarray) -> tuple[np.int16, np.int16]:
    height, width = len(padded) - 2 * radius, padded.shape[1] - 2 * radius
    gaps = levels = np.int64(0)
    for y in range(height):
        own = padded[y + radius, radius:]
        for x in range(u64(width)):
            levels += own[x]
        for row, column in places:
            other, total = padded[y + row, column:], np.int32(0)
            for x in range(u64(width)):
                total = np.int32(total + abs(np.int16(other[x] - own[x])))
            gaps += total
    return np.int16(gaps // (NEIGHBOURS * height * width)), np.int16(levels // (height * width))


@kernel
def _code_shares(smooth: np.ndarray, radius: int, arcs: np.ndarray) -> np.ndarray:
    height, width = smooth.shape
    padded, places = _padded_levels(smooth, radius), radius + np.rint(radius * CIRCLE).astype(np.int64)
    usual_gap, usual_level = _usual_gap_and_level(padded, radius, places)
    counts = np.zeros(CODES, np.int32)
    brighter, differing = np.empty(width, np.uint8), np.empty(width, np.uint8)
    for y in range(height):
        own = padded[y + radius, radius:]
        brighter[:] = 0
        differing[:] = 0
        for bit in range(NEIGHBOURS):
            other = padded[y + places[bit, 0], places[bit, 1] :]
            value = np.uint8(1 << bit)
            for x in range(u64(width)):
                gap = np.int16(other[x] - own[x])
                brighter[x] |= value * (gap >= 0)
                differing[x] |= value * (abs(gap) > usual_gap)
        for x in range(u64(width)):
            counts[u64((arcs[brighter[x]] * ARCS + arcs[differing[x]]) * 2 + (own[x] > usual_level))] += 1
    return counts.astype(np.float32) / np.float32(smooth.size)


def pattern_histogram(grey: np.ndarray, radius: int) -> np.ndarray:
    """The share of the pixels that has each code."""
    smooth = np.ascontiguousarray(grey, np.float32)
    if radius > 1:
        smooth = cv2.GaussianBlur(smooth, (0, 0), BLUR * radius)
    return _code_shares(smooth, radius, ARC_OF_PATTERN)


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
    levels = grey.astype(np.float32)
    vector = np.concatenate([pattern_histogram(levels, radius) for radius in radii])
    return Description(vector, is_flat(grey) or min(grey.shape) < SMALLEST_SIDE)
