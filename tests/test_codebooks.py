import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from rfbof import (
    Bag,
    DenseSIFT,
    KMeansCodebook,
    OOBCodebook,
    RfbofError,
    RfbofWarning,
    TerminalNodeCodebook,
    VLADCodebook,
)
from rfbof.codebooks.lloyd import fit_words
from rfbof.codebooks.nearest import RowBound, TileBound, WordSearch
from rfbof.codebooks.nearest_kernel import to_tiles
from rfbof.codebooks.vocabulary import Vocabulary
from rfbof.core.simd import CPU_FEATURES
from rfbof.descriptors.sampling import pick_rows
from tests.helpers import REPOSITORY
from tests.twins import leaves_of, nearest, oob_histogram, tree_votes

pytestmark = pytest.mark.kernels
LABELS = np.arange(9) % 3


def make_bags(seed=0):
    rng = np.random.default_rng(seed)
    return [
        Bag(rng.integers(30 * label, 150 + 30 * label, (n, 10), dtype=np.uint8), rng.uniform(0, 39, (n, 3)), (40, 80))
        for label, n in zip(LABELS, rng.integers(50, 90, 9), strict=True)
    ]


@given(st.integers(0, 40), st.integers(1, 100), st.integers(1, 140), st.sampled_from([2, 256]))
def test_nearest_words_are_exact_and_ties_go_to_the_first(n_rows, n_words, width, levels):
    rng = np.random.default_rng(n_rows)
    rows, words = (
        rng.integers(levels, size=(n, width), dtype=np.uint8) * (255 // (levels - 1)) for n in (n_rows, n_words)
    )
    assert np.array_equal(Vocabulary(words=words).assign(rows)[0], nearest(rows, words))


def clustered_rows(rng, count, width, n_factors, noise):
    factors = np.random.default_rng(0).normal(0, 60 / n_factors**0.5, (n_factors, width))
    values = 128 + rng.normal(size=(count, n_factors)) @ factors + rng.normal(0, noise, (count, width))
    return values.clip(0, 255).astype(np.uint8)


def nearest_under(bound, rows, words):
    return bound(words).nearest(rows, to_tiles(rows))


@pytest.mark.parametrize("bound", [RowBound, TileBound])
@given(st.integers(0, 70), st.integers(1, 200), st.integers(33, 512), st.sampled_from([1, 8, 31]), st.integers(0, 4))
def test_nearest_words_are_exact_under_the_bound(bound, n_rows, n_words, width, n_factors, noise):
    rng = np.random.default_rng(n_rows)
    words = clustered_rows(rng, n_words, width, n_factors, noise)[rng.integers(n_words, size=n_words)]
    # Halfway between two words is where a bound that is slightly too high would pick the wrong one.
    halfway = words[rng.integers(n_words, size=(2, 30))].mean(axis=0).astype(np.uint8)
    extremes = np.uint8(255) * rng.integers(2, size=(2, width), dtype=np.uint8)
    rows = np.vstack([words[:3], extremes, halfway, clustered_rows(rng, n_rows, width, n_factors, noise)])
    found = nearest_under(bound, rows, words)
    assert len(found) >= 4
    assert np.array_equal(found, nearest(rows, words)[: len(found)])


@pytest.mark.parametrize("bound", [RowBound, TileBound])
def test_the_bound_serves_sift_to_the_end_and_hands_noise_back(sample, monkeypatch, bound):
    monkeypatch.setattr("rfbof.codebooks.nearest.HAS_BYTE_DOTS", bound is TileBound)
    monkeypatch.setattr("rfbof.codebooks.nearest.VALUES_AT_ONCE", 500 * 128)
    sift = np.vstack([bag.descriptors for bag in DenseSIFT(step=6).transform(sorted(sample.glob("*/00.png")))])[:1001]
    noise = np.random.default_rng(0).integers(256, size=(1001, 128), dtype=np.uint8)
    for rows, is_served in ((sift, True), (noise, False)):
        words = fit_words(rows, 300, 2, seed=0)
        assert (len(nearest_under(bound, rows[::-1] // 2 * 2, words)) == len(rows)) == is_served
        assert np.array_equal(WordSearch(words).nearest(rows), nearest(rows, words))


@pytest.mark.parametrize("features", ["", "+avx,+avx2"])
def test_a_cpu_without_the_special_instructions_finds_the_same_words_and_leaves(tmp_path, features):
    if features and "avx2" not in CPU_FEATURES:
        pytest.skip("this CPU has no AVX2")
    tests = [__file__, "tests/test_forest.py", "-k", "nearest_words_are_exact or traversal_matches"]
    plain_cpu = os.environ | {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": features,
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    subprocess.run([sys.executable, "-m", "pytest", "-q", *tests], env=plain_cpu, cwd=REPOSITORY, check=True)


def test_kmeans_inertia_is_within_a_percent_of_scikit_learns(sample):
    rows = np.vstack([bag.descriptors for bag in DenseSIFT(step=6).transform(sorted(sample.glob("*/0*.png")))])
    words = fit_words(rows, 50, 20, seed=0)
    inertia = np.square(rows - words[Vocabulary(words=words).assign(rows)[0]].astype(float)).sum()
    assert inertia < 1.01 * KMeans(50, init="random", n_init=1, max_iter=20, random_state=0).fit(rows).inertia_


def test_kmeans_histogram_matches_a_slow_twin():
    codebook, bag = KMeansCodebook(7).fit(make_bags()), make_bags(1)[0]
    words = nearest(bag.descriptors, codebook.codebook_.vocabulary.words)
    assert codebook.transform([bag.descriptors])[0] == pytest.approx(np.bincount(words, minlength=7) / len(words))


def test_terminal_node_histogram_matches_a_slow_twin():
    codebook, bag = TerminalNodeCodebook(5, depth=4).fit(make_bags(), LABELS), make_bags(1)[0]
    trees = codebook.codebook_.vocabulary.trees
    counts = np.bincount(leaves_of(trees, bag.descriptors).ravel(), minlength=len(trees.leaf_class))
    assert codebook.transform([bag])[0] == pytest.approx(counts / counts.sum())


@pytest.mark.parametrize("sample_size", [30, "all"])
@pytest.mark.parametrize("bootstrap", ["descriptor", "image"])
def test_oob_histograms_match_a_slow_twin(bootstrap, sample_size):
    bags = make_bags()
    estimator = OOBCodebook(6, depth=4, bins=6, panels=0, bootstrap=bootstrap, sample=sample_size)
    vocabulary = estimator._learn(bags, LABELS, None).vocabulary
    drawn, start = np.unpackbits(vocabulary.bagging.in_bag.bits, axis=1).T.astype(bool), 0
    out_of_bag, as_new = estimator.fit_transform(bags, LABELS), estimator.transform(bags)
    for number, (rows, _, _) in enumerate(bags):
        may_vote, picked = (
            np.ones((len(rows), 6), bool),
            pick_rows(len(rows), 30 if sample_size == 30 else 999, 0, number),
        )
        if bootstrap == "image":
            may_vote[:] = ~drawn[number]
        else:
            may_vote[picked] = ~drawn[start : (start := start + len(picked))]
        assert out_of_bag[number] == pytest.approx(oob_histogram(tree_votes(vocabulary.trees, rows, may_vote), 6))
        assert as_new[number] == pytest.approx(oob_histogram(tree_votes(vocabulary.trees, rows), 6))


@pytest.mark.parametrize("bootstrap", ["descriptor", "image"])
def test_out_of_bag_votes_know_nothing_of_a_descriptors_own_label(bootstrap):
    noise = list(np.random.default_rng(0).integers(256, size=(20, 400, 16), dtype=np.uint8))
    labels, codebook = (
        np.arange(20) % 2,
        OOBCodebook(31, depth=None, min_leaf=1, bins=2, sample=300, bootstrap=bootstrap),
    )
    out_of_bag, in_bag = codebook.fit_transform(noise, labels)[:, 1], codebook.transform(noise)[:, 1]
    assert in_bag[labels == 0].mean() - in_bag[labels == 1].mean() > 0.6
    assert out_of_bag[labels == 0].mean() - out_of_bag[labels == 1].mean() < 0.05


def test_a_pyramid_counts_each_descriptor_in_its_own_cell():
    bags = make_bags()
    flat, pyramid = KMeansCodebook(5).fit(bags), KMeansCodebook(5, pyramid=[1, (2, 4)]).fit(bags)
    rows, frames, _ = bags[0]
    cells = pyramid.transform(bags[:1]).reshape(9, 5)
    inside = (frames[:, 1] >= 19.5) & (frames[:, 0] >= 19.5)
    assert cells[0] == pytest.approx(flat.transform([rows])[0] / 2)
    assert cells[1 + 4 + 1] == pytest.approx(flat.transform([rows[inside]])[0] * inside.mean() / 2)
    assert not cells[[3, 4, 7, 8]].any()


def test_a_tree_can_split_on_position():
    same = np.zeros((50, 2), np.uint8) + np.arange(50, dtype=np.uint8)[:, None] % 2
    bags = [Bag(same, np.tile([5 + 30 * label, 5, 4], (50, 1)), (40, 40)) for label in (0, 1, 0, 1)]
    vectors = OOBCodebook(9, bins=2, position=1).fit(bags, [0, 1, 0, 1]).transform(bags[:2])
    assert vectors.tolist() == [[0, 1], [1, 0]]


def test_root_and_pca_match_scikit_learn():
    rng = np.random.default_rng(0)
    rows = (rng.random((3000, 6)) * [250, 120, 60, 30, 15, 8] + 1).astype(np.uint8)
    projected = (
        KMeansCodebook(2, root=True, pca=3, whiten=0, sample="all").fit([rows]).codebook_.projection.apply(rows, None)
    )
    expected = PCA(3).fit_transform(np.sqrt(rows / rows.sum(axis=1, keepdims=True)))
    assert np.abs(np.corrcoef(projected.T, expected.T)[:3, 3:].diagonal()).min() > 0.999
    assert projected.std(axis=0) / expected.std(axis=0) == pytest.approx(
        [projected.std(axis=0)[0] / expected[:, 0].std()] * 3, rel=0.02
    )


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("over", ["words", "leaves"])
def test_vlad_matches_a_slow_twin(over, order):
    bags, rows = make_bags(), make_bags(1)[0].descriptors
    estimator = VLADCodebook(4, over=over, order=order, trees=2, depth=2).fit(bags, LABELS)
    vocabulary, moments = estimator.codebook_.vocabulary, estimator.codebook_.moments

    def members(rows, slot):
        slots = leaves_of(vocabulary.trees, rows) if vocabulary.trees else nearest(rows, vocabulary.words)[:, None]
        return rows[(slots == slot).any(axis=1)]

    blocks = []
    for slot in range(vocabulary.size):
        assert moments.mean[slot] == pytest.approx(members(np.vstack([b.descriptors for b in bags]), slot).mean(axis=0))
        z = (members(rows, slot) - moments.mean[slot]) / moments.deviation[slot]
        block = np.concatenate([z.sum(axis=0), (z**2 - 1).sum(axis=0) / np.sqrt(2)][:order])
        blocks.append(np.sign(block) * np.sqrt(np.abs(block) / (np.abs(block).sum() or 1)))
    assert estimator.transform([rows])[0] == pytest.approx(np.concatenate(blocks) / np.linalg.norm(blocks), abs=1e-4)


@pytest.mark.parametrize("codebook", [KMeansCodebook(6), OOBCodebook(9), TerminalNodeCodebook(9), VLADCodebook(6)])
def test_float_descriptors_give_the_same_vectors_in_any_unit(codebook):
    bags = [bag.descriptors - 100.0 for bag in make_bags()]
    assert codebook.fit_transform([bag / 1024 for bag in bags], LABELS) == pytest.approx(
        codebook.fit_transform(bags, LABELS)
    )


@pytest.mark.parametrize(
    "codebook", [KMeansCodebook(6), OOBCodebook(9), TerminalNodeCodebook(9), VLADCodebook(6, pca=4)]
)
def test_an_empty_bag_gives_zeros_and_a_warning(codebook):
    bags = [*(bag.descriptors for bag in make_bags()[:8]), np.empty((0, 10), np.uint8)]
    with pytest.warns(RfbofWarning, match="bag 8"):
        assert not codebook.fit_transform(bags, LABELS)[8].any()


@pytest.mark.parametrize(
    ("codebook", "bags", "message"),
    [
        (KMeansCodebook(600), [np.ones((20, 4))], "20 descriptors, fewer than the 600 words. Lower 'words'"),
        (KMeansCodebook(2), [np.ones((20, 4)), np.ones((20, 5))], "different lengths"),
        (KMeansCodebook(2), [np.full((20, 4), np.nan)], "NaN"),
        (KMeansCodebook(2), ["picture.png"], "DenseSIFT"),
        (KMeansCodebook(2, pyramid=[2]), [np.ones((20, 4))], "need keypoints"),
        (KMeansCodebook(0), [np.ones((20, 4))], "words"),
        (OOBCodebook(), [np.ones((20, 4))], "at least 2 classes"),
    ],
)
def test_bad_input_is_named(codebook, bags, message):
    with pytest.raises(RfbofError, match=message):
        codebook.fit_transform(bags)


def test_a_new_bag_is_judged_by_training_bags_panels_and_so_looks_like_them():
    rng = np.random.default_rng(0)
    labels = [0, 1, 2] * 20
    train, new = ([rng.normal(0.2 * label, size=(200, 8)) for label in labels] for _ in range(2))
    gaps = {}
    for panels in (0, 4):
        codebook = OOBCodebook(trees=30, bins=8, panels=panels)
        gaps[panels] = np.abs(codebook.fit_transform(train, labels).mean(axis=0) - codebook.transform(new).mean(axis=0))
    assert gaps[4].sum() < gaps[0].sum() / 2
    trees = codebook.codebook_.vocabulary.trees
    classes = trees.leaf_class[trees.traverse(codebook.codebook_.projection.apply(new[0].astype("f4"), None)).ids]
    shares = [(classes[list(panel)] == label).mean(axis=0) for label in (0, 1) for panel in codebook.codebook_.panels]
    expected = [
        np.histogram(np.add(shares[first : first + 4], 1e-9).clip(0, 1), 8, (0, 1))[0] / 800 for first in (0, 4)
    ]
    assert codebook.transform(new[:1])[0].tolist() == pytest.approx(np.ravel(expected))
