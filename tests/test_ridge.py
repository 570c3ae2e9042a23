"""Every route of the linear classifier, against scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from rfbof import LinearClassifier, RfbofWarning
from rfbof.classifiers import descent, linear
from rfbof.classifiers.centred import CentredRows
from rfbof.classifiers.ridge import ByColumns, ByRows
from rfbof.classifiers.space import Space
from rfbof.descriptors.layout import Block
from tests.test_classifiers import clouds, histograms

pytestmark = pytest.mark.kernels


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(linear, "EXACT_ROWS", 100)
    monkeypatch.setattr(linear, "SUBSET_ROWS", 90)
    monkeypatch.setattr(linear, "EXACT_COLUMNS", 100)


@pytest.mark.parametrize(
    ("n_rows", "width", "tolerance"),
    [(60, 2500, 1e-4), (100, 20, 1e-4), (9000, 90, 1e-4), (300, 200, 0.02)],
    ids=["by rows", "by columns", "with a fold", "by descent"],
)
def test_ridge_matches_scikit_learn(as_if_large, n_rows, width, tolerance):
    table, labels = histograms(n_rows + 30, width)
    ours, roots = LinearClassifier(0.3).fit(table[30:], labels[30:]), np.sqrt(table, dtype=float)
    theirs = Ridge(0.3 * roots[30:].var(axis=0).sum()).fit(roots[30:], np.eye(3)[labels[30:]])
    assert ours.fit_.scores(table[:30]) == pytest.approx(theirs.predict(roots[:30]), abs=tolerance)


@pytest.mark.parametrize("route", [ByRows, ByColumns])
@pytest.mark.parametrize(
    "groups",
    [np.arange(140), np.arange(140) % 70, np.sqrt(np.arange(140)).astype(int)],
    ids=["alone", "pairs", "uneven"],
)
def test_held_out_scores_equal_refitting_without_the_group(route, groups):
    rng = np.random.default_rng(0)
    rows, targets = np.float32(rng.normal(1, size=(140, 50)) / 7), np.float32(rng.normal(size=(140, 3)))
    targets -= targets.mean(axis=0)
    space = Space(layout=(Block(name="x", width=50, kind="plain"),), scale=np.ones(50, np.float32))
    scores = route(CentredRows(rows, space, rows.mean(axis=0)), targets, groups).trial(0.1).scores
    for row in (0, 33, 139):
        others = groups != groups[row]
        expected = Ridge(0.1).fit(rows[others], targets[others]).predict(rows[[row]])[0]
        assert scores[row] == pytest.approx(expected, abs=1e-3)


def test_the_hinge_is_that_of_a_linear_svm(as_if_large):
    """With two equal classes the targets are ±1/2, so the scores are half of the machine's."""
    rows, labels = clouds([200, 200], width=60)
    rows -= rows.mean(axis=0)
    machine = LinearSVC(C=1 / (2 * 0.3 * rows.var(axis=0).sum()), fit_intercept=False, tol=1e-8).fit(rows, labels)
    expected = pytest.approx(0.5 + machine.decision_function(rows) / 2, abs=0.05)

    def scores(hinge):
        return LinearClassifier(0.3, histograms=False, hinge=hinge).fit(rows, labels).fit_.scores(rows)[:, 1]

    assert scores(hinge=True) == expected
    assert scores(hinge=False) != expected


def test_a_solver_that_stops_short_says_so(as_if_large, monkeypatch):
    monkeypatch.setattr(descent, "MAX_ROUNDS", 2)
    with pytest.warns(RfbofWarning, match="had not converged after 2 rounds"):
        LinearClassifier(0.01).fit(*histograms(300, 200))
