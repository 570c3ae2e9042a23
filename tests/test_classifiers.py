import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from rfbof import ForestClassifier, KernelSVM, LinearClassifier
from rfbof.classifiers import linear
from rfbof.classifiers.space import Space, fit_space
from rfbof.classifiers.svm import kernel_matrix
from rfbof.descriptors.layout import Block

pytestmark = pytest.mark.kernels


def histograms(n_rows, width):
    rng = np.random.default_rng(0)
    labels = np.arange(n_rows) % 3
    table = rng.gamma(1 + 0.5 * rng.random((3, width))[labels])
    return (table / table.sum(axis=1, keepdims=True)).astype(np.float32), labels


@pytest.mark.parametrize("classifier", [LinearClassifier(), KernelSVM()], ids=str)
def test_copies_in_one_group_do_not_pass_for_skill(classifier):
    rng = np.random.default_rng(0)
    noise = rng.random((260, 300))
    groups = np.repeat(np.arange(60), 3)
    careless = classifier.fit(noise[groups], groups % 2).predict_proba(noise[60:]).max(axis=1).mean()
    careful = classifier.fit(noise[groups], groups % 2, groups).predict_proba(noise[60:]).max(axis=1).mean()
    assert careful < 0.56 < 0.6 < careless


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
    assert ours.fit_.scores(table[:30]) == pytest.approx(theirs.decision_function(gram[:30]), abs=0.01)


@pytest.mark.parametrize(
    "classifier", [LinearClassifier(histograms=False), KernelSVM(histograms=False), ForestClassifier()]
)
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


def clouds(counts, width=400, seed=0):
    """Classes whose means lie 3 apart in noise of many dimensions, so that every picture helps."""
    labels = np.repeat(np.arange(len(counts)), counts)
    rows = np.random.default_rng(seed).normal(size=(len(labels), width))
    rows[:, :40] += np.random.default_rng(9).normal(0, 0.5, (9, 40))[labels]
    return rows, labels


@pytest.mark.parametrize("kind", [LinearClassifier, KernelSVM, ForestClassifier])
@pytest.mark.parametrize("counts", [(80, 8), (80, 80, 80, 8)], ids=len)
def test_a_rare_class_counts_equally_unless_told_not_to(kind, counts):
    options = {} if kind is ForestClassifier else {"histograms": False}
    rows, labels = clouds([300] * len(counts), seed=1)

    def recalls(balanced):
        is_right = kind(balanced=balanced, **options).fit(*clouds(counts)).predict(rows) == labels
        return np.bincount(labels, is_right) / 300

    plain, balanced = recalls(False), recalls(True)
    assert balanced[-1] > max(plain[-1] + 0.15, 0.45)
    assert balanced.mean() > plain.mean()


@pytest.mark.parametrize("kind", [LinearClassifier, KernelSVM, ForestClassifier])
def test_balancing_changes_nothing_where_classes_are_equal(kind):
    rows = clouds([9] * 3, seed=1)[0]
    plain, balanced = (kind(balanced=flag).fit(*clouds([20] * 3)).predict_proba(rows) for flag in (False, True))
    assert balanced == pytest.approx(plain, abs=1e-4)


def test_confidence_is_fitted_at_full_size_where_the_penalty_is_chosen_on_a_subset(monkeypatch):
    monkeypatch.setattr(linear, "EXACT_ROWS", 100)
    monkeypatch.setattr(linear, "SUBSET_ROWS", 60)
    rows, labels = clouds([400] * 9, width=300, seed=1)
    rows[:, :40] += np.random.default_rng(2).normal(size=(len(rows), 40))
    probabilities = LinearClassifier(histograms=False).fit(rows[::2], labels[::2]).predict_proba(rows[1::2])
    accuracy = (probabilities.argmax(axis=1) == labels[1::2]).mean()
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.08)


def test_a_row_of_no_class_gets_a_low_confidence_even_if_one_class_leads():
    rows, labels = clouds([60] * 4, width=60)
    rows[:, :40] += np.random.default_rng(9).normal(0, 1, (9, 40))[labels]
    model = LinearClassifier(histograms=False).fit(rows, labels)
    # A class's mean has none of a real row's noise, so some is added in a direction that no score depends on.
    noise = np.linalg.svd(model.fit_.coefficients.T)[2][-1] * np.linalg.norm(rows[labels == 0].std(axis=0))
    typical = rows[labels == 0].mean(axis=0) + noise
    faint = 0.7 * (typical - noise) + 0.3 * rows.mean(axis=0) + 1.3 * noise
    remote = typical + 3 * noise
    confidence = model.predict_proba([typical, faint, remote]).max(axis=1)
    assert model.predict([typical, faint, remote]).tolist() == [0, 0, 0]
    assert confidence[0] > 0.95
    assert max(confidence[1:]) < 0.85
