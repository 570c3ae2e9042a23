"""A pretrained network's patch tokens as local descriptors.

The network is slow beside all else, so what it gives is kept in the cache, under a digest of the pixels that it saw.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, model_validator

from rfbof.core.cache import Cache
from rfbof.core.errors import RfbofError
from rfbof.core.schema import Floats2D, Halves3D, Ints1D, Record, Whole
from rfbof.core.stages import shared
from rfbof.data.images import is_flat, to_rgb
from rfbof.descriptors.bags import Bag
from rfbof.descriptors.extractor import Extractor
from rfbof.descriptors.moments import Summary, column_statistics
from rfbof.descriptors.picture import Picture
from rfbof.networks.runtime import Layer, Network, runner_of
from rfbof.networks.weights import DEFAULT_MODEL, PINS, digest_of, find_weights, is_hub_name

LARGEST_HALF = float(np.finfo(np.float16).max)
BINS = 4  # A frame's size is that of a SIFT bin: a quarter of its patch.


class Tokens(Record):
    grid: Halves3D


class Summaries(Record):
    """Of every layer, side by side, with the rows of a `Summary`. Any choice of layers is then in the cache."""

    values: Floats2D
    ends: Ints1D
    has_class_token: tuple[bool, ...]

    @classmethod
    def of(cls, layers: list[Layer]) -> "Summaries":
        tables = []
        for patches, class_token in layers:
            width = patches.shape[2]
            last_row = np.zeros(width, np.float32) if class_token is None else class_token
            tables.append(np.vstack([column_statistics(patches.reshape(-1, width)), last_row]))
        if not np.isfinite(values := np.hstack(tables)).all():
            raise RfbofError("The network gives NaN or infinity. Check descriptors.mean and descriptors.deviation.")
        ends = np.cumsum([table.shape[1] for table in tables], dtype=np.int32)
        return cls(values=values, ends=ends, has_class_token=tuple(layer.class_token is not None for layer in layers))

    def by_layer(self) -> list[Summary]:
        tables = np.hsplit(self.values, self.ends[:-1])
        return [Summary(*table[: 4 if has else 3]) for table, has in zip(tables, self.has_class_token, strict=True)]


class _Sight:
    """One network's view of one picture. It runs at most once, and only for what the cache lacks."""

    def __init__(self, pixels: np.ndarray, network: Network, cache: Cache) -> None:
        self.pixels = np.ascontiguousarray(to_rgb(pixels))
        self.network = network
        self.cache = cache
        self.key = network.key, self.pixels.shape, hashlib.sha256(self.pixels.data).hexdigest()
        self._layers: list[Layer] = []
        self._summaries: Summaries | None = None

    def layers(self) -> list[Layer]:
        if not self._layers:
            self._layers = runner_of(self.network).layers(self.pixels)
            self._summaries = Summaries.of(self._layers)
            self.cache.put_within_limit(self.key, self._summaries)
        return self._layers

    def summaries(self) -> list[Summary]:
        self._summaries = self._summaries or self.cache.get(Summaries, self.key)
        if not self._summaries:
            self.layers()
        assert self._summaries
        return self._summaries.by_layer()

    def tokens(self, layer: int) -> np.ndarray:
        """As float16, whether or not they come from the cache."""
        if not (stored := self.cache.get(Tokens, (self.key, layer))):
            patches = _chosen(self.layers(), layer).patches
            stored = Tokens(grid=patches.clip(-LARGEST_HALF, LARGEST_HALF).astype(np.float16))
            self.cache.put_within_limit((self.key, layer), stored)
        return stored.grid


def _chosen(layers: list[Any], number: int) -> Any:
    if not 0 < abs(number) <= len(layers):
        raise RfbofError(f"descriptors.layers has {number}, and the network's layers are 1 to {len(layers)}.")
    return layers[number - 1 if number > 0 else number]


@shared
def _sight(picture: Picture, network: Network, max_side: int, enlarge: bool) -> _Sight:
    runner_of(network)  # So that missing or other weights are noticed even if the cache has every answer.
    return _Sight(picture.pixels(max_side, enlarge), network, Cache(not_before=picture.fresh_since))


class NetworkExtractor(Extractor, Network):
    type: Literal["network"] = "network"
    model: str = DEFAULT_MODEL
    layers: Annotated[tuple[Whole, ...], Field(min_length=1, max_length=64)] = (-1,)

    @model_validator(mode="before")
    @classmethod
    def _pin_weights(cls, data: Any) -> Any:
        """The digest becomes a setting, and so part of every key and file."""
        if not isinstance(data, Mapping) or data.get("digest"):
            return data
        model, revision = str(data.get("model", DEFAULT_MODEL)), data.get("revision")
        if Path(model).expanduser().exists() or not is_hub_name(model):
            place = Path(model).expanduser().absolute()
            return {**data, "model": str(place), "digest": digest_of(place)}
        if model in PINS and revision in (None, PINS[model].revision):
            return {**data, **PINS[model]._asdict()}
        folder = find_weights(model, revision)
        is_snapshot = folder.parent.name == "snapshots"  # The hub's cache names each after its commit.
        return {**data, "revision": folder.name if is_snapshot else revision, "digest": digest_of(folder)}

    def _see(self, picture: Picture) -> _Sight:
        return _sight(picture, self.only(Network), self.max_side, self.enlarge)

    def facts(self) -> list[str]:
        return [f"Network: {self.model}, with the digest {self.digest}"]

    def check_ready(self) -> None:
        runner_of(self.only(Network))

    def extract(self, picture: Picture) -> Bag:
        """The chosen layers' tokens for each patch are joined. A flat picture has none."""
        sight = self._see(picture)
        grids = [sight.tokens(layer) for layer in self.layers]
        if len({grid.shape[:2] for grid in grids}) > 1:
            raise RfbofError("descriptors.layers have grids of different sizes. Give each to a part of its own.")
        rows, columns = grids[0].shape[:2]
        height, width = sight.pixels.shape[:2]
        y, x = np.indices((rows, columns)).reshape(2, -1) + 0.5
        sizes = np.full(len(x), width / columns / BINS)
        frames = np.column_stack([x * width / columns - 0.5, y * height / rows - 0.5, sizes]).astype(np.float32)
        descriptors = np.concatenate(grids, axis=2, dtype=np.float32).reshape(len(x), -1)
        count = 0 if is_flat(sight.pixels) else len(x)
        return Bag(descriptors[:count], frames[:count], (height, width))

    def summarise(self, picture: Picture) -> tuple[list[Summary], bool]:
        sight = self._see(picture)
        summaries = sight.summaries()
        return [_chosen(summaries, layer) for layer in self.layers], is_flat(sight.pixels)
