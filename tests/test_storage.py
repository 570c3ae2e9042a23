"""The files in fixtures/ were written in each format. They must keep opening, so they are never made again."""

import io
import json
import pickle
import re
import shutil
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from rfbof import RfbofError, evaluate, load, load_index, train
from rfbof.codebooks.vocabulary import Vocabulary
from rfbof.data.images import Reading
from rfbof.data.sample import draw_sample
from rfbof.experiment.results import read_results
from rfbof.experiment.scores import all_series
from rfbof.methods.encoder import Encoder
from rfbof.methods.encoding import encode_tables
from tests.helpers import REPOSITORY, copy_sample, refusal, rfbof, rows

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
    return [match.distance for match in load_index(path).search([QUERY], 5, "soft")[0]]


@pytest.mark.parametrize("name", EXPECTED)
def test_format_1_gives_the_answers_that_it_gave_when_written(name):
    assert use(name, FIXTURES / name) == pytest.approx(EXPECTED[name], abs=0.02)


@pytest.mark.parametrize("name", EXPECTED)
def test_format_2_gives_the_answers_that_it_gave_when_written(name):
    folder = FIXTURES.with_name("format-2")
    assert use(name, folder / name) == pytest.approx(json.loads((folder / "expected.json").read_text())[name], abs=0.02)


def test_format_2_keypoints_still_match():
    turned = Image.fromarray(draw_sample("star", 2)).rotate(90, expand=True)
    ((first,),) = load_index(FIXTURES.with_name("format-2") / "sample.index").search([turned], 1)
    assert (first.image, first.relation) == ("pictures/star/2.png", "scene")


@pytest.mark.parametrize("folder", ["format-1", "format-2"])
def test_results_open(folder):
    shutil.copytree(FIXTURES.with_name(folder) / "results", "results")
    expected = [float(row["error_mean"]) for row in rows(Path("results/summary.csv"))]
    assert [series.interval.mean for series in all_series(read_results(Path("results")))] == pytest.approx(
        expected, abs=1e-6
    )
    rfbof("report", "results")


def fate(name, path):
    """The answers from a file, or None if it is refused."""
    try:
        return use(name, path)
    except RfbofError:
        return None


def assert_both_happened(refusals):
    """Were every file refused, or none, the edits would show nothing."""
    assert min(refusals[True], refusals[False]) >= 5, refusals


def test_a_flipped_byte_or_a_cut_is_refused_or_harmless():
    refusals = Counter()

    @settings(max_examples=200)
    @given(st.sampled_from(list(EXPECTED)), st.integers(-300, 10**6), st.integers(0, 255))
    def check(name, place, flip):
        data = bytearray((FIXTURES / name).read_bytes())
        data[place % len(data)] ^= flip
        Path("damaged").write_bytes(data if flip else data[: place % len(data)])
        answers = fate(name, "damaged")
        refusals[answers is None] += 1
        assert answers in (None, use(name, FIXTURES / name))

    check()
    assert_both_happened(refusals)


@pytest.mark.kernels
@pytest.mark.filterwarnings("ignore")
def test_an_edited_array_is_refused_or_safe_to_use():
    refusals = Counter()

    @settings(max_examples=250)
    @given(
        st.sampled_from(list(EXPECTED)),
        st.integers(0, 10**6),
        st.sampled_from([-1, 0, 1, 255, 2**31 - 1, "cut", "flat", "type"]),
    )
    def check(name, place, edit):
        files = members(name)
        member = f"{place % (len(files) - 1)}.npy"
        array = np.load(io.BytesIO(files[member]))
        if isinstance(edit, int):
            array.flat[place % array.size] = np.int64(edit).astype(array.dtype)
        array = {"cut": array[..., :-1], "flat": array.reshape(-1, 1), "type": array.astype(float)}.get(edit, array)
        answers = fate(name, repack(files | {member: npy(array)}))
        refusals[answers is None] += 1
        assert answers is None or (isinstance(edit, int) and len(answers) == len(EXPECTED[name]))

    check()
    assert_both_happened(refusals)


@pytest.mark.kernels
@pytest.mark.filterwarnings("ignore")
def test_an_edited_setting_is_refused_or_safe_to_use():
    refusals = Counter()

    @settings(max_examples=250)
    @given(
        st.sampled_from(list(EXPECTED)),
        st.randoms(use_true_random=False),
        st.sampled_from([None, -1, 0, 2, 10**12, "x", [], {}, True]),
    )
    def check(name, random, value):
        files = members(name)
        manifest = json.loads(files[first := next(iter(files))])
        parent, key = manifest, "content"
        while isinstance(parent[key], dict | list) and parent[key] and random.random() < 0.93:
            parent = parent[key]
            key = random.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        parent[key] = value
        answers = fate(name, repack(files | {first: json.dumps(manifest)}))
        refusals[answers is None] += 1
        assert answers is None or len(answers) == len(EXPECTED[name])

    check()
    assert_both_happened(refusals)


@pytest.mark.parametrize("name", EXPECTED)
def test_format_1_saved_again_gives_the_same_answers(name):
    (load if name in MODELS else load_index)(FIXTURES / name).save("again")
    assert use(name, "again") == use(name, FIXTURES / name)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_foreign_and_newer_files_are_refused_and_no_code_runs():
    files = members("forest.rfbof")
    Path("pickled").write_bytes(pickle.dumps(Trap()))
    assert "not an rfbof model" in refusal("predict", "pickled", QUERY)
    assert "damaged model" in refusal("predict", repack(files | {"0.npy": npy(np.array([Trap()]))}), QUERY)
    assert not Path("sprung").exists()
    newer = files["rfbof-model.json"].replace(b'"format": 1', b'"format": 99')
    assert "newer rfbof" in refusal("predict", repack(files | {"rfbof-model.json": newer}), QUERY)
    assert "It is an rfbof index" in refusal("predict", FIXTURES / "sample.index", QUERY)
    assert "no model file" in refusal("predict", "missing", QUERY)


def test_parts_with_equal_settings_each_use_their_own_arrays():
    (codebook,) = load(FIXTURES / "svm.rfbof").encoder.parts.values()
    other = codebook.model_copy(update={"vocabulary": Vocabulary(words=np.zeros((1, 128), np.uint8))})
    encoder = Encoder(reading=Reading(side=480), parts={"first": codebook, "other": other})
    (vector,) = encode_tables([encoder], [QUERY])[0]
    assert vector[:60].tolist() == load(FIXTURES / "svm.rfbof").transform([QUERY])[0].tolist()
    assert vector[60] == 0.5  # One word holds every descriptor, in the first of two levels.


@pytest.mark.kernels
@pytest.mark.filterwarnings("ignore")
def test_an_edited_gallery_is_refused_or_safe_to_use(sample):
    pictures = copy_sample(sample, Path("pictures"), count=4)
    train(pictures, method="global", estimate=False).save(model := Path("model").absolute())
    files = members(model)
    gallery = json.loads(files["rfbof-model.json"])["content"]["gallery"]
    new = copy_sample(sample, Path("new"), count=5)
    refusals = Counter()
    for member in re.findall(r"\d+\.npy", json.dumps(gallery)):
        array = np.load(io.BytesIO(files[member]))
        huge = array.copy()
        huge.flat[-1] = np.int64(2**31 - 1).astype(array.dtype)
        for edited in (huge, array[..., :-1]):
            try:
                assert len(evaluate(repack(files | {member: npy(edited)}), new).labels) == 3
                refusals[False] += 1
            except RfbofError:
                refusals[True] += 1
    assert_both_happened(refusals)
