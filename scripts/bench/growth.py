"""How time and memory grow with the job, on Fashion-MNIST."""

import csv
import os
import tempfile
from pathlib import Path

import numpy as np
from sklearn.linear_model import RidgeClassifierCV

import rfbof
from rfbof.classifiers.linear import PENALTIES
from rfbof.core.files import cache_folder
from scripts.bench.measure import RELEASE, RFBOF, Process, process, release, row, timed
from scripts.datasets import fashion_arrays, fashion_mnist

SHAPES = (250, 100_000), (1000, 25_000), (3000, 8000), (8000, 3000), (4000, 494), (20_000, 1000), (100_000, 500)


def linear() -> None:
    """The columns are rectified random projections of the pixels, and mirrored pictures make up the rows."""
    (images, labels), (test_images, test_labels) = fashion_arrays("train"), fashion_arrays("t10k")
    images, labels = np.concatenate([images, images[:, :, ::-1]]), np.tile(labels, 2)
    rfbof.LinearClassifier(histograms=False).fit(images[:7000, 14].astype(np.float32), labels[:7000])  # Compiles.
    for n_rows, width in SHAPES:
        directions = np.random.default_rng(0).standard_normal((28 * 28, width), np.float32) / 28
        table, test = (
            np.maximum((some.reshape(len(some), -1) / np.float32(255) - 0.3) @ directions, 0)
            for some in (images[:n_rows], test_images[:2000])
        )
        peer = RidgeClassifierCV(np.multiply(PENALTIES, table.var(axis=0).sum()))
        models = rfbof.LinearClassifier(histograms=False), peer
        ours, theirs = (timed(model.fit, table, labels[:n_rows])[0] for model in models)
        accuracies = " and ".join(f"{model.score(test, test_labels[:2000]):.3f}" for model in models)
        row(f"Linear fit, {n_rows:,} × {width:,}", ours, "RidgeClassifierCV", theirs, f"accuracy {accuracies}")


def _in_both(*arguments: object, repeats: int = 1) -> list[Process]:
    """Now and in the release, each with an empty cache and with its own file for MODEL."""
    runs = []
    for name, folder in (("now", None), ("release", release())):
        own = [cache_folder() / f"{name}.rfbof" if one == "MODEL" else one for one in arguments]
        with tempfile.TemporaryDirectory() as empty:
            runs.append(process(*RFBOF, *own, repeats=repeats, cwd=folder, env=os.environ | {"RFBOF_CACHE": empty}))
    return runs


def _accuracy(predicted: Process) -> float:
    answers = csv.DictReader(predicted.output.splitlines())
    return np.mean([Path(answer["image"]).parent.name == answer["predicted"] for answer in answers])


def _compare(name: str, ours: Process, theirs: Process, notes: str = "") -> None:
    row(name, ours.seconds, RELEASE, theirs.seconds, f"{ours.gigabytes:.2f} and {theirs.gigabytes:.2f} GiB{notes}")


def fashion() -> None:
    folder = cache_folder() / "fashion"
    fashion_mnist(folder, "t10k", 10_000)
    _in_both("train", "sample", "-o", "MODEL", "--no-estimate")  # Compiles.
    for count in (6000, 60_000):
        fashion_mnist(folder, "train", count)
        trained = _in_both("train", folder / "train", "-o", "MODEL", "--no-estimate")
        _compare(f"`rfbof train --no-estimate`, {count:,} images", *trained)
    predicted = _in_both("predict", "MODEL", folder / "t10k", repeats=3)
    accuracies = " and ".join(f"{_accuracy(one):.2%}" for one in predicted)
    _compare("`rfbof predict`, 10,000 images", *predicted, f"; accuracy {accuracies}")
