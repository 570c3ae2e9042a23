"""Pictures or time series in; bags of descriptors, or whole-picture vectors, out."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from rfbof.core.threads import use_jobs
from rfbof.data.images import PictureSettings, Reading, learn_ranges
from rfbof.data.sources import Source, as_sources
from rfbof.descriptors.bags import Bag
from rfbof.descriptors.extractor import Extractor
from rfbof.descriptors.local_colour import ColourExtractor
from rfbof.descriptors.sift import SIFTExtractor
from rfbof.descriptors.whole_image import GlobalPart, GlobalSettings
from rfbof.descriptors.windows import WindowSettings
from rfbof.estimators.bags import IndexedBags, LazyBags, row_index_of
from rfbof.estimators.base import TakesItems, TakesPictures, arguments_of
from rfbof.estimators.columns import column_names, with_layout
from rfbof.methods.encoder import Encoder
from rfbof.methods.encoding import encode_tables


class Describer(TransformerMixin, TakesItems, auto_wrap_output_keys=None):
    """A transformer that works without being fitted."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """There is nothing to learn."""
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit`, then `transform`."""
        return self.fit(X, y).transform(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


class GivesBags(Describer, auto_wrap_output_keys=None):
    """Bags are no table, so they stay as they are when a pipeline asks every step for data frames."""

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accepted for a pipeline's sake. The codebook that follows gives the data frame."""
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """One name, for the bag."""
        return np.array(["bag"], object)


class ReadsPictures(Describer, TakesPictures, auto_wrap_output_keys=None):
    value_range: tuple[float, float] | None

    def fit(self, X: Iterable[Source], y: Any = None) -> Self:
        """Learn the range of any deep pictures' values. Pictures of 8 bits need no fitting."""
        images = [] if X is None else as_sources(X)
        with use_jobs(getattr(self, "n_jobs", None)):
            self.ranges_ = learn_ranges(images, PictureSettings.of(range=self.value_range))
        return self

    def fit_transform(self, X: Iterable[Source], y: Any = None) -> Any:
        """`fit`, then `transform`."""
        images = X if hasattr(X, "shape") else as_sources(X)  # A generator or a pipe can be read only once.
        return self.fit(images).transform(images)

    def _reading(self, side: int) -> Reading:
        unfitted = learn_ranges([], PictureSettings.of(range=self.value_range))
        return Reading(side=side, ranges=getattr(self, "ranges_", unfitted))


class DenseSIFT(GivesBags, ReadsPictures, auto_wrap_output_keys=None):
    """Multi-scale dense SIFT of pictures, as bags for a codebook.

    Parameters
    ----------
    step : int, default=3
        Pixels between keypoints.
    sizes : sequence of int, default=(4, 6, 8, 10)
        Bin sizes in pixels, up to 64. A patch is four bins wide.
    max_side : int, default=480
        Larger pictures are shrunk to this.
    enlarge : bool, default=False
        Scale smaller pictures up towards `max_side`, by three times at most.
    value_range : (float, float), optional
        The values that become black and white in a picture of more than 8 bits. By default `fit` learns them.

    Attributes
    ----------
    ranges_ : tuple
        The range for each type of deep value that `fit` met.

    Examples
    --------
    >>> from rfbof import DenseSIFT
    >>> from rfbof.data.sample import draw_sample
    >>> (bag,) = DenseSIFT(step=8).transform([draw_sample("star", 0)])
    >>> bag.descriptors.shape[1], bag.shape
    (128, (96, 128))
    """

    _kind: ClassVar[type[Extractor]] = SIFTExtractor

    def __init__(
        self,
        step: int = 3,
        sizes: Sequence[int] = (4, 6, 8, 10),
        max_side: int = 480,
        enlarge: bool = False,
        value_range: tuple[float, float] | None = None,
    ) -> None:
        self.step = step
        self.sizes = sizes
        self.max_side = max_side
        self.enlarge = enlarge
        self.value_range = value_range

    def transform(self, X: Iterable[Source]) -> Sequence[Bag]:
        """A sequence with one `Bag` for each picture, computed each time that it is read."""
        extractor = self._kind.of(**arguments_of(self, self._kind.model_fields))
        return LazyBags(as_sources(X), extractor, self._reading(extractor.max_side), row_index_of(X))


class DenseColour(DenseSIFT):
    """Local colour on dense SIFT's grid: the mean and deviation of three opponent channels in 4×4 cells.

    Parameters
    ----------
    step, sizes, max_side, enlarge, value_range
        As for `DenseSIFT`.

    Examples
    --------
    >>> from rfbof import DenseColour
    >>> from rfbof.data.sample import draw_sample
    >>> (bag,) = DenseColour(step=8, sizes=[4]).transform([draw_sample("star", 0)])
    >>> bag.descriptors.shape
    (165, 96)
    """

    _kind: ClassVar[type[Extractor]] = ColourExtractor


class GlobalFeatures(ReadsPictures):
    """Colour, texture and shape features of whole pictures: the `global` method.

    The table that it returns knows which columns are histograms and what each block of them weighs, and rfbof's
    classifiers use that.

    Parameters
    ----------
    size : int, default=64
        The side of the wavelet approximation that is described.
    wavelet : str, default="db2"
        Any discrete wavelet of PyWavelets.
    weights : mapping, optional
        Of "colour_moments", "colour_histogram", "gabor", "edge_histogram" and "edge_directions". A weight of 0 leaves
        those columns out. Other weights matter to a classifier, and leave the values as they are.
    regions : (int, int), default=(5, 3)
        Rows and columns for the colour moments.
    colour_bins : (int, int, int), default=(16, 4, 4)
        Bins of hue, saturation and intensity.
    scales, orientations : int, default=5 and 6
        The size of the Gabor bank.
    frequencies : (float, float), default=(0.05, 0.4)
        Its lowest and highest frequency, in cycles a pixel.
    edge_threshold : float, default=11
        For the MPEG-7 edge histogram, on a scale of 0 to 255.
    smoothing : int, default=1
        Edge directions are averaged over 2 × `smoothing` + 1 bins.
    n_jobs : int, optional
        Threads to use. The default is every core, and -2 is all but one.
    value_range : (float, float), optional
        As for `DenseSIFT`.

    References
    ----------
    N. Malav and R. Sharma, "Analysis of Random Forest Classifier based Attribute Filtering for Query based Image
    Retrieval", IJDACR 3(7), 2015.

    Examples
    --------
    >>> from rfbof import GlobalFeatures
    >>> from rfbof.data.sample import draw_sample
    >>> GlobalFeatures(weights={"gabor": 0}).transform([draw_sample("star", 0)]).shape
    (1, 434)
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
        value_range: tuple[float, float] | None = None,
    ) -> None:
        self.size = size
        self.wavelet = wavelet
        self.weights = weights
        self.regions = regions
        self.colour_bins = colour_bins
        self.scales = scales
        self.orientations = orientations
        self.frequencies = frequencies
        self.edge_threshold = edge_threshold
        self.smoothing = smoothing
        self.n_jobs = n_jobs
        self.value_range = value_range

    def _settings(self) -> GlobalSettings:
        arguments = arguments_of(self, GlobalSettings.model_fields)
        return GlobalSettings.of(**arguments | {"weights": self.weights or {}})

    def transform(self, X: Iterable[Source]) -> np.ndarray:
        """A float32 row for each picture."""
        settings = self._settings()
        encoder = Encoder(reading=self._reading(settings.side), parts={"global": GlobalPart(settings=settings)})
        with use_jobs(self.n_jobs):
            (table,) = encode_tables([encoder], as_sources(X))
        return with_layout(table, encoder.layout())

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Each column's block and number, such as "gabor_3". A changed weight is written in: "gabor_x2.0_3"."""
        return column_names(self._settings().layout())


class SlidingWindows(GivesBags, auto_wrap_output_keys=None):
    """Time series as bags of windows, which any codebook can pool.

    A series is (time,) or (channels, time), of any length. A window's descriptor is its shape in each channel, less
    the mean; then the means; then its place in the series and its length.

    Parameters
    ----------
    lengths : sequence of float, default=(0.1, 0.2, 0.4)
        The windows' lengths. Those under 1 are shares of the series' length.
    points : int, default=12
        Each window is averaged down to this many values for each channel.
    step : int, default=1
        Samples between the starts of windows.

    Examples
    --------
    >>> from rfbof import SlidingWindows
    >>> (bag,) = SlidingWindows([4], points=2, step=4).transform([[0, 1, 2, 3, 4, 5, 6, 7]])
    >>> bag.descriptors[:, :3].tolist()
    [[-1.0, 1.0, 1.5], [-1.0, 1.0, 5.5]]
    """

    def __init__(self, lengths: Sequence[float] = (0.1, 0.2, 0.4), points: int = 12, step: int = 1) -> None:
        self.lengths = lengths
        self.points = points
        self.step = step

    def transform(self, X: Iterable[Any]) -> list[Bag]:
        """A list with one `Bag` for each series."""
        settings = WindowSettings.of(**self.get_params())
        bags = IndexedBags(settings.extract(series) for series in (np.asarray(X) if hasattr(X, "ndim") else X))
        bags.row_index = row_index_of(X)
        return bags
