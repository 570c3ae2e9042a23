"""A pipeline gives what the same config gives, and keeps scikit-learn's contract."""

import pickle
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.pipeline import make_pipeline, make_union
from sklearn.utils import get_tags

import rfbof
from rfbof.estimators.columns import layout_of
from tests.helpers import copy_sample, labelled

WEIGHTS = {"gabor": 2.5, "edge_histogram": 0}
WHOLE = {"type": "global", "size": 32}
SIFT = {"step": 6, "sizes": [4]}
VLAD = {"type": "vlad", "words": 4, "descriptors": SIFT}


def vlad_steps():
    return make_pipeline(rfbof.DenseSIFT(**SIFT), rfbof.VLADCodebook(4))


TWINS = {
    "global": (WHOLE, lambda: rfbof.GlobalFeatures(32)),
    "weighted": (WHOLE | {"weights": WEIGHTS}, lambda: rfbof.GlobalFeatures(32, weights=WEIGHTS)),
    "vlad": (VLAD, vlad_steps),
    "tn": (
        {"type": "tn", "trees": 3, "depth": 4, "descriptors": SIFT},
        lambda: make_pipeline(rfbof.DenseSIFT(**SIFT), rfbof.TerminalNodeCodebook(3, depth=4)),
    ),
    "fusion": (
        {"type": "fusion", "parts": {"shape": VLAD, "whole": WHOLE}},
        lambda: make_union(vlad_steps(), rfbof.GlobalFeatures(32)),
    ),
}


@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize(("kind", "classifier"), [("linear", rfbof.LinearClassifier), ("svm", rfbof.KernelSVM)])
@pytest.mark.parametrize("name", TWINS)
def test_a_pipeline_gives_the_probabilities_of_the_same_method(photos, sample, name, kind, classifier, output):
    method, features = TWINS[name]
    paths, labels = labelled(photos)
    paths = pd.Series(paths, index=range(100, 124))
    new = labelled(copy_sample(sample, Path("new"), count=3, first=30))[0]
    expected = rfbof.ImageClassifier(method | {"classifier": {"type": kind}}).fit(paths, labels).predict_proba(new)
    pipeline = make_pipeline(features(), classifier(n_jobs=-2)).set_output(transform=output)
    found = pipeline.fit(paths, labels).predict_proba(new)
    assert found.argmax(axis=1).tolist() == expected.argmax(axis=1).tolist()
    if name != "tn":  # A whole method refits a forest codebook to calibrate over it, which no later step can do.
        assert found == pytest.approx(expected, abs=1e-4)


def test_the_layout_follows_rows_and_nothing_else(photos):
    table = rfbof.GlobalFeatures(32).transform(labelled(photos)[0])
    layout = layout_of(table)
    assert [block.kind for block in layout] == ["mixed", "histogram", "mixed", "histogram", "histogram"]
    same = (table[:5], table[[1, 2], ...], table[1:, :], table.astype(float), np.vstack([table, table]))
    assert all(layout_of(one) == layout for one in (*same, pickle.loads(pickle.dumps(table))))
    others = (table[:, ::-1], table[..., ::-1], table[:, :9], table * 2, table.T, np.hstack([table, np.ones((24, 1))]))
    assert all(layout_of(one) is None for one in others)
    assert isinstance(table.sum(), np.float32)


def test_data_frames_have_named_columns_and_keep_their_index(photos):
    paths, labels = labelled(photos)
    column = pd.DataFrame({"path": paths}, index=range(50, 74))
    steps = make_pipeline(rfbof.DenseSIFT(**SIFT), rfbof.OOBCodebook(9, bins=2))
    with config_context(transform_output="pandas"):
        for frame in (steps.fit_transform(column, labels), steps.transform(column)):
            assert list(frame.columns) == list(steps.get_feature_names_out()) == [f"oob_{n}" for n in range(4)]
            assert list(frame.index) == list(column.index)
        series = make_pipeline(rfbof.SlidingWindows(), rfbof.KMeansCodebook(3)).fit_transform(np.eye(30))
    assert list(series.columns) == ["kmeans_0", "kmeans_1", "kmeans_2"]


@pytest.mark.parametrize(
    ("estimator", "needs_labels", "takes_paths", "needs_fit"),
    [
        (rfbof.DenseSIFT(), False, True, False),
        (rfbof.GlobalFeatures(), False, True, False),
        (rfbof.SlidingWindows(), False, False, False),
        (rfbof.KMeansCodebook(), False, False, True),
        (rfbof.VLADCodebook(), False, False, True),
        (rfbof.VLADCodebook(over="leaves"), True, False, True),
        (rfbof.OOBCodebook(), True, False, True),
        (rfbof.TerminalNodeCodebook(), True, False, True),
        (rfbof.ImageClassifier(), True, True, True),
    ],
    ids=str,
)
def test_tags(estimator, needs_labels, takes_paths, needs_fit):
    tags = get_tags(estimator)
    assert (tags.target_tags.required, tags.input_tags.string, tags.requires_fit) == (
        needs_labels,
        takes_paths,
        needs_fit,
    )
    assert not tags.input_tags.two_d_array


def test_a_codebook_holds_only_the_lazy_bags_that_it_is_working_on():
    alive, most = [], []

    class Lazy(Sequence):
        def __len__(self):
            return 40

        def __getitem__(self, number):
            bag = np.random.default_rng(range(40)[number]).integers(256, size=(50, 8), dtype=np.uint8)
            alive.append(weakref.ref(bag))
            most.append(sum(reference() is not None for reference in alive))
            return bag

    assert rfbof.KMeansCodebook(4, sample=10, n_jobs=2).fit_transform(Lazy()).shape == (40, 4)
    assert max(most) <= 4
