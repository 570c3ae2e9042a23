import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from rfbof import ForestClassifier, KernelSVM, LinearClassifier
from rfbof.classifiers import linear
from rfbof.classifiers.ridge import leave_groups_out
from rfbof.classifiers.space import Space, fit_space
from rfbof.classifiers.svm import kernel_matrix
from rfbof.descriptors.layout import Block

pytestmark = pytest.mark.kernels


def histograms(n_rows, width):
    rng = np.random.default_rng(0)
    labels = np.arange(n_rows) % 3
    table = rng.gamma(1 + 0.5 * rng.random((3, width))[labels])
    return (table / table.sum(axis=1, keepdims=True)).astype(np.float32), labels


def assert_same_scores(probabilities, scores, tolerance):
    """A softmax keeps scores up to one factor, and a constant for each row."""
    ours, theirs = (values - values.mean(axis=1, keepdims=True) for values in (np.log(probabilities), scores))
    assert ours / ours.std() == pytest.approx(theirs / theirs.std(), abs=tolerance)


@pytest.mark.parametrize(("n_rows", "width", "exact_rows"), [(60, 2500, 6400), (900, 20, 6400), (300, 200, 100)])
def test_ridge_matches_scikit_learn(monkeypatch, n_rows, width, exact_rows):
    monkeypatch.setattr(linear, "EXACT_ROWS", exact_rows)
    monkeypatch.setattr(linear, "SUBSET_ROWS", 90)
    table, labels = histograms(n_rows + 30, width)
    ours, roots = LinearClassifier(0.3).fit(table[30:], labels[30:]), np.sqrt(table)
    theirs = Ridge(0.3 * roots[30:].var(axis=0).sum()).fit(roots[30:], np.eye(3)[labels[30:]])
    assert_same_scores(
        ours.predict_proba(table[:30]), theirs.predict(roots[:30]), 0.001 if exact_rows > n_rows else 0.08
    )


@pytest.mark.parametrize(
    "groups",
    [np.arange(140), np.arange(140) % 70, np.sqrt(np.arange(140)).astype(int)],
    ids=["alone", "pairs", "uneven"],
)
def test_held_out_scores_equal_refitting_without_the_group(groups):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(140, 50)) / 7
    rows -= rows.mean(axis=0)
    targets = rng.normal(1, size=(140, 3))
    _, scores = leave_groups_out(np.float32(rows @ rows.T), np.float32(targets), groups, 0.1)
    for row in (0, 33, 139):
        others = groups != groups[row]
        expected = Ridge(0.1).fit(rows[others], targets[others]).predict(rows[[row]])[0]
        assert scores[row] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("classifier", [LinearClassifier(), KernelSVM()], ids=str)
def test_copies_in_one_group_do_not_pass_for_skill(classifier):
    rng = np.random.default_rng(0)
    noise = rng.random((260, 300))
    groups = np.repeat(np.arange(60), 3)
    careless = classifier.fit(noise[groups], groups % 2).predict_proba(noise[60:]).max(axis=1).mean()
    careful = classifier.fit(noise[groups], groups % 2, groups).predict_proba(noise[60:]).max(axis=1).mean()
    assert careless > 0.7
    assert careful < 0.62


def test_a_forests_own_error_is_not_flattered_by_copies_in_one_group():
    noise = np.random.default_rng(0).random((60, 30))
    groups = np.repeat(np.arange(60), 3)
    assert ForestClassifier(99).fit(noise[groups], groups % 2).fit_.oob_error < 0.05
    assert ForestClassifier(99).fit(noise[groups], groups % 2, groups).fit_.oob_error > 0.35


KERNELS = {
    "chi2": lambda x, y: 2 * x * y / (x + y + 1e-30),
    "intersection": np.minimum,
    "hellinger": lambda x, y: np.sqrt(x * y),
}


@pytest.mark.parametrize("name", KERNELS)
def test_kernels_match_their_formulas(name):
    table = histograms(40, 1100)[0] * np.random.default_rng(0).choice(np.float32([-1, 0, 1]), (40, 1100))
    space = Space(layout=(Block(name="h", width=1100, kind="histogram"),), scale=np.ones(1100, np.float32))
    x, y = table[:, None], table[None, :7]
    expected = (np.sign(x * y) * KERNELS[name](np.abs(x), np.abs(y))).sum(axis=2)
    assert kernel_matrix(table, table[:7], space, name) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", KERNELS)
def test_an_exported_svm_matches_scikit_learn(name):
    table, labels = histograms(120, 80)
    gram = KERNELS[name](table[:, None], table[None, 30:]).sum(axis=2) / np.sqrt(table[30:]).var(axis=0).sum()
    theirs = OneVsRestClassifier(SVC(kernel="precomputed", C=2)).fit(gram[30:], labels[30:])
    ours = KernelSVM(name, C=2).fit(table[30:], labels[30:])
    assert_same_scores(ours.predict_proba(table[:30]), theirs.decision_function(gram[:30]), 0.02)


@pytest.mark.parametrize("classifier", [LinearClassifier(histograms=False), KernelSVM(histograms=False)])
def test_confidence_matches_accuracy_on_new_data(classifier):
    table, labels = make_classification(
        4000, 150, n_informative=12, n_classes=4, n_clusters_per_class=1, random_state=0
    )
    probabilities = classifier.fit(table[:300], labels[:300]).predict_proba(table[300:])
    assert probabilities.max(axis=1).mean() == pytest.approx(
        (probabilities.argmax(axis=1) == labels[300:]).mean(), abs=0.06
    )


def test_each_block_is_scaled_to_its_weight():
    table = np.random.default_rng(0).random((3000, 6), np.float32) * np.float32([1, 100, 1, 9, 1, 5])
    layout = [
        Block(name=kind, width=2, kind=kind, weight=weight)
        for kind, weight in (("mixed", 1), ("histogram", 2), ("plain", 3))
    ]
    variances = fit_space(table, layout).embed(table).var(axis=0)
    assert variances == pytest.approx([0.5, 0.5, 0.4, 3.6, 9 / 26, 9 * 25 / 26], rel=0.08)


@pytest.mark.parametrize("classifier", [LinearClassifier(), *(KernelSVM(name, C=1) for name in KERNELS)], ids=str)
def test_probabilities_do_not_depend_on_the_batch_that_a_row_is_in(classifier):
    table, labels = histograms(150, 1500)
    together = classifier.fit(table[50:], labels[50:]).predict_proba(table[:50])
    alone = np.vstack([classifier.predict_proba(row[None]) for row in table[:50]])
    assert alone == pytest.approx(together, abs=1e-12)
