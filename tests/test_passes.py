"""A picture is decoded once in a pass, and what a part sees does not depend on the methods beside it."""

from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

import rfbof as package
from rfbof.core.stages import Memory
from rfbof.data import decoding
from tests.helpers import SMALL, labelled, rfbof, rows, write_config


@pytest.fixture
def decodes(monkeypatch):
    counts, decode = Counter(), decoding.from_file
    monkeypatch.setattr(
        decoding, "from_file", lambda file, name, side: counts.update([name]) or decode(file, name, side)
    )
    return counts


def as_large_jpegs(folder):
    for path in folder.glob("*/*.png"):
        Image.open(path).resize((1280, 960)).save(path.with_suffix(".jpg"))
        path.unlink()


@pytest.mark.parametrize("are_large", [False, True])
def test_predict_and_explain_decode_a_picture_once(default_model, photos, decodes, are_large):
    if are_large:
        as_large_jpegs(photos)
    decodes.clear()
    rfbof("predict", default_model, photos / "star")
    package.explain(default_model, labelled(photos)[0][0])
    assert list(decodes.values()) == [1] * 9


def test_fitting_is_two_passes_even_with_mirrors_and_no_memory(photos, decodes, monkeypatch):
    monkeypatch.setattr(Memory, "put", lambda *_: None)
    parts = {
        "shape": {"type": "vlad", "words": 2, "descriptors": {"step": 9}},
        "colour": {"type": "kmeans", "words": 2, "descriptors": {"type": "colour", "step": 9, "max_side": 99}},
        "whole": {"type": "global", "size": 16},
    }
    package.ImageClassifier({"type": "fusion", "mirror": True, "parts": parts}).fit(*labelled(photos))
    assert list(decodes.values()) == [2] * 24


def test_a_large_jpeg_gives_a_method_the_same_vector_in_any_company(photos):
    as_large_jpegs(photos)
    found = []
    for company in ({}, {"kmeans": SMALL["methods"]["kmeans"]}):
        methods = company | {"whole": {"type": "global", "size": 16}}
        rfbof("run", write_config(methods=methods, splits={"folds": 2}), "--out", "out", "--fresh")
        found.append([row for row in rows(Path("out/diagnostics.csv")) if row["method"] == "whole"])
    assert found[0] == found[1]
