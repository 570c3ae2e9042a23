"""Whole processes, as a user starts them."""

import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from rfbof.core.files import cache_folder
from rfbof.core.threads import job_count, serial_libraries
from rfbof.data.opening import open_named
from scripts.bench import glued
from scripts.bench.measure import PEER, RFBOF, Process, caltech, process, row, timed
from scripts.datasets import Pictures, draw, fashion_mnist

WORKLOAD = ("caltech10", "--set", "descriptors.sample=1000")


def _csv(name: str, paths: list[str], labels: list[object]) -> Path:
    pd.DataFrame({"image": [Path(path).resolve() for path in paths], "label": labels}).to_csv(
        cache_folder() / name, index=False
    )
    return cache_folder() / name


def startup() -> None:
    index, python = cache_folder() / "corel.index", (sys.executable, "-c")
    row(
        "`rfbof --help`",
        process(*RFBOF, "--help", repeats=9).seconds,
        "`import click`",
        process(*python, "import click", repeats=9).seconds,
    )
    for name in ("`rfbof index corel1k`", "The same again, nothing changed"):
        built = process(*RFBOF, "index", "corel1k", "-o", index)
        row(name, built.seconds, notes=f"{built.gigabytes:.2f} GiB")
    ours = process(*RFBOF, "search", index, open_named("corel1k").paths()[0], repeats=7)
    imports = "import sklearn.ensemble, pandas"
    row("`rfbof search` on Corel-1k", ours.seconds, f"`{imports}`", process(*python, imports, repeats=7).seconds)
    demo, cold = (
        (*RFBOF, "run", "demo", "--fresh", "--out", cache_folder() / "demo"),
        {"NUMBA_CACHE_DIR": str(cache_folder() / "numba")},
    )
    first, later = (process(*demo, env=os.environ | cold).seconds for _ in range(2))
    row("`rfbof run demo`", later, "its first run, which compiles", first)


def train_and_predict() -> None:
    """One fit each, since the estimate takes five more fits of 500 images and one more of 5,000."""
    dataset, model = open_named("caltech101"), cache_folder() / "model.rfbof"
    shuffled = [dataset.examples[i] for i in np.random.default_rng(0).permutation(len(dataset.examples))]
    process(*RFBOF, "train", "sample", "-o", model, "--no-estimate")
    for count in (500, 5000):
        paths, labels = dataset.paths(shuffled[:count]), [example.label for example in shuffled[:count]]
        trained = process(*RFBOF, "train", _csv("train.csv", paths, labels), "-o", model, "--no-estimate")
        row(f"`rfbof train`, {count:,} images", trained.seconds, notes=f"{trained.gigabytes:.2f} GiB")
    for count in (500, 5000):
        predicted = process(*RFBOF, "predict", model, *dataset.paths(shuffled[-count:]))
        row(f"`rfbof predict`, {count:,} images", predicted.seconds, notes=f"{predicted.gigabytes:.2f} GiB")

    (paths, labels), folder = caltech(60, 10, 10), dataset.root / "watch"
    process(*RFBOF, "train", _csv("small.csv", paths, labels), "-o", model, "--method", "kmeans", "--no-estimate")
    (cache_folder() / "glued").write_bytes(pickle.dumps(glued.fit(paths, labels)))
    ours = process(*RFBOF, "predict", model, folder, dataset.root / "Faces_easy")
    theirs = process(
        sys.executable, "-m", "scripts.bench.glued", cache_folder() / "glued", folder, dataset.root / "Faces_easy"
    )
    row(
        f"`rfbof predict`, KMeans, {len(theirs.output.split())} images",
        ours.seconds,
        "VLFeat and scikit-learn",
        theirs.seconds,
    )


def look_alikes() -> None:
    """What grouping adds to `train`, where the pictures are photos and where they are many."""

    def compare(name: str, pictures: Pictures, *options: str) -> None:
        paths, labels = zip(*pictures, strict=True)
        command = *RFBOF, "train", _csv("alike.csv", paths, labels), "-o", cache_folder() / "model.rfbof", *options
        ungrouped = process(*command, "--set", "dataset.look_alikes=false")
        grouped = process(*command)
        row(
            f"`rfbof train`, {name}",
            grouped.seconds,
            notes=f"{grouped.seconds / ungrouped.seconds - 1:+.0%} on {ungrouped.seconds:.1f} s ungrouped",
        )

    process(*RFBOF, "train", "sample", "-o", cache_folder() / "model.rfbof")
    compare("500 Corel images", draw("corel", 50, 0, seed=0)[0])
    compare("30,000 Fashion-MNIST images, one fit", fashion_mnist(cache_folder(), "train", 30_000), "--no-estimate")


def runner() -> None:
    def run(*options: str) -> float:
        return process(
            *RFBOF, "run", *WORKLOAD, "--set", "splits.repeats=2", "--out", cache_folder() / "out", *options
        ).seconds

    process(*RFBOF, "run", "demo", "--out", cache_folder() / "out")
    row("Two splits of the workload, two threads", run("--fresh", "--jobs=2"), "one thread", run("--fresh", "--jobs=1"))
    oob = ("--fresh", "--set", "methods={oob: {type: oob, bootstrap: descriptor}}")
    row(
        "OOB with one value of `bins`",
        run(*oob),
        "a sweep of five",
        run(*oob, "--set", "sweep.methods.oob.bins=[2, 4, 8, 16, 32]"),
    )


def best() -> None:
    out = cache_folder() / "best"
    ours = process(
        *RFBOF,
        "run",
        "caltech101",
        "--set",
        "methods.forest=null",
        "--set",
        "splits.repeats=1",
        "--out",
        out,
        "--fresh",
    )
    root = open_named("caltech101").root
    paths = [str(root / image) for image in pd.read_csv(out / "splits.csv")["image"]]
    with serial_libraries(), ThreadPoolExecutor(job_count()) as pool:
        theirs = timed(lambda: list(pool.map(lambda path: len(glued.describe(path)), paths)))[0]
    row(
        "One split of `caltech101`, `best`",
        ours.seconds,
        f"VLFeat, only extracting {len(paths):,} images",
        theirs,
        f"{ours.gigabytes:.2f} GiB",
    )


def network() -> None:
    """Each `predict` starts with a cache that holds the network's graph and none of its answers."""
    peer_python, model = os.environ["RFBOF_PEER_PYTHON"], cache_folder() / "pretrained.rfbof"
    corel = open_named("corel1k")
    paths, taught = corel.paths()[::2], corel.examples[1::20]
    table = _csv("taught.csv", corel.paths(taught), [example.label for example in taught])
    process(*RFBOF, "train", table, "-o", model, "--preset", "pretrained", "--no-estimate")

    def predict(some: list[str]) -> Process:
        for answer in cache_folder().glob("units/*.summaries.*"):
            answer.unlink()
        return process(*RFBOF, "predict", model, *some)

    ours = predict(paths)
    embed = (
        "import probe, sys, time; t = time.perf_counter(); probe.embed(sys.argv[1:]); print(time.perf_counter() - t)"
    )
    theirs = float(process(peer_python, "-B", "-c", embed, *(Path(path).resolve() for path in paths), cwd=PEER).output)
    row(
        "`rfbof predict`, pretrained: 500 images",
        ours.seconds,
        "The probe's embedding",
        theirs,
        f"{ours.gigabytes:.2f} GiB",
    )
    row("The same again, cached", process(*RFBOF, "predict", model, *paths).seconds)
    imports = "import torch, transformers"
    one = sorted(predict(paths[:1]).seconds for _ in range(5))[2]
    row("One image", one, f"`{imports}`", process(peer_python, "-c", imports, repeats=5).seconds)
