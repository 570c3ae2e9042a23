"""Copies and repeat shots are found, kept together, and reported."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

import rfbof as package
from rfbof.data.groups import join_linked
from rfbof.data.images import Reader, Reading
from rfbof.descriptors.keypoints import sparse_sift
from rfbof.methods import likeness
from rfbof.methods.fingerprints import learn_fingerprinter, sketch
from rfbof.methods.inverted_file import invert, shortlist
from tests.helpers import refusal, rfbof, rows, scenery, write_config

EDITS = {
    "crop": lambda picture: picture.crop((30, 10, 190, 130)),
    "turn": lambda picture: picture.rotate(25, Image.Resampling.BILINEAR),
    "quarter": lambda picture: picture.transpose(Image.Transpose.ROTATE_90),
    "mirror": ImageOps.mirror,
    "dark": lambda picture: ImageEnhance.Brightness(picture).enhance(0.4),
    "half": lambda picture: picture.reduce(2),
}


def groups_of(pictures, labels):
    sketches = [sketch(Reader(picture), Reading(side=160)) for picture in pictures]
    fingerprinter = learn_fingerprinter(sketches[:: 1 + len(sketches) // 80])
    _, pairs = likeness.link_pictures(fingerprinter, list(map(fingerprinter.take, sketches)), np.array(labels))
    return join_linked(np.arange(len(pictures)), pairs).tolist()


@pytest.mark.kernels
@pytest.mark.parametrize("edit", EDITS)
def test_each_edit_joins_its_original_and_nothing_else(edit):
    originals = [scenery(seed) for seed in range(12)]
    assert groups_of([*originals, *map(EDITS[edit], originals[:6])], [0, 1] * 9) == [*range(12), *range(6)]


@pytest.mark.kernels
def test_a_burst_longer_than_the_neighbourhood():
    rng = np.random.default_rng(0)
    frames = [
        scenery(seed).crop((x, y, x + 180, y + 130))
        for seed in range(4)
        for x, y in rng.integers(6, size=(30, 2)).tolist()
    ]
    assert groups_of(frames, np.repeat([0, 1], 60)) == np.repeat(range(4), 30).tolist()


def test_tiny_pictures_have_no_keypoints_and_are_grouped_all_the_same():
    tiny = [scenery(seed).resize((32, 32)) for seed in range(20)]
    assert groups_of([*tiny, *map(EDITS["dark"], tiny[:4]), *map(EDITS["mirror"], tiny[4:8])], [0, 1] * 14) == [
        *range(20),
        *range(8),
    ]


def test_what_every_class_shares_does_not_chain_them():
    fixture = np.asarray(scenery(99))
    parts = [np.hstack([fixture[:, :90], np.asarray(scenery(seed))[:, 90:]]) for seed in range(24)]
    shots = [(part * exposure).astype(np.uint8) for part in parts for exposure in (0.5, 1)]
    assert groups_of(shots, np.repeat(np.arange(24) % 4, 2)) == np.repeat(range(24), 2).tolist()


def test_blank_pictures_are_not_each_others_copies():
    blanks = [np.full((90, 90), level, np.uint8) for level in (10, 99, 200)]
    assert groups_of([*blanks, *map(scenery, range(7))], [0, 1] * 5) == list(range(10))
    assert groups_of(blanks, [0, 1, 0]) == [0, 1, 2]


def test_searching_a_few_clusters_finds_what_searching_all_finds(monkeypatch):
    tiny = [scenery(seed).resize((32, 32)) for seed in range(100)]
    pictures = [*tiny, *map(EDITS["dark"], tiny[:20])]
    expected = groups_of(pictures, [0, 1] * 60)
    monkeypatch.setattr(likeness, "CELL_PICTURES", 15)
    assert groups_of(pictures, [0, 1] * 60) == expected == [*range(100), *range(20)]


def test_mirrored_keypoints_are_those_of_the_mirrored_picture():
    grey = np.asarray(scenery(0).convert("L").crop((0, 0, 129, 129)))
    derived, found = sparse_sift(grey, 60).mirrored(128), sparse_sift(cv2.flip(grey, 1), 60)
    nearest = np.linalg.norm(derived.descriptors[:, None] - found.descriptors.astype(float), axis=2).argmin(axis=1)
    assert (np.abs(derived.frames - found.frames[nearest]) < [1.5, 1.5, 1, 10]).all(axis=1).mean() > 0.6


@pytest.mark.kernels
def test_the_shortlist_matches_sorting_every_score():
    rng = np.random.default_rng(0)
    has_word = rng.random((30, 50)) < 0.2
    rarity, lengths = rng.random(30, np.float32), 1 + rng.random(50, np.float32)
    words = np.array([2, 2, 7, 11, 29], np.int32)
    starts = np.concatenate([[0], has_word.sum(axis=1).cumsum()])
    scores = rarity[[2, 7, 11, 29]] @ has_word[[2, 7, 11, 29]] / lengths
    found, their_scores = shortlist(
        words, starts, np.nonzero(has_word)[1].astype(np.int32), rarity, lengths, scores.argmax(), 6
    )
    assert sorted(found) == sorted(np.argsort(-scores)[1:7])
    assert their_scores == pytest.approx(scores[found])


@pytest.mark.kernels
def test_the_inverted_file_lists_a_picture_once_for_each_word():
    word_starts, owners = invert(np.int32([0, 3, 3, 5]), np.int32([0, 2, 2, 2, 3]), 5)
    assert (word_starts.tolist(), owners.tolist()) == ([0, 1, 1, 3, 4, 4], [0, 0, 2, 2])


def save_scenes(folder, seeds, edits=()):
    """The classes are arbitrary, so only a leak can beat chance."""
    for seed in seeds:
        Path(folder, "ab"[seed % 2]).mkdir(parents=True, exist_ok=True)
        for name in ("original", *edits):
            picture = EDITS.get(name, lambda same: same)(scenery(seed))
            picture.save(Path(folder, "ab"[seed % 2], f"{seed}-{name}.jpg"), quality=90)
    return folder


def test_copies_do_not_flatter_the_estimate():
    save_scenes("d", range(40), ("crop", "mirror", "dark", "half"))
    said = rfbof("train", "d", "-o", "model", "--preset", "fast").stderr
    estimate = package.load("model").estimate
    assert "200 images in 40 groups" in said
    assert estimate.interval[0] < 0.5 < estimate.interval[1]
    assert estimate.interval[1] - estimate.interval[0] > 0.28  # As wide as 40 observations make it, not 200.
    assert package.train("d", preset="fast", overrides=["dataset.look_alikes=false"]).estimate.error < 0.15


@pytest.mark.parametrize("splits", [{"folds": 3}, {"repeats": 3, "train": 7, "test": 9}], ids=str)
def test_a_run_keeps_groups_on_one_side_and_saves_them(splits):
    save_scenes("photos", range(12), ("turn", "dark"))
    saved = []
    for seed in (0, 1):
        rfbof("run", write_config(splits=splits, seed=seed, methods={"whole": {"type": "global"}}), "--out", "out")
        found = rows(Path("out/splits.csv"))
        scenes = {(row["image"].partition("-")[0], row["group"]) for row in found}
        assert len(scenes) == len(dict(scenes)) == len({group for _, group in scenes})
        assert len({(row["split"], row["group"]) for row in found}) == len(
            {(r["split"], r["group"], r["role"]) for r in found}
        )
        saved.append(dict(scenes))
    assert all(saved[1].get(scene, group) == group for scene, group in saved[0].items())


def test_a_named_dataset_keeps_its_protocol():
    rfbof("run", write_config(dataset={"name": "sample", "classes": 2}), "--out", "out")
    assert "group" not in rows(Path("out/splits.csv"))[0]


def test_the_users_groups_are_joined_with_look_alikes():
    save_scenes("d", range(16), ("dark",))
    lines = []
    for path in Path("d").glob("*/*"):
        patient = f"patient {int(path.name.split('-')[0]) // 2}" if "original" in path.name else ""
        lines.append(f"{path},{path.parent.name},{patient}")
    Path("rows.csv").write_text("\n".join(["image,label,group", *lines]))
    rfbof("train", "rows.csv", "-o", "model", "--preset", "fast", "--csv", "answers.csv")
    pairs = {(int(Path(row["image"]).name.split("-")[0]) // 2, row["group"]) for row in rows(Path("answers.csv"))}
    assert len(pairs) == len({group for _, group in pairs}) == 8


def test_classes_that_are_each_one_burst_get_no_estimate():
    save_scenes("photos", range(2), EDITS)
    result = rfbof("train", "photos", "-o", "model", "--preset", "fast")
    assert "too few independent pictures" in result.stderr
    assert "%" not in result.stdout
    assert "dataset.look_alikes" in refusal("run", write_config())


def test_test_pictures_with_a_look_alike_in_training_are_reported():
    save_scenes("d/train", range(12))
    save_scenes("d/test", range(20, 30))
    for seed, edit in enumerate(("crop", "turn", "mirror", "dark")):
        EDITS[edit](scenery(seed)).save(f"d/test/{'ab'[seed % 2]}/copy{seed}.png")
    rfbof("train", "d", "-o", "model", "--preset", "fast", "--no-estimate")

    printed = rfbof("run", write_config(dataset={"path": "d"}, splits=None), "--out", "out").stdout
    others = [
        r["label"] != r["predicted"]
        for r in rows(Path("out/predictions.csv"))
        if r["method"] == "tn" and "copy" not in r["image"]
    ]
    assert printed.splitlines()[-1].split() == ["tn", "4", "10", f"{np.mean(others):.3f}"]

    shutil.rmtree("d/train")  # The model alone is enough.
    printed = rfbof("evaluate", "model", "d/test", "--csv", "answers.csv").stdout
    answers = rows(Path("answers.csv"))
    assert all(("copy" in row["image"]) == (row["look_alike_in_training"] == "1") for row in answers)
    error = np.mean([row["label"] != row["predicted"] for row in answers if "copy" not in row["image"]])
    assert f"4 images have a look-alike in training. Without them: Error {error:.1%}" in printed


def test_a_design_that_a_class_shares_is_not_one_picture(sample):
    estimate = package.train(sample, preset="fast").estimate  # Each class is one shape, moved, turned and zoomed.
    assert estimate.n_groups > 185
