import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import rfbof
from rfbof.codebooks.learning import DescriptorSettings
from rfbof.descriptors.sift import SIFTExtractor
from rfbof.descriptors.whole_image import GlobalSettings
from tests.helpers import labelled

CODEBOOKS = [rfbof.KMeansCodebook(20), rfbof.OOBCodebook(9), rfbof.TerminalNodeCodebook(9), rfbof.VLADCodebook(4)]
DESCRIBERS = [rfbof.DenseSIFT(), rfbof.DenseColour(), rfbof.GlobalFeatures(), rfbof.SlidingWindows()]


@estimator_checks.parametrize_with_checks(
    [
        rfbof.DescriptorForest(9, min_samples_leaf=1),
        rfbof.ForestClassifier(9),
        rfbof.LinearClassifier(),
        rfbof.KernelSVM(C=1),
    ]
)
def test_classifiers_pass_scikit_learns_checks(estimator, check):
    check(estimator)


# The other checks feed tables of numbers, which these estimators do not take.
@pytest.mark.parametrize(
    "estimator", [*CODEBOOKS, *DESCRIBERS, rfbof.ImageClassifier()], ids=lambda e: type(e).__name__
)
@pytest.mark.parametrize(
    "check",
    [
        "check_parameters_default_constructible",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_get_params_invariance",
        "check_set_params",
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_mixin_order",
    ],
)
def test_the_others_pass_the_checks_that_need_no_table(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)


@pytest.mark.parametrize(
    "estimator", [*(type(codebook)() for codebook in CODEBOOKS), rfbof.DenseSIFT(), rfbof.GlobalFeatures()]
)
def test_defaults_are_the_configs(estimator):
    kind = getattr(estimator, "_kind", GlobalSettings if isinstance(estimator, rfbof.GlobalFeatures) else SIFTExtractor)
    defaults = (
        DescriptorSettings().model_dump()
        | kind().model_dump()
        | {"pyramid": (1,), "weights": None, "value_range": None}
    )
    own = {name: value for name, value in estimator.get_params().items() if name not in ("random_state", "n_jobs")}
    assert own == {name: defaults[name] for name in own}


@pytest.mark.parametrize("codebook", CODEBOOKS, ids=lambda e: type(e).__name__)
def test_a_pipeline_takes_paths_or_arrays_and_survives_pickling(photos, codebook):
    paths, labels = labelled(photos)
    arrays = np.stack([np.asarray(Image.open(path)) for path in paths])
    with pytest.raises(NotFittedError):
        clone(codebook).transform([])
    pipeline = make_pipeline(rfbof.DenseSIFT(step=8), codebook, RandomForestClassifier(20, random_state=0))
    expected = clone(pipeline).fit(list(map(Path, paths)), labels).predict_proba(np.array(paths))
    restored = pickle.loads(pickle.dumps(clone(pipeline).fit(arrays, labels)))
    assert np.array_equal(restored.predict_proba(arrays), expected)
    assert set(restored.predict(paths)) <= set(labels)


def test_model_selection(photos):
    pipeline = make_pipeline(rfbof.DenseSIFT(step=6), rfbof.KMeansCodebook(), rfbof.LinearClassifier())
    search = GridSearchCV(pipeline, {"kmeanscodebook__words": np.array([1, 60])}, cv=2, error_score="raise")
    assert search.fit(*labelled(photos)).best_params_ == {"kmeanscodebook__words": 60}
    assert cross_val_score(rfbof.ImageClassifier("fast"), *labelled(photos), cv=2, error_score="raise").mean() > 0.6


def test_one_picture_must_be_in_a_list():
    for single in ("a.png", np.zeros((40, 40), np.uint8), np.zeros((40, 40, 3), np.uint8)):
        with pytest.raises(rfbof.RfbofError, match="list of pictures"):
            rfbof.DenseSIFT().transform(single)


def test_windows_of_a_ramp():
    (bag,) = rfbof.SlidingWindows([4], points=2, step=4).transform([np.arange(8)])
    assert bag.descriptors.tolist() == [[-1, 1, 1.5, 1.5 / 8, 0.5], [-1, 1, 5.5, 5.5 / 8, 0.5]]


def test_series_of_different_lengths_are_classified_by_a_pattern_anywhere_in_them():
    rng, labels = np.random.default_rng(0), np.arange(80) % 2
    series = [rng.normal(0, 0.2, (2, rng.integers(80, 120))) for _ in labels]
    for values, label in zip(series, labels, strict=True):
        start = rng.integers(60)
        values[1, start : start + 16] += np.linspace(0, 2, 16)[:: 1 - 2 * label]
    model = make_pipeline(rfbof.SlidingWindows([20]), rfbof.TerminalNodeCodebook(), rfbof.LinearClassifier())
    assert model.fit(series[:40], labels[:40]).score(series[40:], labels[40:]) >= 0.95
