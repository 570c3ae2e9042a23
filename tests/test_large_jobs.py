"""Refusals, progress, resuming and helpers: what a long `train` or `predict` relies on."""

import os
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import rfbof as package
from rfbof.api import classifiers
from rfbof.core import cache, helpers, limits, progress
from rfbof.core.threads import use_jobs
from rfbof.data import passes
from rfbof.data.folds import deal_folds
from rfbof.descriptors import sampling
from rfbof.methods import encoding, look_alikes, presets, tables
from tests.helpers import COMMAND, labelled, refusal, rfbof, write_config

pytestmark = pytest.mark.usefixtures("empty_cache")
TRAIN = "train", "photos", "-o", "model"
QUICK = "--method", "kmeans", "--set", "methods.kmeans.words=20", "--set", "classifier.trees=30"


def refusal_under_caps(*arguments):
    """In 4 GB of address space and a minute of CPU time."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60,) * 2)

    # Each thread of a BLAS reserves address space, so many cores would use the cap up.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"}
    done = subprocess.run([*COMMAND, *arguments], preexec_fn=cap, env=environment, capture_output=True, text=True)
    assert done.returncode == 2, done.stderr
    return done.stderr


@pytest.mark.parametrize("key", ["methods.tn.trees", "classifier.trees"])
@pytest.mark.parametrize("command", ["train", "run", "index"])
def test_a_hundred_million_trees_are_refused_with_their_need(photos, command, key):
    config = write_config(methods={"tn": {"type": "tn"}})
    target = [config] if command == "run" else ["photos", "-o", "file", "--config", config]
    message = refusal_under_caps(command, *target, "--set", f"{key}=100000000", "--jobs", "2")
    assert re.search(r"100,000,000 trees needs at least [\d,.]+ GB of memory, and there is 4\.0 GB", message)


@pytest.mark.parametrize(("count", "expected"), [(20_002, "at most 20,000"), (19_000, "needs at least 5.1 GB")])
def test_an_svm_that_cannot_fit_is_refused_before_any_picture_is_decoded(count, expected):
    for label in (0, 1):
        Path(f"photos/{label}").mkdir(parents=True)
    for number in range(count):
        Path(f"photos/{number % 2}/{number}.png").write_text(str(number))
    options = "--method", "global", "--set", "classifier.type=svm", "--jobs", "2"
    assert expected in refusal_under_caps(*TRAIN, *options)


def test_a_sample_that_cannot_fit_is_refused(photos, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_FITS", 0)
    monkeypatch.setattr(limits, "memory_limit", lambda: 2_000_000)
    assert "The sample of descriptors needs at least" in refusal(*TRAIN, *QUICK, "--set", "descriptors.sample=all")


def test_a_log_gets_plain_lines_of_progress_and_only_now_and_then(photos, monkeypatch):
    def steps(seconds):
        monkeypatch.setattr(progress, "LOG_SECONDS", seconds)
        log = rfbof(*TRAIN, *QUICK).stderr
        assert "\r" not in log
        return set(re.findall(r"^([\w -]+): \d+ of \d+ \w+, [\d:]+ left$", log, re.MULTILINE))

    monkeypatch.setenv("TQDM_MININTERVAL", "0")
    assert "training" in steps(0)
    assert not steps(10**6)


@pytest.fixture
def described(monkeypatch):
    """The training pictures that were described. Setting `stop_at` interrupts that one."""

    class Described(list):
        stop_at = None

    def describe(*arguments):
        if len(names) == names.stop_at:
            raise KeyboardInterrupt
        names.append(arguments[-1])
        return encode(*arguments)

    names, encode = Described(), encoding._encode_rows
    monkeypatch.setattr(encoding, "_encode_rows", describe)
    monkeypatch.setattr(tables, "RUN_PICTURES", 4)
    monkeypatch.setattr(passes, "PICTURES_PER_THREAD", 4)
    return names


def test_a_stopped_train_resumes_and_gives_the_same_model(photos, described, empty_cache):
    command = *TRAIN, *QUICK, "--jobs", "1"
    rfbof(*command)
    unbroken, total = package.load("model"), len(described)
    assert not list(empty_cache.glob("*.run.*"))
    described.clear()
    described.stop_at = total - 10
    rfbof(*command, code=130)
    described.clear()
    assert "Resuming" in rfbof(*command).stderr
    assert len(described) == 12
    resumed, (paths, _) = package.load("model"), labelled(photos)
    assert resumed.estimate == unbroken.estimate
    assert np.array_equal(resumed.predict_proba(paths), unbroken.predict_proba(paths))


def test_a_stopped_train_is_not_resumed_for_other_labels(photos, described):
    command = *TRAIN, *QUICK, "--jobs", "1", "--no-estimate"
    described.stop_at = 20
    rfbof(*command, code=130)
    described.stop_at = None
    (photos / "star/00.png").rename(photos / "grid/moved.png")
    assert "Resuming" not in rfbof(*command).stderr


@pytest.mark.parametrize("skips", [False, True])
def test_a_picture_that_vanishes_midway_obeys_skip_unreadable(photos, monkeypatch, skips):
    def train_without_one(*arguments):
        (photos / "star/03.png").unlink(missing_ok=True)
        return train(*arguments)

    train = classifiers.train_model
    monkeypatch.setattr(classifiers, "train_model", train_without_one)
    if skips:
        assert "03.png" in rfbof(*TRAIN, *QUICK, "--skip-unreadable").stderr
        assert len(package.load("model").training_digests) == 23
    else:
        assert re.search("03.png.*--skip-unreadable", refusal(*TRAIN, *QUICK))


@pytest.fixture
def helped(monkeypatch):
    """The tasks that a helper answered, in passes that all count as long and quick."""

    def ask(helper, task):
        reply = real_ask(helper, task)
        tasks.append(task)
        return reply

    tasks, real_ask = [], helpers._Helper.ask
    monkeypatch.setattr(helpers._Helper, "ask", ask)
    monkeypatch.setattr(passes, "QUICK_SECONDS", np.inf)
    monkeypatch.setattr(passes, "LONG_SECONDS", 0)
    monkeypatch.setattr(passes, "PICTURES_PER_THREAD", 2)
    monkeypatch.setattr(passes, "HELPED_PICTURES", 4)
    return tasks


def test_helpers_give_the_same_answers_and_errors(default_model, photos, helped):
    (photos / "star/cut.png").write_bytes(b"\x89PNG")
    model, (paths, _) = package.load(default_model), labelled(photos)

    def endless():
        deadline = time.monotonic() + 120
        while len(helped) < 20:
            assert time.monotonic() < deadline
            yield from paths

    with use_jobs(1):
        alone = list(model.stream(paths))
    with use_jobs(2):
        for number, answer in enumerate(model.stream(endless())):
            expected = alone[number % len(paths)]
            if isinstance(expected, Exception):
                assert str(answer) == str(expected)
            else:
                assert answer.image == expected.image
                assert answer.probabilities == pytest.approx(expected.probabilities, abs=1e-9)
    assert len(helped) >= 20


@pytest.mark.parametrize("program", ["false", "no such program"])
def test_nothing_depends_on_a_helper(default_model, photos, helped, monkeypatch, program):
    expected = rfbof("predict", default_model, photos, "--jobs", "1").stdout
    monkeypatch.setattr(sys, "executable", program)
    assert rfbof("predict", default_model, photos, "--jobs", "2").stdout == expected


@pytest.mark.parametrize("bootstrap", ["image", "descriptor"])
def test_a_large_set_is_sampled_from_some_of_its_pictures(sample, monkeypatch, bootstrap):
    monkeypatch.setattr(sampling, "LEAST_BAGS", 50)
    monkeypatch.setattr(sampling, "LEAST_QUOTA", 400)
    paths, labels = labelled(sample)
    method = {"type": "oob", "bootstrap": bootstrap, "descriptors": {"step": 5, "max_sample": 20_000}}
    assert sampling.Sampling(max_sample=20_000).is_sampled(100, 0).sum() == 50
    assert package.ImageClassifier(method).fit(paths[::2], labels[::2]).score(paths[1::2], labels[1::2]) > 0.6


def test_the_default_takes_more_words_for_many_pictures(photos, monkeypatch):
    def words(model):
        return model.encoder.parts["shape"].settings.words

    monkeypatch.setattr(presets, "MANY_PICTURES", 24)
    assert words(package.train(photos, estimate=False)) == 256
    assert words(package.ImageClassifier().fit(*labelled(photos)).model_) == 256
    (photos / "star/00.png").unlink()
    assert words(package.train(photos, estimate=False)) == 96


@pytest.mark.kernels
def test_folds_keep_groups_whole_and_share_out_each_class():
    groups = np.repeat(np.arange(7), [1, 3, 1, 1, 2, 2, 2])
    labels = np.array([0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2])
    # The group of three fills one fold's share of class 0, and class 2's only group is never held out.
    assert deal_folds(labels, groups, 2).tolist() == [1, 0, 0, 0, 1, 1, 1, 1, 0, 0, -1, -1]


def test_a_folder_that_was_away_during_a_stopped_train_is_read_again(photos, monkeypatch):
    def lose_folder(*arguments):
        (photos / "grid").rename("away")
        return learn(*arguments)

    def stop_after_one_run(*arguments):
        yield next(runs(*arguments))
        raise KeyboardInterrupt

    learn, runs = look_alikes.learn_ranges, look_alikes.resumable_runs
    monkeypatch.setattr(look_alikes, "RUN_PICTURES", 4)
    with monkeypatch.context() as patch:
        patch.setattr(look_alikes, "learn_ranges", lose_folder)
        patch.setattr(look_alikes, "resumable_runs", stop_after_one_run)
        rfbof(*TRAIN, *QUICK, code=130)
    Path("away").rename(photos / "grid")
    rfbof(*TRAIN, *QUICK, "--skip-unreadable")
    assert len(package.load("model").training_digests) == 24


def test_abandoned_work_gives_way_to_the_next_job(photos, described, empty_cache, monkeypatch):
    described.stop_at = 0
    for seed in range(3):
        rfbof(*TRAIN, *QUICK, "--set", f"seed={seed}", code=130)
    assert len(list(empty_cache.glob("*.vocabulary.*"))) == 3
    described.stop_at = None
    monkeypatch.setattr(cache, "DEFAULT_LIMIT_GB", 0)
    monkeypatch.setattr(look_alikes, "size_limit", lambda: 10**9)
    rfbof(*TRAIN, *QUICK, "--set", "seed=9")
    assert not list(empty_cache.iterdir())


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_helpers_mind_neither_a_path_in_sys_path_nor_pictures_that_do_not_pickle(
    default_model, photos, helped, monkeypatch
):
    model, entries = package.load(default_model), list(os.scandir(photos / "star"))
    monkeypatch.setattr(sys, "path", [*sys.path, Path("notebooks")])
    with use_jobs(2):
        assert model.predict(entries).tolist() == ["star"] * 8
