"""What each part of the best recipe adds and costs, and `index`'s presets, on the development classes alone."""

import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

import rfbof
from rfbof.data.opening import open_named
from rfbof.experiment.plan import load_plan
from rfbof.methods.config_file import ConfigSource
from rfbof.methods.presets import preset_path

LINEAR = {"classifier": {"type": "linear"}}
SAMPLE = {"sample": 5000, "max_sample": 300_000}


def methods_of(config: ConfigSource) -> list[dict[str, Any]]:
    return list(load_plan(config).base.as_written()["methods"].values())


def steps() -> dict[str, dict[str, Any]]:
    best, forest = methods_of("caltech101")
    words, reduced = {"type": "kmeans", "descriptors": SAMPLE}, SAMPLE | {"root": True, "pca": 40}
    vlad, placed = {"type": "vlad", "words": 512, **LINEAR}, reduced | {"position": 3.5}
    return {
        "KMeans with RF_img": words,
        "+ linear classifier": words | LINEAR,
        "+ pyramid of 1, 2 and 4": words | LINEAR | {"pyramid": [1, 2, 4]},
        "VLAD on PCA of RootSIFT, no pyramid": vlad | {"descriptors": reduced},
        "+ position": vlad | {"descriptors": placed},
        "+ second order": vlad | {"descriptors": placed, "order": 2},
        "+ two bands of scales, one picture size": best | {"parts": {k: best["parts"][k] for k in ("fine", "coarse")}},
        "+ colour: `best`": best,
        "`best` + mirroring": best | {"mirror": True},
        "`forest`": forest,
        **{f"`index --preset {name}`": methods_of(preset_path("index", name))[0] for name in ("fast", "default")},
    }


def main() -> None:
    experiments = {
        "caltech": {
            "dataset": {"name": "caltech101", "classes": open_named("caltech101").classes[10:40]},
            "splits": {"repeats": 2, "train": 25, "test": 40},
        },
        "corel": {
            "dataset": {"name": "corel1k", "classes": open_named("corel1k").classes[5:]},
            "splits": {"repeats": 3, "train": 8, "test": 50},
        },
    }
    rows = []
    with tempfile.TemporaryDirectory() as out:
        for name, method in steps().items():
            row: dict[str, Any] = {"step": name}
            for data, experiment in experiments.items():
                report = rfbof.run(experiment | {"methods": {"step": method}}, out=out, fresh=True)
                row[f"{data}_accuracy"] = round(100 * report.summary["balanced_accuracy"][0], 1)
                if data == "caltech":
                    row["seconds_a_split"] = round(report.results.run["seconds"]["total"] / 2, 1)
                    row["values"] = int(report.results.tables["diagnostics"]["value"][0])
            print(row, flush=True)
            rows.append(row)
    pd.DataFrame(rows).to_csv(Path("results/ablation.csv"), index=False)


if __name__ == "__main__":
    main()
