"""DINOv2's graph, built from its config and tensors. It gives the normalised tokens after every block.

The graph is for one picture of one size. Each normalisation's gain and each block's scales are folded into the weights.
"""

import json
import math
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from rfbof.core.errors import RfbofError
from rfbof.networks.libraries import library
from rfbof.networks.weights import CONFIG, TENSORS

RUNTIME_DOMAIN = "com.microsoft"  # ONNX Runtime's own fused operators.
# Without VNNI two products of bytes are added in 16 bits. 2 × 255 × 64 fits, so every CPU gets the same sums.
LARGEST_WEIGHT = 64


class _Graph:
    def __init__(self) -> None:
        self.onnx = library("onnx")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def _name(self, value: str | np.ndarray) -> str:
        if isinstance(value, str):
            return value
        name = f"constant{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(np.ascontiguousarray(value), name))
        return name

    def add(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        output = f"value{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, list(map(self._name, inputs)), [output], **attributes))
        return output

    def serialised(self, size: int, outputs: list[str]) -> bytes:
        helper, floats = self.onnx.helper, self.onnx.TensorProto.FLOAT
        given = [helper.make_tensor_value_info("pixels", floats, [1, 3, size, size])]
        returned = [helper.make_tensor_value_info(name, floats, [1, "tokens", "channels"]) for name in outputs]
        graph = helper.make_graph(self.nodes, "dinov2", given, returned, self.constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(RUNTIME_DOMAIN, 1)]
        return helper.make_model(graph, opset_imports=versions, ir_version=8).SerializeToString()


class _Builder:
    def __init__(self, config: dict[str, Any], tensors: dict[str, np.ndarray], is_quantised: bool) -> None:
        self.graph = _Graph()
        self.config = config
        self.tensors = tensors
        self.is_quantised = is_quantised
        self.width = config["hidden_size"]

    def _layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The (inputs, outputs) weights and the bias."""
        weights = self.tensors[f"{name}.weight"]
        return weights.T, self.tensors.get(f"{name}.bias", np.zeros(len(weights), np.float32))

    def _after_norm(self, norm: str, weights: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gain, shift = self._layer(norm)
        return gain[:, None] * weights, (shift.astype(np.float64) @ weights + bias).astype(np.float32)

    def _product(self, tokens: str, weights: np.ndarray, bias: np.ndarray) -> str:
        if not self.is_quantised:
            return self.graph.add("Add", self.graph.add("MatMul", tokens, weights), bias)
        steps = np.maximum(np.abs(weights).max(axis=0), np.float32(1e-20)) / LARGEST_WEIGHT
        levels = np.rint(weights / steps).astype(np.int8)
        return self.graph.add("DynamicQuantizeMatMul", tokens, levels, steps, "", bias, domain=RUNTIME_DOMAIN)

    def _normalised(self, tokens: str, *gain_and_shift: np.ndarray) -> str:
        operands = gain_and_shift or (np.ones(self.width, np.float32),)
        return self.graph.add("LayerNormalization", tokens, *operands, epsilon=self.config["layer_norm_eps"])

    def _added_back(self, tokens: str, hidden: str, layer: str, scale: str) -> str:
        weights, bias = self._layer(layer)
        scales = self.tensors[f"{scale}.lambda1"]
        return self.graph.add("Add", tokens, self._product(hidden, weights * scales, bias * scales))

    def _attention(self, tokens: str, block: str) -> str:
        normalised = self._normalised(tokens)
        layers = (self._layer(f"{block}.attention.attention.{role}") for role in ("query", "key", "value"))
        operands = [self._product(normalised, *self._after_norm(f"{block}.norm1", *layer)) for layer in layers]
        heads = self.config["num_attention_heads"]
        mixed = self.graph.add("MultiHeadAttention", *operands, num_heads=heads, domain=RUNTIME_DOMAIN)
        return self._added_back(tokens, mixed, f"{block}.attention.output.dense", f"{block}.layer_scale1")

    def _perceptron(self, tokens: str, block: str) -> str:
        normalised = self._normalised(tokens)
        is_gated = self.config.get("use_swiglu_ffn")
        first, second = ("weights_in", "weights_out") if is_gated else ("fc1", "fc2")
        weights, bias = self._after_norm(f"{block}.norm2", *self._layer(f"{block}.mlp.{first}"))
        if is_gated:
            halves = zip(np.hsplit(weights, 2), np.hsplit(bias, 2), strict=True)
            gate, value = (self._product(normalised, *half) for half in halves)
            hidden = self.graph.add("Mul", self.graph.add("Mul", gate, self.graph.add("Sigmoid", gate)), value)
        else:
            hidden = self.graph.add("Gelu", self._product(normalised, weights, bias), domain=RUNTIME_DOMAIN)
        return self._added_back(tokens, hidden, f"{block}.mlp.{second}", f"{block}.layer_scale2")

    def _embedded(self, side: int) -> str:
        """The class token and then the patches, each with its position."""
        add, patch = self.graph.add, self.config["patch_size"]
        kernels, bias = (self.tensors[f"embeddings.patch_embeddings.projection.{end}"] for end in ("weight", "bias"))
        learned = self.tensors["embeddings.position_embeddings"]
        learned_side = math.isqrt(learned.shape[1] - 1)
        planes = np.ascontiguousarray(learned[0, 1:].T).reshape(self.width, learned_side, learned_side)
        # OpenCV's bicubic is the one that the makers use.
        positions = np.array([cv2.resize(plane, (side, side), interpolation=cv2.INTER_CUBIC) for plane in planes])
        grid = add("Add", add("Conv", "pixels", kernels, bias, strides=[patch, patch]), positions[None])
        patches = add("Transpose", add("Reshape", grid, np.array([1, self.width, -1])), perm=[0, 2, 1])
        return add("Concat", self.tensors["embeddings.cls_token"] + learned[:, :1], patches, axis=1)

    def build(self, size: int) -> bytes:
        tokens = self._embedded(size // self.config["patch_size"])
        outputs = []
        for number in range(self.config["num_hidden_layers"]):
            block = f"encoder.layer.{number}"
            tokens = self._perceptron(self._attention(tokens, block), block)
            outputs.append(self._normalised(tokens, *self._layer("layernorm")))
        return self.graph.serialised(size, outputs)


def build_graph(folder: Path, size: int, *, is_quantised: bool) -> bytes:
    """With `is_quantised`, the blocks' weights are bytes, and so are their inputs."""
    load_tensors = library("safetensors.numpy").load_file
    library("onnx")
    try:
        config = json.loads((folder / CONFIG).read_bytes())
        if config.get("model_type") != "dinov2" or config.get("hidden_act") != "gelu":
            raise RfbofError(f"{folder} holds a {config.get('model_type')}, not a DINOv2. Export it to an .onnx file.")
        if size % (patch := config["patch_size"]):
            raise RfbofError(f"descriptors.size is {size}, and should be a multiple of the network's {patch} pixels.")
        stored = load_tensors(folder / TENSORS)
        tensors = {
            name.removeprefix("dinov2."): values.astype(np.float32, copy=False) for name, values in stored.items()
        }
        return _Builder(config, tensors, is_quantised).build(size)
    except (RfbofError, MemoryError):
        raise
    except Exception as error:  # Damage surfaces as almost anything in JSON, safetensors and NumPy.
        raise RfbofError(f"The weights in {folder} are damaged, too large, or not DINOv2's: {error}") from error
