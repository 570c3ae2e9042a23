"""A researcher's own vectors, descriptors and classifiers join the table. No stored file runs code."""

import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.svm import SVC

import rfbof as package
from tests.helpers import labelled, refusal, rfbof, rows, write_config

SIFT = """
import numpy as np, cv2, rfbof
open("imported", "w")
def describe(picture):
    from helper import STEP
    return rfbof.dense_sift(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), STEP, (4, 6))[1]
"""
OWN = {"type": "kmeans", "words": 20, "descriptors": {"type": "python", "call": "mine.py:describe"}}


def predictions(method, folder="out"):
    return [row["predicted"] for row in rows(Path(folder, "predictions.csv")) if row["method"] == method]


@pytest.fixture
def config(photos, monkeypatch):
    """In a folder of its own, with its code beside it."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "helper", raising=False)
    Path("lab").mkdir()
    Path("lab/mine.py").write_text(SIFT)
    Path("lab/helper.py").write_text("STEP = 6")
    methods = {"own": OWN, "kmeans": {"type": "kmeans", "words": 20}}
    return write_config("lab/a.yaml", dataset={"path": "../photos"}, methods=methods)


def test_an_own_extractor_equals_the_built_in_one_and_is_part_of_the_key(config, empty_cache):
    def computed():
        rfbof("run", config, "--allow-code", "--out", "out")
        return json.loads(Path("out/run.json").read_text())["fits"]["computed"]

    assert computed() == 4
    assert predictions("own") == predictions("kmeans")
    assert rows(Path("out/differences.csv"))[0]["difference"] == "0.0"
    assert computed() == 0
    Path("lab/helper.py").write_text("STEP = 900")
    assert "fewer than the 20 words" in refusal("run", config, "--allow-code")
    Path("imported").unlink()
    rfbof("report", "out")
    assert not Path("imported").exists()


def test_code_runs_only_when_allowed_and_never_for_a_model_or_index(config):
    assert "--allow-code" in refusal("run", config)
    for command in ("train", "index"):
        assert "never holds" in refusal(command, "photos", "-o", "file", "--config", config, "--method", "own")
    with pytest.raises(package.RfbofError, match="never holds"):
        package.ImageClassifier(OWN).fit(*labelled("photos"))
    rfbof("train", "photos", "-o", "model", "--config", config, "--method", "kmeans", "--no-estimate")
    with zipfile.ZipFile("model") as model, zipfile.ZipFile("edited", "w") as edited:
        manifest = json.loads(model.read("rfbof-model.json"))
        descriptors = {"type": "python", "call": "lab/mine.py:describe", "digest": "0"}
        manifest["content"]["encoder"]["parts"]["kmeans"]["settings"]["descriptors"] = descriptors
        for name in model.namelist():
            edited.writestr(name, json.dumps(manifest) if name.endswith(".json") else model.read(name))
    assert "damaged" in refusal("predict", "edited", "photos/star")
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("def describe(picture):\n    return 1 / 0", "line 2 (ZeroDivisionError)"),
        ("def describe(picture):\n    return picture.ravel()", "(n, d)"),
        ("def other(): pass", "no attribute 'describe'"),
        ("def describe(:", "SyntaxError"),
    ],
)
def test_a_failure_in_the_code_is_one_message(config, code, words):
    Path("lab/mine.py").write_text(code)
    assert words in refusal("run", config, "--allow-code")


def save_vectors(photos, change=lambda names, table: (names, table)):
    names = [str(path.relative_to(photos)) for path in sorted(photos.glob("*/*"))][::-1]
    table = np.random.default_rng(0).normal(size=(24, 5)) + np.repeat([0, 1, 2], 8)[:, None]
    changed_names, changed_table = change(names, table)
    np.savez("mine.npz", images=changed_names, vectors=changed_table)
    return dict(zip(names, table.astype(np.float32), strict=True))


def test_given_vectors_under_scikit_learn_give_what_it_gives_by_hand(photos):
    classifier = {"type": "python", "call": "sklearn.svm:SVC", "arguments": {"C": 10}}
    methods = {"given": {"type": "vectors", "path": "mine.npz", "classifier": classifier}}
    config = write_config(methods=methods, descriptors=None, retrieval={"keypoints": False})
    for change in (lambda names, table: (names, table), lambda names, table: ([f"./{n}" for n in names], table**3)):
        vectors = save_vectors(photos, change)
        table = dict(zip(vectors, np.load("mine.npz")["vectors"].astype(np.float32), strict=True))
        rfbof("run", config, "--allow-code", "--out", "out")
        expected = []
        for split in "01":
            own = [row for row in rows(Path("out/splits.csv")) if row["split"] == split]
            train, test = ([row for row in own if row["role"] == role] for role in ("train", "test"))
            fitted = SVC(C=10).fit([table[row["image"]] for row in train], [row["label"] for row in train])
            expected += fitted.predict([table[row["image"]] for row in test]).tolist()
        assert predictions("given") == expected


def test_an_own_classifier_is_seeded(photos):
    classifier = {"type": "python", "call": "sklearn.dummy:DummyClassifier", "arguments": {"strategy": "uniform"}}
    for out in "ab":
        rfbof("run", write_config(classifier=classifier), "--allow-code", "--fresh", "--out", out)
    assert predictions("tn", "a") == predictions("tn", "b")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda names, table: (names[1:], table[1:]), "no vector for star/07.png"),
        (lambda names, table: (names[1:], table), "not a row for each"),
        (lambda names, table: ([names[1], *names[1:]], table), "twice"),
        (lambda names, table: (names, table * np.nan), "NaN"),
        (lambda names, table: (np.array(names, object), table), "as text"),
    ],
)
def test_a_mistake_in_the_vectors_is_named(photos, change, words):
    save_vectors(photos, change)
    config = write_config(methods={"given": {"type": "vectors", "path": "mine.npz"}}, descriptors=None)
    assert words in refusal("run", config)
    assert "new pictures" in refusal("train", photos, "-o", "model", "--config", config)
