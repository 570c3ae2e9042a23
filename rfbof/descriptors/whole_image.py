"""The `global` method: colour, texture and shape features of the whole picture, after Malav and Sharma."""

import math
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
import pywt
from pydantic import Field, field_validator, model_validator

from rfbof.core.errors import suggest
from rfbof.core.schema import Count, Positive, Settings, Whole
from rfbof.core.stages import kept
from rfbof.data.images import is_flat
from rfbof.descriptors.colour import colour_histogram, colour_moments, to_hsi, wavelet_approximation
from rfbof.descriptors.edges import DIRECTIONS, edge_directions, edge_histogram
from rfbof.descriptors.gabor import gabor_bank, gabor_moments
from rfbof.descriptors.layout import Block, Weight
from rfbof.descriptors.part import Description, Part, PartSettings
from rfbof.descriptors.picture import Picture
from rfbof.descriptors.training_set import TrainingSet

SMALLEST_SIDE = 8
BLOCK_SETTINGS = {
    "colour_moments": ("regions",),
    "colour_histogram": ("colour_bins",),
    "gabor": ("scales", "orientations", "frequencies"),
    "edge_histogram": ("edge_threshold",),
    "edge_directions": ("smoothing",),
}
Few = Annotated[Count, Field(le=16)]
Bins = Annotated[Count, Field(le=64)]
Frequency = Annotated[float, Field(ge=0.001, le=0.5)]


class BlockWeights(Settings):
    """Each block's weight in a distance. 0 switches the block off."""

    colour_moments: Weight = 1
    colour_histogram: Weight = 3
    gabor: Weight = 1
    edge_histogram: Weight = 1
    edge_directions: Weight = 0.25


class GlobalPart(Part):
    """It learns nothing."""

    settings: "GlobalSettings"

    def layout(self) -> list[Block]:
        return self.settings.layout()

    def describe(self, picture: Picture) -> Description:
        return _described(picture, self.settings)


class GlobalSettings(PartSettings):
    record: ClassVar[type[Part]] = GlobalPart

    type: Literal["global"] = "global"
    size: Annotated[Whole, Field(ge=16, le=512)] = 64
    wavelet: str = "db2"
    weights: BlockWeights = Field(default_factory=BlockWeights)
    regions: tuple[Few, Few] = (5, 3)
    colour_bins: tuple[Bins, Bins, Bins] = (16, 4, 4)
    scales: Annotated[Few, Field(ge=2)] = 5
    orientations: Annotated[Few, Field(ge=2)] = 6
    frequencies: tuple[Frequency, Frequency] = (0.05, 0.4)
    edge_threshold: Positive = 11
    smoothing: Annotated[Whole, Field(ge=0, le=3)] = 1

    @field_validator("wavelet")
    @classmethod
    def _known_wavelet(cls, name: str) -> str:
        if name not in (known := pywt.wavelist(kind="discrete")):
            raise ValueError(f"unknown wavelet. {suggest(name, known)}")
        return name

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if not any(weight for _, weight in self.weights):
            raise ValueError("every entry of 'weights' is 0. Switch at least one of them on")
        if self.frequencies[0] >= self.frequencies[1]:
            raise ValueError("'frequencies' should be [lowest, highest]")
        return self

    @property
    def side(self) -> int:
        return 4 * self.size

    def unread(self) -> dict[str, str]:
        off = (name for name, weight in self.weights if not weight)
        return {key: f"when `weights.{name}` is 0" for name in off for key in BLOCK_SETTINGS[name]}

    def learn(self, training: TrainingSet) -> GlobalPart:
        return GlobalPart(settings=self)

    def layout(self) -> list[Block]:
        shapes = {
            "colour_moments": (6 * math.prod(self.regions), "mixed"),
            "colour_histogram": (math.prod(self.colour_bins), "histogram"),
            "gabor": (2 * self.scales * self.orientations, "mixed"),
            "edge_histogram": (80, "histogram"),
            "edge_directions": (DIRECTIONS, "histogram"),
        }
        layout = []
        for name, weight in self.weights:
            if weight:
                width, kind = shapes[name]
                layout.append(Block.of(name=name, width=width, kind=kind, weight=weight * self.weight))
        return layout

    def features(self, pixels: np.ndarray) -> np.ndarray:
        """The float32 vector of a grey or RGB picture."""
        hsi = to_hsi(wavelet_approximation(pixels, self.size, self.wavelet))
        features = {
            "colour_moments": lambda: colour_moments(hsi, self.regions),
            "colour_histogram": lambda: colour_histogram(hsi, self.colour_bins),
            "gabor": lambda: gabor_moments(hsi[2], gabor_bank(self.scales, self.orientations, *self.frequencies)),
            "edge_histogram": lambda: edge_histogram(255 * hsi[2], self.edge_threshold),
            "edge_directions": lambda: edge_directions(hsi[2], hsi[1], self.smoothing),
        }
        return np.concatenate([features[name]() for name, weight in self.weights if weight], dtype=np.float32)


@kept(Description)
def _described(picture: Picture, settings: GlobalSettings) -> Description:
    pixels = picture.pixels(settings.side, False)
    is_tiny = min(pixels.shape[:2]) < SMALLEST_SIDE
    return Description(settings.features(pixels), is_flat(pixels) or is_tiny)
