"""Training tables that are too large for floats."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import rfbof
from rfbof.classifiers import forest, packed
from rfbof.classifiers.packed import PackedTable, pack_run
from rfbof.core.threads import slices
from rfbof.descriptors.layout import Block
from rfbof.methods import tables
from tests.helpers import copy_sample, labelled

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("empty_cache")]


def as_packed(values, kind):
    layout = [Block(name="x", width=values.shape[1], kind=kind)]
    table = PackedTable(len(values), layout)
    for rows in reversed(slices(len(values), 128)):
        table[rows] = pack_run(values[rows], layout)
    return table


def test_dense_values_take_a_byte_and_are_off_by_half_a_level():
    values = np.random.default_rng(0).normal(size=(300, 1500)).astype(np.float32) * np.arange(1500, dtype=np.float32)
    table = as_packed(values, "plain")
    assert (np.abs(table.take() - values) <= 1.001 * np.ptp(values, axis=0) / 510).all()
    assert table.bytes_in_memory < 1.1 * values.size


def test_sparse_counts_stay_sparse_and_exact():
    counts = np.random.default_rng(0).poisson(0.02, (300, 1500)).astype(np.float32)
    table = as_packed(counts, "histogram")
    rows, columns = np.array([0, 127, 128, 299]), np.arange(5, 1500, 7)
    np.testing.assert_allclose(table.take(), counts, rtol=1e-6)
    np.testing.assert_allclose(table.take(rows, columns), counts[np.ix_(rows, columns)], rtol=1e-6)
    assert table.bytes_in_memory < 0.2 * counts.size


def test_what_passes_the_bound_waits_on_the_disk_and_leaves_nothing(monkeypatch, empty_cache):
    values = np.random.default_rng(0).random((1000, 1100), np.float32)
    expected = as_packed(values, "plain").take()
    monkeypatch.setattr(packed, "MEMORY_BYTES", 300_000)
    table = as_packed(values, "plain")
    assert 0 < table.bytes_in_memory <= 300_000
    assert np.array_equal(table.take(), expected)
    assert not list(empty_cache.parent.iterdir())


def test_too_small_a_disk_is_refused_at_the_first_run(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2e9))
    layout = [Block(name="x", width=1000, kind="plain")]
    with pytest.raises(rfbof.RfbofError, match=r"10,000,000 images needs about 9\.\d GB in .*, which has 2\.0 GB"):
        PackedTable(10**7, layout)[0:256] = pack_run(np.ones((256, 1000), np.float32), layout)


@pytest.mark.parametrize(
    ("method", "classifier", "tolerance"),
    [("vlad", "linear", 0.01), ("tn", "linear", 0.01), ("kmeans", "svm", 0.02), ("kmeans", "forest", 0.1)],
)
def test_a_model_from_a_packed_table_answers_as_one_from_floats(
    sample, tmp_path, monkeypatch, method, classifier, tolerance
):
    pictures = labelled(copy_sample(sample, tmp_path / "train", count=20))
    new, _ = labelled(copy_sample(sample, tmp_path / "new", first=20))
    settings = {"type": method, "mirror": True, "descriptors": {"step": 8}, "classifier": {"type": classifier}}
    settings |= {"trees": 8} if method == "tn" else {"words": 60}
    expected = rfbof.ImageClassifier(settings).fit(*pictures).predict_proba(new)
    monkeypatch.setattr(tables, "TABLE_BYTES", 1)
    monkeypatch.setattr(tables, "RUN_PICTURES", 25)
    monkeypatch.setattr(packed, "MEMORY_BYTES", 5000)
    monkeypatch.setattr(forest, "RANK_BYTES", 4000)
    gaps = np.abs(rfbof.ImageClassifier(settings).fit(*pictures).predict_proba(new) - expected)
    assert 0 < gaps.mean() < tolerance


def test_a_cache_that_cannot_be_written_is_named(monkeypatch, empty_cache):
    empty_cache.parent.touch()
    monkeypatch.setattr(packed, "MEMORY_BYTES", 0)
    with pytest.raises(rfbof.RfbofError, match=r"needs a temporary file in .*Set RFBOF_CACHE"):
        as_packed(np.ones((9, 9), np.float32), "plain")
