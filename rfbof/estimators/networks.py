"""Pictures in; a pretrained network's tokens, or their statistics, out. Both need the extra `pretrained`."""

import os
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from rfbof.core.threads import use_jobs
from rfbof.data.images import Reader
from rfbof.data.sources import Source, as_sources
from rfbof.descriptors.bags import Bag
from rfbof.descriptors.network import NetworkExtractor
from rfbof.descriptors.picture import Picture
from rfbof.descriptors.statistics import StatisticsSettings
from rfbof.estimators.bags import LazyBags, row_index_of
from rfbof.estimators.base import arguments_of
from rfbof.estimators.columns import column_names, with_layout
from rfbof.estimators.descriptors import GivesBags, ReadsPictures
from rfbof.methods.encoder import Encoder
from rfbof.methods.encoding import encode_tables
from rfbof.networks.weights import DEFAULT_MODEL

ANY_PICTURE = np.zeros((32, 32, 3), np.uint8)


class NetworkTokens(GivesBags, ReadsPictures, auto_wrap_output_keys=None):
    """A pretrained network's patch tokens, as bags for a codebook.

    Parameters
    ----------
    model : str or path-like, default="facebook/dinov2-small"
        A DINOv2 on the Hugging Face hub, which is downloaded once, a folder of its files, or an .onnx file.
    layers : sequence of int, default=(-1,)
        Blocks, or an .onnx file's outputs, counted from 1 or from the end. Their tokens are joined.
    size : int, default=224
        The side of the square that the whole picture is resized to.
    precision : {"int8", "float"}, default="int8"
        Of DINOv2's weights.
    value_range : (float, float), optional
        As for `DenseSIFT`.

    References
    ----------
    M. Oquab and others, "DINOv2: Learning Robust Visual Features without Supervision", TMLR, 2024.

    Examples
    --------
    >>> from rfbof import NetworkTokens
    >>> from rfbof.data.sample import draw_sample
    >>> (bag,) = NetworkTokens(layers=[6, 12]).transform([draw_sample("star", 0)])
    >>> bag.descriptors.shape
    (256, 768)
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        layers: Sequence[int] = (-1,),
        size: int = 224,
        precision: str = "int8",
        value_range: tuple[float, float] | None = None,
    ) -> None:
        self.model = model
        self.layers = layers
        self.size = size
        self.precision = precision
        self.value_range = value_range

    def transform(self, X: Iterable[Source]) -> Sequence[Bag]:
        """A sequence with one `Bag` for each picture. The network's output is cached."""
        extractor = NetworkExtractor.of(**arguments_of(self, NetworkExtractor.model_fields))
        return LazyBags(as_sources(X), extractor, self._reading(extractor.max_side), row_index_of(X))


class NetworkFeatures(ReadsPictures):
    """The mean, deviation and maximum of a network's patch tokens, and its class token: the `statistics` method.

    Parameters
    ----------
    model, layers, size, precision, value_range
        As for `NetworkTokens`. Each layer has its own statistics, and the class token is the last one's.
    weights : mapping, optional
        Of "mean", "deviation", "maximum" and "class_token". A weight of 0 leaves those columns out.
    n_jobs : int, optional
        Threads to use. The default is every core, and -2 is all but one.

    Examples
    --------
    >>> from rfbof import NetworkFeatures
    >>> from rfbof.data.sample import draw_sample
    >>> NetworkFeatures(weights={"maximum": 0}).transform([draw_sample("star", 0)]).shape
    (1, 1152)
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        layers: Sequence[int] = (-1,),
        size: int = 224,
        precision: str = "int8",
        weights: Mapping[str, float] | None = None,
        n_jobs: int | None = None,
        value_range: tuple[float, float] | None = None,
    ) -> None:
        self.model = model
        self.layers = layers
        self.size = size
        self.precision = precision
        self.weights = weights
        self.n_jobs = n_jobs
        self.value_range = value_range

    def _encoder(self) -> Encoder:
        descriptors = {"type": "network", **arguments_of(self, NetworkExtractor.model_fields)}
        settings = StatisticsSettings.of(descriptors=descriptors, weights=self.weights or {})
        reading = self._reading(settings.side)
        part = settings.measured_on(Picture(Reader(ANY_PICTURE), reading))
        return Encoder(reading=reading, parts={"statistics": part})

    def transform(self, X: Iterable[Source]) -> np.ndarray:
        """A float32 row for each picture."""
        encoder = self._encoder()
        with use_jobs(self.n_jobs):
            (table,) = encode_tables([encoder], as_sources(X))
        return with_layout(table, encoder.layout())

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Each column's statistic and number, such as "mean_3". A second layer's is "mean2_3"."""
        return column_names(self._encoder().layout())
