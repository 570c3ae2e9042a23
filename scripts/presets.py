"""Every preset of `rfbof train` beside a linear probe of DINOv2, on the same splits. Arguments choose among the sets.

The probe is not part of this repository. RFBOF_PEER names its folder, and RFBOF_PEER_PYTHON a Python that has
PyTorch and transformers. Without those its column is empty.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import rfbof
from rfbof.core.files import data_folder
from rfbof.data.opening import DatasetSettings, open_dataset, open_named
from rfbof.methods.presets import PRESETS, choose
from scripts.bench.commands import PEER

FEW_PICTURES = {"repeats": 5, "train": 5, "test": 20}
SETS = ("kth-tips", "neu", "flowers17", "corel", "caltech-11-60", "caltech-102")


def protocol(name: str) -> dict:
    if name == "caltech-102":
        return {
            "dataset": {"name": "caltech101", "background": True},
            "splits": {"repeats": 1, "train": 30, "test": 25},
        }
    if name == "caltech-11-60":
        dataset = {"name": "caltech101", "classes": list(open_named("caltech101").classes[10:60])}
    elif name == "corel":
        dataset = {"name": "corel1k"}
    else:
        dataset = {"path": str(data_folder().resolve() / name), "look_alikes": False}
    return {"dataset": dataset, "splits": FEW_PICTURES}


def probe_error(config: dict, splits: Path) -> float:
    if not (python := os.environ.get("RFBOF_PEER_PYTHON")):
        return np.nan
    root = open_dataset(DatasetSettings.of(**config["dataset"]), Path()).root
    done = subprocess.run([python, PEER / "probe.py", root, splits], capture_output=True, text=True, check=True)
    return 1 - np.mean(json.loads(done.stdout)["balanced_accuracy"])


def errors(name: str, methods: dict[str, dict]) -> dict[str, float]:
    """The mean error by class, averaged over the splits."""
    config = protocol(name) | {"methods": methods}
    with tempfile.TemporaryDirectory() as out:
        rfbof.run(config, out=out)
        answers = pd.read_csv(Path(out, "predictions.csv"), dtype=str)
        is_wrong = answers.label != answers.predicted
        found = is_wrong.groupby([answers.method, answers.split, answers.label]).mean().groupby(level=0).mean()
        return {method: found[method] for method in methods} | {"probe": probe_error(config, Path(out, "splits.csv"))}


def main() -> None:
    methods = {preset: choose("train", preset).method.as_written() for preset in PRESETS}
    print(f"| Set | {' | '.join(methods)} | Probe | pretrained ÷ probe |")
    for name in sys.argv[1:] or SETS:
        found = errors(name, methods)
        cells = " | ".join(f"{error:.2%}" for error in found.values())
        print(f"| {name} | {cells} | {found['pretrained'] / found['probe']:.2f} |", flush=True)


if __name__ == "__main__":
    main()
