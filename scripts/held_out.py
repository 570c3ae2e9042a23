"""The accuracy on the 72 Caltech folders that the best recipe was not chosen on."""

from dataclasses import replace
from pathlib import Path

from rfbof.data.opening import open_named
from rfbof.experiment.results import read_results
from rfbof.experiment.scores import all_series


def other_folders() -> None:
    development = open_named("caltech101").classes[10:40]
    for series in all_series(read_results(Path("results/caltech101"))):
        others = replace(series, predictions=series.predictions[~series.predictions["label"].isin(development)])
        print(f"{series.method}: {series.balanced_accuracy:.1%}, and {others.balanced_accuracy:.1%} on the other 72")


if __name__ == "__main__":
    other_folders()
