import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import Image

from rfbof.codebooks import vocabulary
from rfbof.core import cache
from tests.helpers import COMMAND, REPOSITORY, rfbof, rows, write_config

pytestmark = pytest.mark.usefixtures("photos", "empty_cache")
LONG = {"splits": {"repeats": 24, "train": 5, "test": 3}}


def computed(*arguments):
    rfbof("run", "small.yaml", "--out", "out", *arguments)
    return json.loads(Path("out/run.json").read_text())["fits"]["computed"]


def predictions(folder="out"):
    return Path(folder, "predictions.csv").read_bytes()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture
def forests_grown(monkeypatch):
    calls, grow = [], vocabulary.grow_forest
    monkeypatch.setattr(vocabulary, "grow_forest", lambda *a, **k: calls.append(1) or grow(*a, **k))
    return calls


def test_only_what_changed_is_computed_again(photos):
    write_config()
    assert [computed(), computed(), computed("--fresh"), computed("--set", "methods.oob.bins=4")] == [6, 0, 6, 2]
    image = photos / "star/00.png"
    stamp = image.stat()
    Image.open(image).rotate(180).save(image)
    os.utime(image, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert computed() == 6
    from_cache = predictions()
    computed("--fresh")
    assert predictions() == from_cache


def test_bins_and_classifiers_share_one_forest_within_a_run_and_across_runs(forests_grown):
    write_config(sweep={"methods.oob.bins": [2, 4, 8], "classifier.type": ["forest", "linear"]})
    assert computed() == 2 * 2 * (1 + 3 + 1)
    assert list(rows(Path("out/summary.csv"))[-1].values())[-2:] == ["8", "linear"]
    write_config()
    assert computed() == 2
    assert len(forests_grown) == 2
    from_cached_forest = predictions()
    computed("--fresh")
    assert predictions() == from_cached_forest


def test_work_is_done_again_after_the_code_changes(monkeypatch):
    write_config()
    assert [computed(), computed()] == [6, 0]
    monkeypatch.setattr(cache, "CODE_DIGEST", "edited")
    assert computed() == 6


def test_an_edited_kernel_changes_the_codes_digest():
    shutil.copytree(REPOSITORY / "rfbof", "copy/rfbof", ignore=shutil.ignore_patterns("__pycache__"))

    def key():
        code = "from rfbof.core.cache import CODE_DIGEST; print(CODE_DIGEST)"
        return subprocess.check_output([sys.executable, "-c", code], cwd="copy")

    before = key()
    assert key() == before
    with Path("copy/rfbof/forest/grow_kernel.py").open("a") as kernel:
        kernel.write("LANES = 8\n")
    assert key() != before


def test_an_install_that_cannot_be_written_compiles_elsewhere():
    shutil.copytree(REPOSITORY / "rfbof", "copy/rfbof", ignore=shutil.ignore_patterns("__pycache__"))
    for package in list(Path("copy/rfbof").glob("*/")):
        (package / "__pycache__").touch()  # A file in its place stops even root, whom permissions do not.
    code = "import numpy, rfbof; print(len(rfbof.dense_sift(255 * numpy.eye(40, dtype='uint8'))[0]))"
    home = {"HOME": str(Path("home").resolve()), "XDG_CACHE_HOME": "", "NUMBA_CACHE_DIR": ""}
    environment = {name: value for name, value in (os.environ | home).items() if value}
    assert int(subprocess.check_output([sys.executable, "-c", code], cwd="copy", env=environment))
    assert list(Path("home").rglob("*.nbi"))


def test_damaged_entries_are_computed_again(empty_cache):
    write_config()
    computed()
    expected = predictions()
    for number, entry in enumerate(empty_cache.iterdir()):
        data = entry.read_bytes()
        entry.write_bytes(data[:-30] if number % 2 else data[:70] + b"\xff" + data[71:])
    assert computed() == 6
    assert predictions() == expected


def test_the_cache_keeps_to_its_limit_and_can_be_cleared(empty_cache, monkeypatch):
    write_config()
    monkeypatch.setenv("RFBOF_CACHE_GB", "0.00002")
    computed()
    assert 0 < sum(entry.stat().st_size for entry in empty_cache.iterdir()) <= 20_000
    assert " 0 entries" not in rfbof("cache").stdout
    assert " 0 entries" in rfbof("cache", "--clear").stdout
    assert computed() == 6


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_a_stopped_run_resumes_where_it_stopped(empty_cache, stop):
    process = subprocess.Popen(
        [*COMMAND, "run", write_config(**LONG), "--out", "out"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job starts with it ignored.
    )
    wait_until(lambda: len(list(empty_cache.glob("*.outcome.*"))) >= 9)
    process.send_signal(stop)
    assert b"Traceback" not in process.communicate()[1]
    assert process.returncode
    finished = len(list(empty_cache.glob("*.outcome.*")))
    assert 0 < computed() == 72 - finished
    resumed = predictions()
    computed("--fresh")
    assert predictions() == resumed


def test_two_runs_at_once():
    processes = [subprocess.Popen([*COMMAND, "run", write_config(), "--out", "both"]) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    computed("--fresh")
    assert predictions("both") == predictions()
