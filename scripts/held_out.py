"""Figures on data that the recipes were not chosen on: the other 72 Caltech folders, and a Corel half-split."""

import tempfile
from dataclasses import replace
from pathlib import Path

import rfbof
from rfbof.data.opening import open_named
from rfbof.experiment.results import read_results
from rfbof.experiment.scores import all_series
from rfbof.methods.presets import PRESETS


def other_folders() -> None:
    development = open_named("caltech101").classes[10:40]
    for series in all_series(read_results(Path("results/caltech101"))):
        others = replace(series, predictions=series.predictions[~series.predictions["label"].isin(development)])
        print(f"{series.method}: {series.balanced_accuracy:.1%}, and {others.balanced_accuracy:.1%} on the other 72")


def corel_halves() -> None:
    corel = open_named("corel1k")
    with tempfile.TemporaryDirectory() as folder:
        for number, (example, path) in enumerate(zip(corel.examples, corel.paths(), strict=True)):
            link = Path(folder, "test" if number % 2 else "train", example.label, example.image)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(Path(path).resolve())
        for preset in PRESETS:
            model = rfbof.train(folder, preset=preset)
            accuracy = 1 - rfbof.evaluate(model, folder).error
            print(f"{preset}: {accuracy:.1%} on the other half, estimated {1 - model.estimate.error:.1%}")


if __name__ == "__main__":
    corel_halves()
    other_folders()
