"""Running a network on one picture. Each call is serial, and the pool runs several."""

import math
import threading
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple

import cv2
import numpy as np
from pydantic import Field

from rfbof.core.cache import Cache
from rfbof.core.errors import RfbofError
from rfbof.core.schema import Bytes2D, Count, Record, Settings
from rfbof.networks.dinov2 import build_graph
from rfbof.networks.libraries import library
from rfbof.networks.weights import find_weights, local_place

IMAGENET_MEAN = 0.485, 0.456, 0.406
IMAGENET_DEVIATION = 0.229, 0.224, 0.225
INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
Channels = tuple[float, float, float]


class Network(Settings):
    """All that decides a network's outputs for a picture."""

    model: str
    revision: str | None = None
    digest: str | None = None
    size: Annotated[Count, Field(ge=14, le=1036)] = 224
    precision: Literal["int8", "float"] = "int8"
    mean: Channels = IMAGENET_MEAN
    deviation: Channels = IMAGENET_DEVIATION

    @property
    def key(self) -> "Network":
        """The same wherever the weights are."""
        return self.replace(model="", revision=None)


class Layer(NamedTuple):
    patches: np.ndarray  # (rows, columns, width) float32.
    class_token: np.ndarray | None


class Graph(Record):
    content: Bytes2D


def _graph(network: Network) -> bytes | str:
    """The graph itself, or the path of the user's own. One that was built before needs no download."""
    if (
        local_place(network.model)
        and (place := find_weights(network.model, network.revision, network.digest)).is_file()
    ):
        return str(place)
    cache = Cache()
    key = network.digest, network.size, network.precision
    if stored := cache.get(Graph, key):
        return stored.content.tobytes()
    folder = find_weights(network.model, network.revision, network.digest)
    content = build_graph(folder, network.size, is_quantised=network.precision == "int8")
    cache.put_within_limit(key, Graph(content=np.frombuffer(content, np.uint8)[None]))
    return content


class Runner:
    def __init__(self, network: Network) -> None:
        self.network = network
        runtime = library("onnxruntime")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # Failures are reported as our own errors.
        graph = _graph(network)
        try:
            self.session = runtime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # Its errors share no class.
            raise RfbofError(f"ONNX Runtime cannot open {network.model}: {error}") from error
        self.input, *others = self.session.get_inputs()
        shape = self.input.shape
        if others or len(shape) != 4 or 3 not in (shape[1], shape[3]) or self.input.type not in INPUT_TYPES:
            raise RfbofError(f"{network.model} should take one input of floats, such as (1, 3, height, width).")
        self.has_channels_first = shape[1] == 3
        sides = shape[2:] if self.has_channels_first else shape[1:3]
        self.height, self.width = (side if isinstance(side, int) and side > 0 else network.size for side in sides)

    def resized(self, rgb: np.ndarray) -> np.ndarray:
        """The whole picture, with nothing cropped. OpenCV averages pixels only where neither side grows."""
        shrunk = min(self.width, rgb.shape[1]), min(self.height, rgb.shape[0])
        rgb = cv2.resize(rgb, shrunk, interpolation=cv2.INTER_AREA)
        return cv2.resize(rgb, (self.width, self.height), interpolation=cv2.INTER_CUBIC)

    def _as_layer(self, output: np.ndarray) -> Layer:
        (values,) = output.astype(np.float32, copy=False)
        if values.ndim == 3:
            return Layer(np.ascontiguousarray(values.transpose(1, 2, 0) if self.has_channels_first else values), None)
        # Any class token comes first, then any registers, and then the patches in reading order.
        rows = max(1, math.isqrt(len(values) * self.height // self.width))
        columns = max(1, rows * self.width // self.height)
        n_others = len(values) - rows * columns
        return Layer(values[n_others:].reshape(rows, columns, -1), values[0] if n_others else None)

    def layers(self, rgb: np.ndarray) -> list[Layer]:
        """Every output that is a grid or a list of tokens, for a uint8 picture of any size."""
        scale = np.reciprocal(255 * np.array(self.network.deviation, np.float32))
        shift = -255 * np.array(self.network.mean, np.float32) * scale
        values = cv2.transform(self.resized(rgb).astype(np.float32), np.column_stack([np.diag(scale), shift]))
        values = values.transpose(2, 0, 1) if self.has_channels_first else values
        batch = np.ascontiguousarray(values[None], INPUT_TYPES[self.input.type])
        try:
            outputs: list[Any] = self.session.run(None, {self.input.name: batch})
        except Exception as error:
            raise RfbofError(
                f"{self.network.model} fails on a picture of {self.width}×{self.height}: {error}"
            ) from error
        usable = [one for one in outputs if isinstance(one, np.ndarray) and one.ndim in (3, 4) and len(one) == 1]
        if not usable:
            raise RfbofError(
                f"{self.network.model} has no output that is a grid (1, channels, height, width) or tokens "
                "(1, count, channels). Export it without its pooling and its classifier."
            )
        return list(map(self._as_layer, usable))


_opening = threading.Lock()
_open = lru_cache(maxsize=4)(Runner)


def runner_of(network: Network) -> Runner:
    with _opening:  # Threads wait for the first, and do not each build or download.
        return _open(network)
