"""Importing or using rfbof leaves the process as it was."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import rfbof
from rfbof.core.threads import job_count, serial_libraries, use_jobs
from tests.helpers import labelled

UNCHANGED = """
import multiprocessing, threading, warnings
import numpy as np, pillow_heif, sklearn.svm, scipy.optimize
from PIL import Image

Image.init()
noise = np.random.default_rng(0).integers(256, size=(2, 60, 60, 3), dtype=np.uint8)
pillow_heif.from_pillow(Image.fromarray(noise[0])).save("a.heic")

def state():
    return (
        Image.MAX_IMAGE_PIXELS, sorted(Image.OPEN), multiprocessing.get_start_method(allow_none=True),
        threading.active_count(), np.geterr(), np.random.get_state()[1].tolist(), warnings.showwarning,
    )

before = state()
import rfbof
rfbof.ImageClassifier("fast").fit(["a.heic", noise[1]], [0, 1]).predict(["a.heic"])
assert state() == before, [pair for pair in zip(state(), before) if pair[0] != pair[1]]
"""


def test_nothing_global_changes():
    subprocess.run([sys.executable, "-c", UNCHANGED], check=True)


def thread_limits():
    return [library["num_threads"] for library in threadpool_info()], cv2.getNumThreads()


@pytest.fixture
def three_threads(default_model):
    before = cv2.getNumThreads()
    cv2.setNumThreads(3)
    with ThreadPoolExecutor(1) as other:  # A thread that sets OpenBLAS's limit owns it for as long as it lives.
        limits = other.submit(threadpool_limits, 3, "blas").result()
    yield thread_limits()
    with ThreadPoolExecutor(1) as other:
        other.submit(limits.restore_original_limits).result()
    cv2.setNumThreads(before)


def test_a_half_read_stream_holds_nothing(default_model, sample, three_threads):
    stream = rfbof.load(default_model).stream(labelled(sample)[0])
    next(stream)
    assert thread_limits() == three_threads


def test_a_failure_holds_nothing(default_model, sample, three_threads):
    with pytest.raises(rfbof.RfbofError) as kept_with_its_frames:
        rfbof.load(default_model).transform(["missing.png", *labelled(sample)[0]])
    assert kept_with_its_frames.traceback
    assert thread_limits() == three_threads


def test_the_first_caller_in_may_be_the_first_out(three_threads):
    entered, may_leave = threading.Event(), threading.Event()

    def overlap():
        with serial_libraries():
            entered.set()
            may_leave.wait()

    other = threading.Thread(target=overlap)
    with serial_libraries():
        other.start()
        entered.wait()
    still_held = {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}
    may_leave.set()
    other.join()
    assert still_held == {1}
    assert thread_limits() == three_threads


def test_a_callers_own_limit_is_lowered_and_then_restored(three_threads):
    with threadpool_limits(2, "blas"):
        own = thread_limits()
        with serial_libraries():
            assert {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"} == {1}
        assert thread_limits() == own
    assert thread_limits() == three_threads


@pytest.mark.parametrize(("jobs", "expected"), [(None, 6), (-1, 6), (-2, 5), (-9, 1), (3, 3)])
def test_jobs_count_from_the_cores_that_joblib_allows(monkeypatch, jobs, expected):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 6)
    with use_jobs(jobs):
        assert job_count() == expected
