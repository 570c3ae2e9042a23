"""Pictures or time series in; bags of descriptors, or whole-image vectors, out."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from rfbof.core.threads import use_jobs
from rfbof.data.images import Source
from rfbof.descriptors.bags import Bag, Extraction, LazyBags, as_images
from rfbof.descriptors.whole_image import GlobalSettings
from rfbof.descriptors.windows import WindowSettings
from rfbof.estimators.base import Describer, settings_of
from rfbof.models.encoding import Encoder, encode_tables


class DenseSIFT(Describer):
    """Multi-scale dense SIFT of paths or arrays.

    `transform` returns a lazy sequence with one `Bag` for each picture, computed each time that it is read.
    Pictures are first shrunk so that no side is over `max_side`, and with `enlarge` small ones are scaled up.
    """

    _type: ClassVar[str] = "sift"

    def __init__(
        self, step: int = 3, sizes: Sequence[int] = (4, 6, 8, 10), max_side: int = 480, enlarge: bool = False
    ) -> None:
        self.step, self.sizes, self.max_side, self.enlarge = step, sizes, max_side, enlarge

    def transform(self, X: Iterable[Source]) -> Sequence[Bag]:
        return LazyBags(as_images(X), settings_of(self, Extraction, type=self._type))


class DenseColour(DenseSIFT):
    """Like `DenseSIFT`, with 96 local colour statistics in place of the 128 gradient bins."""

    _type: ClassVar[str] = "colour"


class GlobalFeatures(Describer):
    """Colour, texture and shape features of whole pictures, with the settings of the `global` method.

    `weights={"gabor": 0}` leaves a group out. Other weights matter only to distances, not to these raw values.
    """

    def __init__(
        self,
        size: int = 64,
        wavelet: str = "db2",
        weights: Mapping[str, float] | None = None,
        regions: tuple[int, int] = (5, 3),
        colour_bins: tuple[int, int, int] = (16, 4, 4),
        scales: int = 5,
        orientations: int = 6,
        frequencies: tuple[float, float] = (0.05, 0.4),
        edge_threshold: float = 11,
        smoothing: int = 1,
        n_jobs: int | None = None,
    ) -> None:
        self.size, self.wavelet, self.weights, self.regions, self.colour_bins = (
            size,
            wavelet,
            weights,
            regions,
            colour_bins,
        )
        self.scales, self.orientations, self.frequencies = scales, orientations, frequencies
        self.edge_threshold, self.smoothing, self.n_jobs = edge_threshold, smoothing, n_jobs

    def _settings(self) -> GlobalSettings:
        return settings_of(self, GlobalSettings, weights=self.weights or {})

    def transform(self, X: Iterable[Source]) -> np.ndarray:
        with use_jobs(self.n_jobs):
            return encode_tables([Encoder(parts={"global": self._settings()})], as_images(X))[0]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(
            [f"{group.name}_{i}" for group in self._settings().groups() for i in range(group.width)], object
        )


class SlidingWindows(Describer):
    """Time series as bags of windows, which any codebook can pool.

    A series is (time,) or (channels, time), of any length. Each window is averaged down to `points` values for each
    channel, less their mean; the mean and the window's place in the series follow. `lengths` under 1 are shares of
    the series' length.
    """

    def __init__(self, lengths: Sequence[float] = (0.1, 0.2, 0.4), points: int = 12, step: int = 1) -> None:
        self.lengths, self.points, self.step = lengths, points, step

    def transform(self, X: Iterable[Any]) -> list[Bag]:
        settings = settings_of(self, WindowSettings)
        return [settings.extract(series) for series in (np.asarray(X) if hasattr(X, "ndim") else X)]
