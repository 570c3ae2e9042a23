import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

from rfbof import DescriptorForest, ForestClassifier, dense_sift
from rfbof.forest.binning import bin_table
from rfbof.forest.grow_kernel import bootstrap_entries, grow_tree
from tests.twins import leaves_of, tree_votes

pytestmark = pytest.mark.kernels


def noisy_rows(n_rows, width=9, n_classes=3, seed=0):
    rng = np.random.default_rng(seed)
    rows = rng.integers(256, size=(n_rows, width), dtype=np.uint8)
    return rows, (rows[:, 0] // 64 + (rng.random(n_rows) < 0.3)) % n_classes


def purity(labels, weights, goes_left):
    sides = (np.bincount(labels[side], weights[side]) for side in (goes_left, ~goes_left))
    return sum((counts**2).sum() / counts.sum() for counts in sides)


# The sizes reach all three searches: pairs, the 32-bit histogram and the 64-bit one.
@pytest.mark.parametrize("n_rows", [12, 60, 900, 40_000])
@pytest.mark.parametrize("min_leaf", [1, 4])
def test_the_root_split_is_the_best_there_is(n_rows, min_leaf):
    rows, labels = noisy_rows(n_rows, width=19 if n_rows < 1000 else 2)
    weights, width = np.random.default_rng(1).integers(1, 4, n_rows, dtype=np.uint8), rows.shape[1]
    entries = bootstrap_entries(np.argsort(labels).astype(np.int32), labels.astype(np.int32), weights)
    _, column, below, above, _, _ = grow_tree(
        rows.ravel(), width, np.arange(width), 255, entries, 3, 1, min_leaf, width, 0
    )[0]
    splits = (values <= threshold for values in rows.T for threshold in np.unique(values))
    best = max(purity(labels, weights, left) for left in splits if min_leaf <= left.sum() <= n_rows - min_leaf)
    assert purity(labels, weights, rows[:, column] <= below) == pytest.approx(best, rel=1e-6)
    assert above == rows[rows[:, column] > below, column].min()


@given(
    st.integers(1, 600),
    st.sampled_from([1, 20, 128, 129, 300]),
    st.sampled_from([1, 6, 7, 12, 13, None]),
    st.integers(0, 99),
)
def test_traversal_matches_a_plain_walk(n_rows, width, depth, seed):
    forest = DescriptorForest(3, max_depth=depth, min_samples_leaf=1, random_state=seed).fit(*noisy_rows(400, width))
    rows = noisy_rows(n_rows, width, seed=seed)[0]
    expected = leaves_of(forest.trees_, rows) - forest.trees_.first_leaves
    assert np.array_equal(forest.apply(rows), expected)
    assert np.array_equal(forest.apply(rows.astype(float)), expected)
    assert np.array_equal(forest.trees_.traverse(rows).ids.T, leaves_of(forest.trees_, rows))


@pytest.mark.parametrize("grouped", [False, True])
def test_oob_probabilities_match_a_slow_twin(grouped):
    rows, labels = noisy_rows(300)
    groups = labels * 10 + np.arange(300) % 5 if grouped else None
    forest = DescriptorForest(4, max_depth=5, oob_score=True).fit(rows, labels, groups)
    votes = tree_votes(forest.trees_, rows, ~forest.in_bag_.T)
    with np.errstate(invalid="ignore"):
        expected = votes / votes.sum(axis=1, keepdims=True)
    assert np.isnan(expected).any()
    assert np.array_equal(forest.oob_decision_function_, expected, equal_nan=True)
    assert np.array_equal(forest.predict_proba(rows), tree_votes(forest.trees_, rows) / 4)


def test_a_group_bootstrap_draws_whole_groups_from_every_class():
    rows, labels = noisy_rows(600)
    groups = labels * 10 + np.arange(600) % 4
    for drawn in DescriptorForest(20).fit(rows, labels, groups).in_bag_:
        assert not set(groups[drawn]) & set(groups[~drawn])
        assert set(labels[drawn]) == {0, 1, 2}


def test_leaves_respect_the_limits_and_rows_are_drawn_with_replacement():
    rows, labels = noisy_rows(60_000)
    forest = DescriptorForest(3, max_depth=9, min_samples_leaf=25).fit(rows, labels)
    assert forest.in_bag_.mean() == pytest.approx(1 - 1 / np.e, abs=0.01)
    for leaves, drawn in zip(forest.apply(rows).T, forest.in_bag_, strict=True):
        assert np.bincount(leaves[drawn]).min() >= 25
        assert 2**7 < leaves.max() < 2**9


def hard_vote_accuracy(forest, rows, labels):
    votes = sum(np.eye(labels.max() + 1)[tree.predict(rows).astype(int)] for tree in forest.estimators_)
    return (votes.argmax(axis=1) == labels).mean()


def test_held_out_accuracy_on_real_descriptors_is_within_a_point_of_scikit_learn(caltech):
    def descriptors(numbers):
        paths = [caltech / name / f"image_{n:04}.jpg" for name in ("Faces", "Leopards", "accordion") for n in numbers]
        bags = [dense_sift(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), step=12)[1] for path in paths]
        return np.vstack(bags), np.repeat(np.arange(len(bags)) // len(numbers), list(map(len, bags)))

    train, test = descriptors(range(1, 7)), descriptors(range(7, 19))
    theirs = RandomForestClassifier(50, max_depth=12, min_samples_leaf=10, random_state=0).fit(*train)
    assert DescriptorForest().fit(*train).score(*test) == pytest.approx(hard_vote_accuracy(theirs, *test), abs=0.01)


def test_the_image_forest_is_as_accurate_as_scikit_learns_on_floats():
    table, labels = make_classification(9000, 30, n_informative=10, n_classes=4, random_state=0)
    theirs = RandomForestClassifier(200, random_state=0).fit(table[:800], labels[:800])
    ours = ForestClassifier(200).fit(table[:800], labels[:800])
    accuracy = ours.score(table[800:], labels[800:])
    assert accuracy == pytest.approx(theirs.score(table[800:], labels[800:]), abs=0.012)
    assert 1 - ours.fit_.oob_error == pytest.approx(accuracy, abs=0.04)


@given(st.integers(1, 700), st.integers(1, 900), st.integers(0, 99))
def test_binning_keeps_order_and_loses_nothing_under_257_values(n_rows, n_values, seed):
    rng = np.random.default_rng(seed)
    column = rng.choice(rng.standard_cauchy(n_values), (n_rows, 1)).astype(np.float32)
    binned = bin_table(column)
    ranks = binned.ranks.ravel()
    assert np.array_equal(ranks, np.searchsorted(binned.cuts[: ranks.max()], column.ravel()))
    distinct = len(np.unique(column))
    assert len(np.unique(ranks)) == distinct if distinct <= 256 else len(np.unique(ranks)) > 150


def test_threads_do_not_change_the_forest():
    rows, labels = noisy_rows(5000)
    one, three = (DescriptorForest(7, n_jobs=jobs).fit(rows, labels).apply(rows) for jobs in (1, 3))
    assert np.array_equal(one, three)


def test_more_than_255_classes_and_trees():
    labels = np.repeat(np.arange(300), 6)
    rows = np.stack([labels // 20, labels % 20], axis=1).astype(np.uint8)
    forest = DescriptorForest(300, max_depth=None, min_samples_leaf=1).fit(rows, labels)
    assert np.array_equal(forest.predict(rows), labels)
    assert forest.predict_proba(rows).max(axis=1).min() > 0.9


def test_more_than_65535_leaves_in_a_tree():
    rng = np.random.default_rng(0)
    rows, labels = rng.integers(256, size=(200_000, 9), dtype=np.uint8), rng.integers(20, size=200_000)
    forest = DescriptorForest(1, max_depth=None, min_samples_leaf=1).fit(rows, labels)
    drawn = forest.in_bag_[0]
    assert len(np.unique(forest.apply(rows))) > 65_535
    assert forest.score(rows[drawn], labels[drawn]) == 1
