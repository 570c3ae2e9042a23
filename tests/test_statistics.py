import numpy as np
import pytest
from scipy import stats

from rfbof.classifiers.metrics import class_rates, confusion_matrix
from rfbof.experiment.plan import load_plan
from rfbof.experiment.statistics import corrected_interval, error_interval


def test_the_corrected_test_on_a_worked_example():
    # Mean 0.03 and s² = 0.00025. With J = 5 and n_test/n_train = 0.2 the mean's variance is 0.4 × 0.00025 = 0.01².
    # So t = 3 on 4 degrees of freedom, where the tables give t(0.975) = 2.776 and p = 0.0399.
    found = corrected_interval(np.array([0.01, 0.02, 0.03, 0.04, 0.05]), 0.2)
    assert found == pytest.approx((0.03, 0.03 - 0.02776, 0.03 + 0.02776, 0.0399), abs=5e-5)


def test_without_overlap_it_is_students_test():
    values = np.random.default_rng(0).normal(0.3, 1, 10)
    assert corrected_interval(values, 0).p_value == pytest.approx(stats.ttest_1samp(values, 0).pvalue)


@pytest.mark.parametrize("wrong", [0, 7])
def test_one_split_gets_wilsons_interval(wrong):
    expected = stats.binomtest(wrong, 50).proportion_ci(method="wilson")
    assert error_interval(np.array([wrong / 50]), 1, np.arange(50))[1:3] == pytest.approx(tuple(expected))


def test_the_papers_matrix_gives_the_papers_table():
    rates = class_rates(np.array(load_plan("corel5").base.reference_matrix.rows))
    misnamed = ("false_omission_rate", "false_discovery_rate", "precision", "negative_predictive_value")
    assert np.transpose([rates[name] for name in misnamed]).round(4).tolist() == [
        [0.0176, 0.0882, 0.9118, 0.9824],
        [0.0175, 0.0700, 0.9300, 0.9825],
        [0.0369, 0.0957, 0.9043, 0.9631],
        [0.0025, 0.0481, 0.9519, 0.9975],
        [0, 0, 1, 1],
    ]
    assert rates["true_positive_rate"].tolist() == [0.93, 0.93, 0.85, 0.99, 1]
    assert rates["false_positive_rate"][0] == 9 / 400


def test_predictions_are_the_matrixs_rows():
    assert confusion_matrix(["a", "a", "b"], ["a", "b", "b"], ["a", "b"]).tolist() == [[1, 0], [1, 1]]
