"""The paper's experiment beside the peer stack, and its slowest step, on both kinds of CPU."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from rfbof.core.files import cache_folder, data_folder
from rfbof.core.simd import CPU_FEATURES
from rfbof.core.simd_integers import HAS_BYTE_DOTS
from scripts.bench.measure import AVX2_ONLY, PEER, RELEASE, RFBOF, caltech, process, release, row

# Each kind of CPU that this one can stand for, with the variables that make it do so.
KINDS = {"VNNI": {}} if HAS_BYTE_DOTS else {}
KINDS |= {"AVX2 only": AVX2_ONLY} if "avx2" in CPU_FEATURES else {"no AVX2": {}}

ENCODE = """
import sys, timeit, rfbof
bags = list(rfbof.DenseSIFT().transform(sys.argv[1:]))
codebook = rfbof.KMeansCodebook().fit(bags[::2])
print(sorted(timeit.repeat(lambda: codebook.transform(bags[1::2]), number=1, repeat=5))[2])
"""


def _beside_the_stack(kind: str) -> None:
    out, environment = cache_folder() / "workload", os.environ | KINDS[kind]
    command = (*RFBOF, "run", PEER / "workload.yaml", "--out", out)
    process(*command, "--set", "splits.repeats=1", "--fresh", env=environment)  # Compiles.
    before, again = process(*command, "--fresh", env=environment), process(*command, env=environment)
    theirs = process(sys.executable, PEER / "stack.py", data_folder(), "--splits", out / "splits.csv", env=environment)
    # The peer takes so long that a shared machine's speed may drift meanwhile.
    after = process(*command, "--fresh", env=environment)
    ours = before._replace(
        seconds=(before.seconds + after.seconds) / 2, gigabytes=max(before.gigabytes, after.gigabytes)
    )
    their_errors = json.loads(theirs.output.splitlines()[-1])["errors"]
    pairs = (
        f"{own.method} {own.error_mean:.3f} and {np.mean(their_errors[own.method]):.3f}"
        for own in pd.read_csv(out / "summary.csv").itertuples()
    )
    notes = f"{before.seconds:.1f} s before it and {after.seconds:.1f} s after; "
    notes += f"{ours.gigabytes:.2f} GiB and {theirs.gigabytes:.2f} GiB; errors: {', '.join(pairs)}"
    row(f"The paper's workload, {kind}", ours.seconds, "VLFeat and scikit-learn", theirs.seconds, notes)
    row("The same again, from the cache", again.seconds, "the first run", ours.seconds)


def workload() -> None:
    if not (PEER / "stack.py").exists():
        print(f"| The paper's workload | | | | | skipped: there is no stack.py in RFBOF_PEER ({PEER}) |")
        return
    for kind in KINDS:
        _beside_the_stack(kind)


def nearest() -> None:
    """The release measures every word."""
    paths = [Path(path).resolve() for path in caltech(60, 10, 20)[0]]
    for kind, variables in KINDS.items():
        ours, theirs = (
            float(process(sys.executable, "-c", ENCODE, *paths, env=os.environ | variables, cwd=folder).output)
            for folder in (None, release())
        )
        row(f"Nearest of 600 words, {len(paths) // 2} images, {kind}", ours, RELEASE, theirs)
