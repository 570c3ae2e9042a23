"""Timing calls and whole processes, and printing the rows."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from rfbof.core.files import cache_folder
from rfbof.data.opening import open_named

# The independent VLFeat and scikit-learn stack: a folder with stack.py and workload.yaml.
PEER = Path(os.environ.get("RFBOF_PEER", "../shared/peer"))
RFBOF = (sys.executable, "-m", "rfbof")
# A child's peak memory starts at its parent's, so a small process in between does the measuring.
WATCHER = Path(__file__).with_name("watcher.py")
# Holds Numba, both BLAS libraries, OpenCV and NumPy to the instructions of a CPU with AVX2 and no VNNI.
AVX2_ONLY = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt,+f16c,+movbe",
    "OPENBLAS_CORETYPE": "Haswell",
    "OPENCV_CPU_DISABLE": "AVX512-SKX",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}
RELEASE, RELEASE_COMMIT = "rfbof 0.1.0", "446110e"


class Process(NamedTuple):
    seconds: float
    gigabytes: float
    output: str


def process(*command: object, repeats: int = 1, **options: Any) -> Process:
    """The run with the median time."""
    runs = []
    for _ in range(repeats):
        done = subprocess.run(
            [sys.executable, "-P", WATCHER, *map(str, command)], capture_output=True, text=True, **options
        )
        if done.returncode:
            sys.exit(done.stderr)
        runs.append(Process(*json.loads(done.stdout)))
    return sorted(runs)[repeats // 2]


@cache
def release() -> Path:
    """The first release, from git's history. Python that starts in this folder imports that version."""
    folder = cache_folder() / "release"
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE_COMMIT])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def timed(call: Callable[..., Any], *arguments: Any, repeats: int = 5, budget: float = 4) -> tuple[float, Any]:
    """The median seconds and the result. Calls repeat until `budget` seconds are spent, so a slow one runs once."""
    seconds: list[float] = []
    while len(seconds) < repeats and sum(seconds) < budget:
        start = time.perf_counter()
        result = call(*arguments)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def row(path: str, ours: float, peer: str = "", theirs: float = 0, notes: str = "") -> None:
    against = f"{_duration(theirs)} | {theirs / ours:.2f}×" if peer else " | "
    print(f"| {path} | {_duration(ours)} | {peer} | {against} | {notes} |", flush=True)


def caltech(first_class: int, n_classes: int, each: int, skip: int = 0) -> tuple[list[str], list[int]]:
    dataset = open_named("caltech101")
    names = dataset.classes[first_class:][:n_classes]
    chosen = [example for name in names for example in dataset.with_classes([name]).examples[skip:][:each]]
    return dataset.paths(chosen), [names.index(example.label) for example in chosen]
