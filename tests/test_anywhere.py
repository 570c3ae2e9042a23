"""Read-only installs, shared installs, closed streams and full disks."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from rfbof import load
from rfbof.api import classifiers
from tests.helpers import COMMAND, refusal, rfbof

TRAIN = "train", "photos", "-o", "model", "--method", "global", "--no-estimate"
KERNEL = (
    "import numpy as np; from rfbof.descriptors.moments import column_statistics as kernel; "
    "assert kernel(np.ones((2, 1), np.float32)).ravel().tolist() == [1, 0, 1]"
)


def test_kernels_compile_where_no_cache_can_be_written():
    # Permissions do not bind root, so Numba's own test of each folder is made to fail.
    unwritable = """
from numba.core import caching
def refuse(self): raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
"""
    subprocess.run([sys.executable, "-c", unwritable + KERNEL], check=True)


def test_two_kinds_of_cpu_share_no_cache_file():
    for cpu in ({}, {"NUMBA_CPU_NAME": "generic"}):
        subprocess.run([sys.executable, "-c", KERNEL], env=os.environ | cpu | {"NUMBA_CACHE_DIR": "numba"}, check=True)
    assert len(list(Path("numba").rglob("*column_statistics*.nbi"))) == 2


def test_ctrl_c_exits_130(photos, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(classifiers, "train_model", interrupt)
    rfbof(*TRAIN, code=130)


def test_a_closed_pipe_exits_141_and_costs_no_model_on_stderr(photos):
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run([*COMMAND, *TRAIN], stderr=writer, check=False).returncode == 0
    done = subprocess.run([*COMMAND, "predict", "model", photos], stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, b"Error" in done.stderr) == (141, False)


def test_training_needs_no_stderr(photos):
    subprocess.run(["sh", "-c", '"$@" 2>&-', "sh", *COMMAND, *TRAIN], check=True)
    assert len(load("model").classes) == 3


@pytest.mark.parametrize("command", ["train", "index"])
def test_replacing_a_file_keeps_its_permissions_and_a_full_disk_names_it(photos, monkeypatch, command):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    arguments = command, photos, "-o", "file", "--preset", "fast", "--fresh" if command == "index" else "--no-estimate"
    rfbof(*arguments)
    Path("file").chmod(0o600)
    rfbof(*arguments)
    assert Path("file").stat().st_mode & 0o777 == 0o600
    monkeypatch.setattr(os, "fsync", full)
    assert f"{Path('file').resolve()}: No space" in refusal(*arguments)
