"""Pretrained networks. Most tests use a tiny DINOv2 of random weights, so that they run offline."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.pipeline import make_pipeline

import rfbof as package
from rfbof.core.cache import Cache
from rfbof.descriptors.moments import column_statistics
from rfbof.descriptors.network import NetworkExtractor
from rfbof.networks import runtime
from rfbof.networks.dinov2 import build_graph
from rfbof.networks.libraries import library
from rfbof.networks.runtime import Network, Runner
from rfbof.networks.weights import DEFAULT_MODEL, PINS, digest_of
from tests.helpers import COMMAND, copy_sample, labelled, refusal, rfbof, rows, scenery, unavailable, write_config

TINY = {"type": "network", "model": "tiny", "size": 56}
ORACLE = """
import sys, numpy as np, torch, transformers
network = transformers.AutoModel.from_pretrained(sys.argv[1]).eval()
pixels = (np.load("pixels.npy") / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
with torch.inference_mode():
    states = network(torch.from_numpy(pixels).float().permute(2, 0, 1)[None], output_hidden_states=True).hidden_states
    np.save("expected.npy", np.stack([network.layernorm(state)[0] for state in states[1:]]))
"""


def tiny_dinov2(folder, seed=0, is_gated=False):
    rng = np.random.default_rng(seed)
    width, hidden = 24, 64 if is_gated else 96
    shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.mask_token": (1, width),
        "embeddings.position_embeddings": (1, 37, width),
    }
    layers = {"embeddings.patch_embeddings.projection": (width, 3, 14, 14), "layernorm": (width,)}
    for block in (f"encoder.layer.{number}" for number in range(3)):
        shapes |= {f"{block}.layer_scale{number}.lambda1": (width,) for number in (1, 2)}
        layers |= {f"{block}.norm{number}": (width,) for number in (1, 2)}
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{block}.attention.{name}"] = (width, width)
        first, second = ("weights_in", "weights_out") if is_gated else ("fc1", "fc2")
        layers |= {f"{block}.mlp.{first}": (hidden * (1 + is_gated), width), f"{block}.mlp.{second}": (width, hidden)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    tensors = {name: rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype("f4") for name, shape in shapes.items()}
    config = {"model_type": "dinov2", "hidden_act": "gelu", "hidden_size": width, "num_hidden_layers": 3}
    config |= {"num_attention_heads": 2, "patch_size": 14, "image_size": 84, "layer_norm_eps": 1e-6}
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "config.json").write_text(json.dumps(config | {"use_swiglu_ffn": is_gated}))
    library("safetensors.numpy").save_file(tensors, f"{folder}/model.safetensors", {"format": "pt"})
    return Path(folder)


@pytest.fixture
def runs(monkeypatch, empty_cache):
    """One item for each time that a network sees a picture."""
    tiny_dinov2("tiny")
    seen = []
    layers = Runner.layers
    monkeypatch.setattr(Runner, "layers", lambda self, rgb: seen.append(rgb.tobytes()) or layers(self, rgb))
    return seen


def tokens_of(folder, pixels, precision):
    network = NetworkExtractor.of(model=str(folder), size=len(pixels), precision=precision).only(Network)
    layers = Runner(network).layers(pixels)
    return np.array([np.vstack([token, patches.reshape(-1, len(token))]) for patches, token in layers])


def cosines(first, second):
    return (first * second).sum(axis=-1) / np.linalg.norm(first, axis=-1) / np.linalg.norm(second, axis=-1)


@pytest.mark.parametrize("kind", ["real", "gated"])
def test_the_float_graph_matches_transformers_in_every_token_of_every_layer(kind, request):
    if not (python := os.environ.get("RFBOF_PEER_PYTHON")):
        unavailable("needs PyTorch and transformers: set RFBOF_PEER_PYTHON to a Python that has them")
    folder = request.getfixturevalue("dinov2") if kind == "real" else tiny_dinov2("tiny", is_gated=True)
    np.save("pixels.npy", pixels := np.asarray(scenery(0).resize((196, 196))))
    subprocess.run([python, "-c", ORACLE, folder], check=True, env=os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"})
    assert cosines(tokens_of(folder, pixels, "float"), np.load("expected.npy")).min() >= 0.9999


def test_the_pinned_weights_in_int8_stay_close_to_float(dinov2, caltech):
    assert digest_of(dinov2) == PINS[DEFAULT_MODEL].digest
    pixels = np.asarray(Image.open(caltech / "ant/image_0001.jpg").convert("RGB").resize((196, 196)))
    assert cosines(tokens_of(dinov2, pixels, "float"), tokens_of(dinov2, pixels, "int8")).mean(axis=1).min() > 0.95


def test_no_pair_of_int8_products_can_saturate_16_bits():
    """Without VNNI they are added with saturation, and a model would give other answers there."""
    onnx = library("onnx")
    graph = onnx.load_from_string(build_graph(tiny_dinov2("tiny"), 56, is_quantised=True)).graph
    constants = [onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer]
    weights = [array.astype(int) for array in constants if array.dtype == np.int8]
    assert len(weights) == 3 * 6
    assert 2**14 < 2 * 255 * max(np.abs(array).max() for array in weights) < 2**15


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_column_statistics_are_numpys(dtype):
    table = np.random.default_rng(0).uniform(0, 200, (70, 19)).astype(dtype)
    expected = [table.mean(axis=0), table.std(axis=0), table.max(axis=0)]
    assert column_statistics(table) == pytest.approx(np.array(expected), rel=1e-4)


def test_every_codebook_takes_tokens_and_a_sweep_sees_each_picture_once(photos, runs):
    methods = {
        "kmeans": {"type": "kmeans", "words": 8, "pyramid": [1, 2]},
        "oob": {"type": "oob", "trees": 9, "min_leaf": 2},
        "tn": {"type": "tn", "trees": 9, "min_leaf": 2},
        "vlad": {"type": "vlad", "words": 4, "descriptors": {"pca": 6, "position": 1}},
        "plain": {"type": "statistics", "descriptors": {"layers": [1, 2]}},
    }
    config = write_config(descriptors=TINY | {"sample": 16}, methods=methods, sweep={"seed": [0, 1]})
    rfbof("run", config, "--out", "out")
    assert len(runs) == len(set(runs)) == 24
    assert {row["method"] for row in rows(Path("out/summary.csv"))} == set(methods)
    rfbof("run", config, "--out", "again", "--set", "classifier.trees=31")
    assert len(runs) == 24
    rfbof("run", config, "--out", "fresh", "--fresh")
    assert len(runs) == 48
    assert Path("fresh/predictions.csv").read_text() == Path("out/predictions.csv").read_text()


def train_tiny(method=None):
    config = {"descriptors": TINY, "classifier": {"type": "linear"}, "methods": {"m": method or {"type": "statistics"}}}
    package.train("photos", config=config).save("model")


def test_training_again_sees_only_the_new_pictures(photos, sample, runs):
    train_tiny()
    assert len(runs) == 24
    shutil.copy(sample / "star/30.png", photos / "star")
    train_tiny()
    assert len(runs) == 25


def test_the_cache_stays_within_its_limit_while_predicting(photos, sample, runs, monkeypatch):
    train_tiny()
    monkeypatch.setenv("RFBOF_CACHE_GB", "0.00005")
    rfbof("predict", "model", sample / "cross")
    assert 0 < sum(size for _, size in Cache().entries()) <= 50_000


def test_other_weights_are_refused_and_moved_ones_are_found(photos, runs, monkeypatch):
    train_tiny()
    answers = rfbof("predict", "model", photos / "star").stdout
    assert digest_of(Path("tiny")) in rfbof("info", "model").stdout
    shutil.move("tiny", "moved")
    runtime._open.cache_clear()
    assert "RFBOF_WEIGHTS" in refusal("predict", "model", photos / "star")
    tiny_dinov2("tiny", seed=1)
    assert "other weights" in refusal("predict", "model", photos / "star")
    monkeypatch.setenv("RFBOF_WEIGHTS", "moved")
    assert rfbof("predict", "model", photos / "star").stdout == answers


def test_a_models_folder_is_relative_to_its_config(photos):
    Path("configs").mkdir()
    tiny_dinov2("configs/tiny")
    config = write_config("configs/a.yaml", descriptors=TINY, methods={"m": {"type": "statistics"}})
    rfbof("index", photos, "-o", "index", "--config", config)
    assert rows(rfbof("search", "index", photos / "grid/03.png").stdout)[0]["distance"] == "0.0"


@pytest.mark.parametrize(
    ("setting", "words"),
    [({"layers": [4]}, "1 to 3"), ({"size": 60}, "multiple"), ({"model": "gone.onnx"}, "no weights at")],
)
def test_a_mistaken_setting_is_named(photos, runs, setting, words):
    assert words in refusal("run", write_config(descriptors=TINY | setting, methods={"m": {"type": "statistics"}}))


@pytest.mark.parametrize("method", [{"type": "statistics"}, {"type": "vlad", "words": 4}], ids=["statistics", "vlad"])
def test_a_heat_map_shares_out_the_score(photos, runs, method):
    train_tiny(method)
    right, wrong = (package.explain("model", photos / "star/00.png", label).heat for label in ("star", "grid"))
    assert right.sum() > 0 > wrong.sum()
    assert np.ptp(right) > 0


def test_a_flat_picture_gets_no_confident_answer(photos, runs):
    train_tiny()
    with pytest.warns(match="blank"):
        assert package.load("model").predict_proba([np.full((50, 50), 9, np.uint8)]).tolist() == [[1 / 3] * 3]


def test_the_estimator_gives_what_a_config_gives(photos, runs):
    paths, labels = labelled(photos)
    pipeline = make_pipeline(package.NetworkFeatures("tiny", layers=[1, 3], size=56), package.LinearClassifier())
    method = {"type": "statistics", "descriptors": TINY | {"layers": [1, 3]}, "classifier": {"type": "linear"}}
    expected = package.ImageClassifier(method).fit(paths, labels).predict_proba(paths)
    assert pipeline.fit(paths, labels).predict_proba(paths) == pytest.approx(expected, abs=1e-4)
    frames = pipeline.set_output(transform="pandas").fit(paths, labels).predict_proba(paths)
    assert frames == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("output", ["grid", "tokens", "pooled"])
def test_a_users_own_onnx_file(output):
    """Its "network" is the mean colour of each 8×8 patch, of a picture of 32×48."""
    onnx = library("onnx")
    text = {
        "grid": "y = Identity(grid)",
        "tokens": "flat = Reshape(grid, shape) rows = Transpose<perm=[0,2,1]>(flat) y = Concat<axis=1>(token, rows)",
        "pooled": "y = Flatten(grid)",
    }[output]
    graph = f"""<ir_version: 8, opset_import: ["": 17]> own (float[N,3,32,48] x) => (float[] y)
        <int64[3] shape = {{1, 3, 24}}, float[1,1,3] token = {{7, 8, 9}}>
        {{grid = AveragePool<kernel_shape=[8,8], strides=[8,8]>(x) {text}}}"""
    onnx.save(onnx.parser.parse_model(graph), "own.onnx")
    picture = np.zeros((64, 96, 3), np.uint8)
    picture[16:32, 64:80, 0] = 255
    if output == "pooled":
        with pytest.raises(package.RfbofError, match="grid"):
            package.NetworkTokens("own.onnx").transform([picture])[0]
        return
    (bag,) = package.NetworkTokens("own.onnx").transform([picture])
    reddest = bag.descriptors[:, 0].argmax()
    assert (len(bag.frames), bag.frames[reddest, :2].tolist()) == (24, [71.5, 23.5])
    assert bag.descriptors[reddest, 0] == pytest.approx((1 - 0.485) / 0.229, rel=1e-3)
    (vector,) = package.NetworkFeatures("own.onnx").transform([picture])
    assert vector[9:].tolist() == ([7, 8, 9] if output == "tokens" else [])


def test_without_the_extra_one_message_says_what_to_do(photos, monkeypatch):
    runtime._open.cache_clear()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "'pretrained' extra" in refusal("train", photos, "-o", "model", "--preset", "pretrained")


def test_without_a_connection_one_message_says_what_to_do(photos):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{unanswered.getsockname()[1]}", "no_proxy": "127.0.0.1"}
        environment = os.environ | hub | {"HF_HUB_CACHE": "hub", "RFBOF_CACHE": "empty"}
        command = [*COMMAND, "train", photos, "-o", "model", "--preset", "pretrained"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count("Error:"), "Traceback" in done.stderr) == (2, 1, False)
    assert "RFBOF_WEIGHTS" in done.stderr


def test_telemetry_is_off_before_a_library_is_imported_and_the_default_imports_none(photos):
    code = """
import os, sys, rfbof
rfbof.train("photos", estimate=False)
assert not {"onnxruntime", "onnx", "huggingface_hub"} & set(sys.modules)
seen = []
sys.addaudithook(lambda event, about: event == "import" and about[0].startswith("onnxruntime.")
    and seen.append(os.environ.get("ORT_DISABLE_TELEMETRY")))
rfbof.NetworkFeatures("tiny", size=56).transform(["photos/star/00.png"])
assert set(seen) == {"1"} and "torch" not in sys.modules
"""
    tiny_dinov2("tiny")
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


def test_the_preset_learns_real_objects_from_three_pictures(dinov2, caltech):
    classes = ["brain", "buddha", "camera", "chair", "crab"]
    model = package.train(copy_sample(caltech, Path("few"), classes, 3), preset="pretrained", estimate=False)
    paths, labels = labelled(copy_sample(caltech, Path("new"), classes, 6, first=3))
    assert np.mean(model.predict(paths) == labels) >= 0.9
    index = package.build_index("new", "index", preset="pretrained").index
    found = index.search(labelled("few")[0], 3, "none")
    assert np.mean([[one.label for one in matches] for matches in found] == np.repeat(classes, 3)[:, None]) >= 0.9
