"""The files in fixtures/ were written in format 1. They must keep opening, so they are never made again."""

import io
import json
import pickle
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rfbof import RfbofError, load, load_index
from rfbof.experiment.results import read_results
from rfbof.experiment.scores import all_series
from tests.helpers import REPOSITORY, refusal, rfbof, rows

FIXTURES = REPOSITORY / "tests/fixtures/format-1"
MODELS = ("forest.rfbof", "linear.rfbof", "svm.rfbof")
pytestmark = pytest.mark.filterwarnings("ignore:The indexed pictures")
QUERY = FIXTURES / "query.png"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())


def members(name):
    with zipfile.ZipFile(FIXTURES / name) as archive:
        return {member: archive.read(member) for member in archive.namelist()}


def repack(files):
    """With correct checksums, so that only validation stands between the content and the kernels."""
    with zipfile.ZipFile("edited", "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return "edited"


def npy(array):
    np.save(out := io.BytesIO(), array)
    return out.getvalue()


def use(name, path):
    if name in MODELS:
        return load(path).predict_proba([QUERY])[0].tolist()
    return [match.distance for match in load_index(path).search([QUERY], 5)[0]]


@pytest.mark.parametrize("name", EXPECTED)
def test_format_1_gives_the_answers_that_it_gave_when_written(name):
    assert use(name, FIXTURES / name) == pytest.approx(EXPECTED[name], abs=0.02)


def test_format_1_results_open():
    shutil.copytree(FIXTURES / "results", "results")
    expected = [float(row["error_mean"]) for row in rows(Path("results/summary.csv"))]
    assert [series.interval.mean for series in all_series(read_results(Path("results")))] == pytest.approx(
        expected, abs=1e-6
    )
    rfbof("report", "results")


@settings(max_examples=150)
@given(st.sampled_from(list(EXPECTED)), st.integers(0, 10**6), st.integers(0, 255))
def test_a_flipped_byte_or_a_cut_is_refused_or_harmless(name, place, flip):
    data = bytearray((FIXTURES / name).read_bytes())
    data[place % len(data)] ^= flip
    Path("damaged").write_bytes(data if flip else data[: place % len(data)])
    with suppress(RfbofError):
        assert use(name, "damaged") == use(name, FIXTURES / name)


@pytest.mark.kernels
@pytest.mark.filterwarnings("ignore")
@settings(max_examples=250)
@given(
    st.sampled_from(list(EXPECTED)),
    st.integers(0, 10**6),
    st.sampled_from([-1, 0, 1, 255, 2**31 - 1, "cut", "flat", "type"]),
)
def test_an_edited_array_is_refused_or_safe_to_use(name, place, edit):
    files = members(name)
    member = f"{place % (len(files) - 1)}.npy"
    array = np.load(io.BytesIO(files[member]))
    if isinstance(edit, int):
        array.flat[place % array.size] = np.int64(edit).astype(array.dtype)
    array = {"cut": array[..., :-1], "flat": array.reshape(-1, 1), "type": array.astype(float)}.get(edit, array)
    with suppress(RfbofError):
        assert len(use(name, repack(files | {member: npy(array)}))) == len(EXPECTED[name])


@pytest.mark.kernels
@pytest.mark.filterwarnings("ignore")
@settings(max_examples=250)
@given(
    st.sampled_from(list(EXPECTED)),
    st.randoms(use_true_random=False),
    st.sampled_from([None, -1, 0, 2, 10**12, "x", [], {}, True]),
)
def test_an_edited_setting_is_refused_or_safe_to_use(name, random, value):
    files = members(name)
    manifest = json.loads(files[first := next(iter(files))])
    parent, key = manifest, "content"
    while isinstance(parent[key], dict | list) and parent[key] and random.random() < 0.93:
        parent = parent[key]
        key = random.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
    parent[key] = value
    with suppress(RfbofError):
        assert len(use(name, repack(files | {first: json.dumps(manifest)}))) == len(EXPECTED[name])


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_foreign_and_newer_files_are_refused_and_no_code_runs():
    files = members("forest.rfbof")
    Path("pickled").write_bytes(pickle.dumps(Trap()))
    assert "not an rfbof model" in refusal("predict", "pickled", QUERY)
    assert "damaged model" in refusal("predict", repack(files | {"0.npy": npy(np.array([Trap()]))}), QUERY)
    assert not Path("sprung").exists()
    newer = files["rfbof-model.json"].replace(b'"format": 1', b'"format": 2')
    assert "newer rfbof" in refusal("predict", repack(files | {"rfbof-model.json": newer}), QUERY)
    assert "It is an rfbof index" in refusal("predict", FIXTURES / "sample.index", QUERY)
    assert "no model file" in refusal("predict", "missing", QUERY)


def test_parts_that_would_share_work_must_have_the_same_shape():
    files = members("svm.rfbof")
    manifest = json.loads(files["rfbof-model.json"])
    parts = manifest["content"]["encoder"]["parts"]
    parts["twin"] = json.loads(json.dumps(parts["kmeans"]).replace(".npy", "-twin.npy"))
    files |= {name.replace(".npy", "-twin.npy"): content for name, content in files.items() if ".npy" in name}
    files[parts["twin"]["vocabulary"]["words"]["$array"]] = npy(np.zeros((1, 128), np.uint8))
    with pytest.raises(RfbofError) as refused:
        load(repack(files | {"rfbof-model.json": json.dumps(manifest)}))
    assert "inconsistent vocabularies" in str(refused.value.__cause__)
