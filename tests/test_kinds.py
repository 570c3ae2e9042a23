"""A new extractor, codebook or classifier is one class and one line of registration."""

from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
import pytest

import rfbof as package
from rfbof.classifiers.classifier import Classifier, ClassifierSettings
from rfbof.classifiers.kinds import CLASSIFIERS
from rfbof.codebooks.codebook import Codebook, CodebookSettings
from rfbof.codebooks.vocabulary import WordSettings
from rfbof.core.schema import Floats1D, Floats2D
from rfbof.data.images import to_rgb
from rfbof.data.sample import draw_sample
from rfbof.descriptors.extractor import Extractor
from rfbof.descriptors.kinds import EXTRACTORS
from rfbof.methods.kinds import PARTS
from tests.helpers import SMALL, copy_sample, labelled, refusal, rfbof, rows, write_config


class Tints(Extractor):
    """Float descriptors: a pixel's three shares of its brightness, and that brightness in a far larger unit."""

    type: Literal["tints"] = "tints"
    stride: int = 2

    def describe(self, pixels):
        colours = to_rgb(pixels)[:: self.stride, :: self.stride].reshape(-1, 3) + 1.0
        brightness = colours.sum(axis=1, keepdims=True)
        return np.hstack([colours / brightness, brightness * 10])


class WeightedWords(Codebook):
    rarity: Floats1D

    def pool(self, assignment):
        return super().pool(assignment) * self.rarity


class WeightedWordSettings(WordSettings, CodebookSettings):
    record: ClassVar = WeightedWords
    type: Literal["weighted"] = "weighted"

    def vocabulary_settings(self):
        return self.only(WordSettings)

    def learn(self, training):
        return super().learn(training, rarity=np.linspace(1, 2, self.words, dtype=np.float32))


class Centres(Classifier):
    type: Literal["centres"] = "centres"
    centres: Floats2D

    @property
    def shape(self):
        return self.centres.shape[::-1]

    def scores(self, vectors):
        nearness = 1 / np.square(np.sqrt(vectors[:, None]) - self.centres).sum(axis=2)
        return nearness / nearness.sum(axis=1, keepdims=True)


class CentreSettings(ClassifierSettings):
    record: ClassVar = Centres
    type: Literal["centres"] = "centres"

    def fit(self, table):
        roots = np.sqrt(table.vectors)
        return Centres(centres=np.stack([roots[table.labels == c].mean(axis=0) for c in range(table.n_classes)]))


OWN = {
    "type": "weighted",
    "words": 60,
    "descriptors": {"type": "tints", "stride": 1},
    "classifier": {"type": "centres"},
}


@pytest.fixture
def registered(monkeypatch):
    for registry, kind in ((EXTRACTORS, Tints), (PARTS, WeightedWordSettings), (CLASSIFIERS, CentreSettings)):
        monkeypatch.setattr(registry, "kinds", dict(registry.kinds))
        registry.register(kind)


def test_own_kinds_are_run_saved_loaded_and_searched(registered, sample):
    copy_sample(sample, Path("photos"), ("cross", "grid", "rings"), count=30)
    config = write_config(methods={"own": OWN}, splits={"folds": 3}, descriptors=SMALL["descriptors"] | {"sample": 999})
    rfbof("run", config, "--out", "out")
    assert float(rows(Path("out/summary.csv"))[0]["error_mean"]) < 0.5  # Chance is 0.67.

    model = package.train("photos", config=config, estimate=False)
    model.save("model")
    queries = sorted(sample.glob("*/39.png"))
    assert package.load("model").predict_proba(queries).tolist() == model.predict_proba(queries).tolist()
    assert package.load("model").encoder.parts["weighted"].settings.descriptors.extractor == Tints(stride=1)

    rfbof("index", "photos", "-o", "index", "--config", config)
    assert rows(rfbof("search", "index", "photos/grid/03.png", "--filter", "none").stdout)[0]["distance"] == "0.0"
    assert "Did you mean 'stride'" in refusal("run", config, "--set", "methods.own.descriptors.strid=1")

    del PARTS.kinds["weighted"]
    assert "not registered here" in refusal("predict", "model", queries[0])


def test_float_descriptors_are_quantised_alike_in_any_company(registered, photos, empty_cache):
    def run(*names, options=("--fresh",)):
        methods = {name: SMALL["methods"][name] for name in names}
        rfbof("run", write_config(methods=methods, descriptors={"type": "tints"}), "--out", "out", *options)
        return [
            row
            for name in ("predictions", "diagnostics")
            for row in rows(Path(f"out/{name}.csv"))
            if row["method"] == "tn"
        ]

    beside_kmeans = run("kmeans", "tn")
    assert run("tn") == beside_kmeans
    rfbof("cache", "--clear")
    run("kmeans")
    assert run("tn", options=()) == beside_kmeans

    parts = {name: SMALL["methods"][name] for name in ("kmeans", "tn")}
    fusion = package.ImageClassifier({"type": "fusion", "descriptors": {"type": "tints"}, "parts": parts})
    descriptors = Tints().describe(draw_sample("star", 0))
    levels = {
        name: len(np.unique(part.projection.apply(descriptors, None)[:, 0]))
        for name, part in fusion.fit(*labelled(photos)).model_.encoder.parts.items()
    }
    assert levels["kmeans"] == 1  # Distances are kept, and this column is next to nothing in them.
    assert levels["tn"] > 80
