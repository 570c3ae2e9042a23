"""Real Dask processes on loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from rfbof import load, load_index
from rfbof.methods import encoding
from tests.helpers import COMMAND, refusal, rfbof, write_config
from tests.test_resume import LONG, wait_until

LOCAL = (
    "--host",
    "127.0.0.1",
    "--no-dashboard",
    "--dashboard-address",
    "127.0.0.1:0",
    "--scheduler-file",
    "cluster.json",
)


class Cluster:
    def __init__(self):
        self.processes = []
        self.scheduler = self._start(sys.executable, "-m", "dask", "scheduler", *LOCAL, "--port", "0")
        wait_until(lambda: Path("cluster.json").exists() and Path("cluster.json").read_text().endswith("}"))
        self.address = json.loads(Path("cluster.json").read_text())["address"]

    def _start(self, *command, **options):
        self.processes.append(subprocess.Popen(command, **options))
        return self.processes[-1]

    def worker(self, cache):
        command = sys.executable, "-m", "dask", "worker", *LOCAL, "--nthreads", "1", "--no-nanny"
        return self._start(*command, env=os.environ | {"RFBOF_CACHE": cache})

    def run(self):
        with Path("log").open("w") as log:
            options = "--scheduler", self.address, "--out", "remote"
            return self._start(*COMMAND, "run", write_config(**LONG), *options, stderr=log)


@pytest.fixture
def cluster(photos, empty_cache):
    cluster = Cluster()
    yield cluster
    for process in cluster.processes:
        process.kill()
        process.wait()


def has_learned(cache):
    return any(Path(cache).glob("**/*.vocabulary.*"))


def test_one_worker_does_the_work_and_its_late_successor_finishes_it(cluster, empty_cache):
    first, run = cluster.worker("first"), cluster.run()
    wait_until(lambda: has_learned("first"))
    first.kill()
    wait_until(lambda: "no workers left" in Path("log").read_text())
    cluster.worker("second")
    assert run.wait(timeout=180) == 0
    assert (has_learned("second"), has_learned(empty_cache)) == (True, False)
    rfbof("run", "small.yaml", "--fresh", "--out", "local")
    assert Path("remote/predictions.csv").read_text() == Path("local/predictions.csv").read_text()


def test_a_lost_scheduler_ends_the_run_in_one_line(cluster):
    run = cluster.run()
    wait_until(lambda: "no workers yet" in Path("log").read_text())
    cluster.scheduler.kill()
    assert run.wait(timeout=60) == 2
    log = Path("log").read_text()
    assert (log.count("Error"), "Traceback" in log, "has gone" in log.splitlines()[-1]) == (1, False, True)


def test_an_address_that_is_no_scheduler_is_named(photos):
    assert "No Dask scheduler" in refusal("run", write_config(), "--scheduler", "nonsense://127.0.0.1")


def test_train_and_index_describe_on_workers_with_the_same_answers(cluster, photos, sample, monkeypatch):
    cluster.worker("worker")
    (photos / "star/cut.png").write_bytes(b"\x89PNG")
    queries = [sample / "star/30.png", sample / "grid/30.png"]

    def answers(name, *options):
        rfbof("train", photos, "-o", f"{name}.rfbof", "--preset", "fast", "--skip-unreadable", *options)
        assert "cut.png" in rfbof("index", photos, "-o", f"{name}.index", *options, code=1).stderr
        return load(f"{name}.rfbof"), load_index(f"{name}.index")

    with monkeypatch.context() as patch:
        patch.setattr(encoding, "_describe", lambda *_: pytest.fail("A picture was described here."))
        remote_model, remote_index = answers("remote", "--scheduler", cluster.address)
    model, index = answers("local")
    assert remote_model.estimate == model.estimate
    assert remote_model.predict_proba(queries).tolist() == model.predict_proba(queries).tolist()
    assert remote_index.search(queries) == index.search(queries)
