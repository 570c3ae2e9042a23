import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline

import rfbof as package
from rfbof.core.seeds import derive_seed
from rfbof.methods import tables
from tests.helpers import SMALL, contents, copy_sample, refusal, rfbof, rows, write_config

RESULTS = Path("results/small")


def test_a_run_writes_the_contracted_files(photos):
    printed = rfbof("run", write_config(reference={"oob": 0.9876})).stdout
    splits, predictions, summary = (rows(RESULTS / f"{name}.csv") for name in ("splits", "predictions", "summary"))
    assert list(splits[0]) == ["split", "role", "image", "label", "group"]
    assert list(predictions[0]) == ["method", "split", "image", "label", "predicted"]
    assert list(summary[0])[:4] == ["method", "error_mean", "error_std", "balanced_accuracy"]
    for line in summary:
        own = [row for row in predictions if row["method"] == line["method"]]
        assert [(r["split"], r["image"]) for r in own] == [
            (r["split"], r["image"]) for r in splits if r["role"] == "test"
        ]
        pairs = [np.array([(r["label"], r["predicted"]) for r in own if r["split"] == split]).T for split in "01"]
        errors = [np.mean(truth != guess) for truth, guess in pairs]
        expected = np.mean(errors), np.std(errors, ddof=1), np.mean([balanced_accuracy_score(*pair) for pair in pairs])
        assert [float(value) for value in list(line.values())[1:4]] == pytest.approx(expected, abs=1e-6)
        assert f"{expected[0]:.3f} ± {expected[1]:.3f}" in printed
    assert {"config", "data_digest", "versions", "cpu", "seconds"} <= set(
        json.loads((RESULTS / "run.json").read_text())
    )
    by_method = {line.split()[0]: line for line in printed.splitlines()[4:]}
    assert ["0.9876" in by_method[name] for name in ("kmeans", "oob", "tn")] == [False, True, False]
    assert f"{float(summary[1]['error_mean']) - 0.9876:+.3f}" in by_method["oob"]


def test_the_demo_is_neither_perfect_nor_chance_and_says_that_it_is_not_real():
    assert "not real data" in rfbof("run", "demo").stdout
    assert all(0 < float(row["error_mean"]) < 0.5 for row in rows(Path("results/demo/summary.csv")))


EVERYTHING = SMALL["methods"] | {
    "svm": {"type": "kmeans", "words": 20, "classifier": {"type": "svm"}},
    "fused": {
        "type": "fusion",
        "mirror": True,
        "classifier": {"type": "linear"},
        "parts": {
            "shape": {"type": "vlad", "words": 4, "descriptors": {"pca": 8}},
            "whole": {"type": "global", "size": 32},
        },
    },
}


def test_predictions_do_not_depend_on_jobs_or_on_a_methods_name_or_company(photos):
    for jobs in (1, 2, 5):
        rfbof("run", write_config(methods=EVERYTHING), "--jobs", jobs, "--out", jobs, "--fresh")
    assert len({Path(jobs, "predictions.csv").read_bytes() for jobs in "125"}) == 1
    rfbof("run", write_config(methods={"renamed": EVERYTHING["tn"]}), "--fresh")
    expected = [row | {"method": "renamed"} for row in rows(Path("1/predictions.csv")) if row["method"] == "tn"]
    assert rows(RESULTS / "predictions.csv") == expected


def test_the_estimators_give_the_runners_predictions(sample):
    methods = SMALL["methods"] | {
        "vlad": {"type": "vlad", "words": 4, "classifier": {"type": "linear"}},
        "fused": EVERYTHING["fused"],
    }
    rfbof(
        "run", write_config(dataset={"name": "sample"}, methods=methods, splits={"repeats": 1, "train": 4, "test": 12})
    )
    train, test = ([row for row in rows(RESULTS / "splits.csv") if row["role"] == role] for role in ("train", "test"))
    seeded = {"random_state": derive_seed(0, "fit", 0)}
    sift, forest = package.DenseSIFT(6, (4, 6)), package.ForestClassifier(30, **seeded)
    estimators = {
        "kmeans": make_pipeline(sift, package.KMeansCodebook(20, sample=100, **seeded), forest),
        "oob": make_pipeline(sift, package.OOBCodebook(8, depth=6, sample=100, **seeded), forest),
        "tn": make_pipeline(sift, package.TerminalNodeCodebook(8, depth=6, sample=100, **seeded), forest),
        "vlad": make_pipeline(sift, package.VLADCodebook(4, sample=100, **seeded), package.LinearClassifier()),
        "fused": package.ImageClassifier(EVERYTHING["fused"] | {"descriptors": SMALL["descriptors"]}, **seeded),
    }
    for name, estimator in estimators.items():
        estimator.fit([sample / row["image"] for row in train], [row["label"] for row in train])
        expected = [row["predicted"] for row in rows(RESULTS / "predictions.csv") if row["method"] == name]
        assert estimator.predict([sample / row["image"] for row in test]).tolist() == expected


def test_shuffled_labels_give_chance_error(sample):
    paths = np.random.default_rng(0).permutation(sorted(sample.glob("*/*.png")))
    Path("labels.csv").write_text("".join(f"{path},{number % 2}\n" for number, path in enumerate(paths)))
    rfbof("run", write_config(dataset={"path": "labels.csv"}, methods=EVERYTHING, splits={"folds": 2}))
    assert [float(row["error_mean"]) for row in rows(RESULTS / "summary.csv")] == pytest.approx([0.5] * 5, abs=0.1)


def test_changing_a_test_image_changes_nothing_that_was_fitted(photos, empty_cache, monkeypatch):
    from rfbof.experiment import units

    def fitted_models():
        files, answer = [], units._answer

        def save_then_answer(task, batch, memo):
            for model in (model for fitted in batch for model in fitted.models.values()):
                model.save("fitted")
                files.append(Path("fitted").read_bytes())
            return answer(task, batch, memo)

        with monkeypatch.context() as patch:
            patch.setattr(units, "_answer", save_then_answer)
            # Look-alikes are found in the whole dataset, before it is split, so any picture can change the split.
            settings = "--set", "splits.repeats=1", "--set", "dataset.look_alikes=false"
            rfbof("run", write_config(methods=EVERYTHING), *settings, "--fresh", "--out", "out")
        return files

    before = fitted_models()
    for role, is_same in (("test", True), ("train", False)):
        image = photos / next(row["image"] for row in rows(Path("out/splits.csv")) if row["role"] == role)
        Image.open(image).rotate(40).save(image)
        assert [a == b for a, b in zip(fitted_models(), before, strict=True)] == [is_same] * 5


def test_set_gets_its_own_folder_and_a_dataset_path_is_relative_to_the_config(photos, monkeypatch):
    config = Path(write_config()).resolve()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    rfbof("run", config)
    plain = contents(RESULTS)
    rfbof("run", config, "--set", "seed=1")
    assert contents(RESULTS) == plain
    assert len(list(Path("results").iterdir())) == 2


def test_a_dataset_that_is_already_split_keeps_its_split(sample):
    copy_sample(sample, Path("d/train"), count=4), copy_sample(sample, Path("d/test"), count=2, first=4)
    rfbof("run", write_config(dataset={"path": "d"}, splits=None))
    assert all(row["image"].startswith(row["role"]) for row in rows(RESULTS / "splits.csv"))
    assert len(rows(RESULTS / "predictions.csv")) == 3 * 6


def test_random_classes_are_drawn_anew_for_each_split():
    rfbof(
        "run",
        write_config(
            dataset={"name": "sample", "classes": {"random": 2}}, splits={"repeats": 4, "train": 3, "test": 2}
        ),
    )
    drawn = [
        frozenset(row["label"] for row in rows(RESULTS / "splits.csv") if row["split"] == split) for split in "0123"
    ]
    assert set(map(len, drawn)) == {2}
    assert len(set(drawn)) > 1


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("dataset.path=nowhere", "no folder or CSV file at nowhere"),
        ("dataset.classes=[star]", "There is 1 class, 'star', and at least 2"),
        ("dataset.classes=[star, rigs]", "Did you mean 'rings'"),
        ("dataset.classes=4", "asks for 4 classes, and the dataset has 3"),
        ("splits.train=8", "'grid' has 8 images and needs 9: 8 to train on and 1 to test. Lower splits.train"),
        ("splits.folds=9", "'grid' has 8 images and needs 9"),
        ("methods.kmeans.words=1501", "1500 descriptors, fewer than the 1501 words"),
        ("descriptors.sizes=[60]", "0 descriptors"),
        ("seed", "KEY=VALUE"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_earlier_results_whole(photos, override, message):
    rfbof("run", write_config())
    before = contents(RESULTS)
    assert message in refusal("run", "small.yaml", "--set", override, "--out", RESULTS)
    assert contents(RESULTS) == before


def test_an_empty_class_is_named(photos):
    (photos / "empty").mkdir()
    assert "'empty' has 0 usable training images" in refusal("run", write_config())


def test_unreadable_images_are_all_listed_unless_skipped(photos):
    (photos / "grid/empty.png").touch()
    (photos / "star/cut.png").write_bytes((photos / "star/00.png").read_bytes()[:900])
    for _ in range(2):
        message = refusal("run", write_config())
        assert all(text in message for text in ("empty.png", "cut.png", "--skip-unreadable"))
        assert "cut.png" in rfbof("run", "small.yaml", "--skip-unreadable").stderr
    assert "cut.png" not in (RESULTS / "splits.csv").read_text()


def test_a_repeated_file_is_never_on_both_sides(photos):
    for number in range(4):
        shutil.copy(photos / "star/00.png", photos / f"star/copy{number}.png")
    assert "identical" in rfbof("run", write_config(splits={"folds": 2})).stderr
    assert "copy" not in (RESULTS / "splits.csv").read_text()


def test_a_full_disk_leaves_earlier_results_whole(photos, monkeypatch):
    rfbof("run", write_config())
    before = contents(RESULTS)

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    assert "Free some space" in refusal("run", write_config(seed=5))
    assert contents(RESULTS) == before


def test_a_new_run_removes_its_own_outdated_files_and_no_others(photos):
    rfbof("run", write_config(retrieval={"top": 3}))
    (RESULTS / "notes.txt").touch()
    rfbof("run", write_config())
    assert not (RESULTS / "retrieval.csv").exists()
    assert (RESULTS / "notes.txt").exists()


def test_the_dataset_is_only_read_and_an_unusable_cache_is_only_a_warning(photos, monkeypatch):
    before = {path: path.stat().st_mtime_ns for path in (photos, *photos.rglob("*"))}
    Path("file").touch()
    monkeypatch.setenv("RFBOF_CACHE", "file/cache")
    assert "RFBOF_CACHE" in rfbof("run", write_config()).stderr
    assert {path: path.stat().st_mtime_ns for path in (photos, *photos.rglob("*"))} == before


def test_results_never_replace_someone_elses_files(photos):
    Path("summary.csv").write_text("mine")
    assert "summary.csv" in refusal("run", write_config(), "--out", ".")
    assert Path("summary.csv").read_text() == "mine"


def test_sweeps_over_splits_and_datasets(photos, sample):
    copy_sample(sample, Path("other"), first=10)
    rfbof("run", write_config(sweep={"splits": [{"folds": 2}, {"folds": 3}], "dataset.path": ["photos", "other"]}))
    assert [row["n_splits"] for row in rows(RESULTS / "summary.csv") if row["method"] == "tn"] == list("2233")
    assert "image/jpeg" not in (RESULTS / "report.html").read_text()


def test_methods_fitted_in_several_batches_give_the_same_answers(photos, monkeypatch):
    passes, encode = [], tables.training_tables
    monkeypatch.setattr(tables, "training_tables", lambda *a, **k: passes.append(len(a[0])) or encode(*a, **k))
    config = write_config(methods=EVERYTHING, splits={"repeats": 1, "train": 5, "test": 3}, retrieval={})
    rfbof("run", config, "--out", "together", "--fresh")
    assert passes == [3, 1]  # Two of the methods have equal features, and one mirrors.
    passes.clear()
    monkeypatch.setattr(tables, "float_bytes", lambda *_: tables.TABLE_BYTES)
    rfbof("run", config, "--out", "apart", "--fresh")
    assert passes == [1, 1, 1, 1]
    for name in ("predictions.csv", "diagnostics.csv", "retrieval.csv"):
        assert Path("apart", name).read_bytes() == Path("together", name).read_bytes()
