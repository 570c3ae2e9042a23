"""What `train` says of its model, and how people see and use the answers."""

import json
import re
import shutil
from pathlib import Path
from urllib.parse import unquote, urlparse

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import rfbof as package
from rfbof.api.sorting import folder_name
from rfbof.methods.estimate import estimate_error
from tests.helpers import REPOSITORY, contents, copy_sample, labelled, refusal, rfbof, rows


def test_the_interval_is_wilsons_on_the_groups():
    is_wrong = np.repeat(np.arange(40) < 10, 3)
    expected = stats.binomtest(10, 40).proportion_ci(method="wilson")
    arguments = np.arange(120) // 60, is_wrong, np.arange(120) // 3, 2, 5
    assert estimate_error(*arguments, trained_share=1).interval == pytest.approx(tuple(expected))
    # Two folds that each learn from half: a third of the observations, and a lower end that allows for more learning.
    alone = np.arange(120) // 60, is_wrong, np.arange(120), 2, 2
    assert estimate_error(*alone, trained_share=0.5).interval == pytest.approx((expected.low * 0.5**0.5, expected.high))


def test_two_pictures_a_class_get_no_number(sample):
    result = rfbof("train", copy_sample(sample, Path("d"), count=2), "-o", "model", "--preset", "fast")
    assert "too few pictures to estimate" in result.stderr
    assert "%" not in result.stdout
    assert package.load("model").estimate is None


def test_three_pictures_a_class_get_three_even_folds(sample):
    estimate = package.train(copy_sample(sample, Path("d"), count=3), preset="fast").estimate
    assert (estimate.folds, estimate.held_out) == (3, (3, 3, 3))


def test_wrong_labels_are_listed_first_and_shown(sample):
    copy_sample(sample, Path("d"), count=30)
    planted = {f"d/star/planted{n}.png" for n in range(3)}
    for number, path in enumerate(sorted(planted)):
        shutil.copy(sample / f"grid/3{number}.png", path)
    printed = rfbof("train", "d", "-o", "model", "--preset", "fast", "--csv", "a.csv", "--html", "a.html").stdout
    answers = rows(Path("a.csv"))
    assert list(answers[0])[:4] == ["image", "label", "predicted", "confidence"]
    assert sorted(row["image"] for row in answers) == labelled("d")[0]
    assert planted <= {row["image"] for row in answers[:5]}

    wrong = [row for row in answers if row["label"] != row["predicted"]]
    assert answers[: len(wrong)] == sorted(wrong, key=lambda row: -float(row["confidence"]))
    assert package.load("model").estimate.error == len(wrong) / 93
    recall = np.mean([row["predicted"] == "star" for row in answers if row["label"] == "star"])
    assert re.search(rf"^star +33 +{recall:.1%}$", printed, re.MULTILINE)
    links = re.findall(r'<a href="(file:[^"]+)"', Path("a.html").read_text())
    assert [unquote(urlparse(link).path) for link in links[: len(wrong)]] == [
        str(Path(r["image"]).absolute()) for r in wrong
    ]


def test_a_picture_that_cannot_be_held_out_has_a_row_with_no_answer(photos, sample):
    copy_sample(sample, photos, ["cross"], 1)
    assert (
        "leaves out 'cross'"
        in rfbof("train", photos, "-o", "model", "--preset", "fast", "--csv", "a.csv", "--html", "a.html").stderr
    )
    assert list(rows(Path("a.csv"))[-1].values())[:4] == ["photos/cross/00.png", "cross", "", ""]


def test_answers_never_replace_other_files(photos, default_model):
    Path("labels.csv").write_text("image,label\n")
    picture = photos / "star/00.png"
    for command in (("train", photos, "-o", "model"), ("evaluate", default_model, photos)):
        assert "not a list of answers" in refusal(*command, "--csv", "labels.csv")
        assert "would replace" in refusal(*command, "--html", picture)
    assert "cannot be both" in refusal("train", photos, "-o", "same.csv", "--csv", "same.csv")
    for _ in range(2):
        rfbof("evaluate", default_model, photos, "--csv", "a.csv", "--html", "a.html")


@pytest.mark.parametrize("classifier", ["linear", "forest"])
def test_confidence_over_a_forest_codebook_is_fitted_with_the_codebook_refitted(sample, classifier):
    paths = np.random.default_rng(0).permutation(sorted(sample.glob("*/*.png")))
    method = {"type": "tn", "trees": 9, "depth": 12, "descriptors": {"step": 8, "sample": "all"}}
    model = package.ImageClassifier(method | {"classifier": {"type": classifier}}).fit(paths[:60], np.arange(60) % 3)
    assert model.predict_proba(paths[60:120]).max(axis=1).mean() < 0.45  # The labels are arbitrary: chance is a third.


def test_min_confidence_leaves_the_class_empty(default_model, sample):
    pictures = sorted(sample.glob("*/39.png"))
    plain = rows(rfbof("predict", default_model, *pictures).stdout)
    least = sorted(float(row["confidence"]) for row in plain)[2]
    expected = [row | {"predicted": ""} if float(row["confidence"]) < least else row for row in plain]
    assert rows(rfbof("predict", default_model, *pictures, "--min-confidence", least).stdout) == expected != plain
    as_json = json.loads(rfbof("predict", default_model, *pictures, "--min-confidence", least, "--json").stdout)
    assert [row["predicted"] for row in as_json] == [row["predicted"] or None for row in expected]


def test_copy_to_sorts_pictures_and_never_replaces_or_moves_one(default_model, photos):
    shutil.copy(photos / "star/01.png", Path("00.png"))
    Path("sorted/star").mkdir(parents=True)
    Path("sorted/star/00.png").write_text("mine")
    pictures = photos / "star/00.png", Path("00.png"), photos / "grid/00.png"
    for _ in range(2):
        rfbof("predict", default_model, *pictures, "--copy-to", "sorted")
        assert contents("sorted/star") == {
            "00.png": b"mine",
            "00-2.png": pictures[0].read_bytes(),
            "00-3.png": pictures[1].read_bytes(),
        }
        assert contents("sorted/grid") == {"00.png": pictures[2].read_bytes()}
    assert (
        "blank or unsure: 3."
        in rfbof("predict", default_model, *pictures, "--copy-to", "none", "--min-confidence", 1).stderr
    )
    assert not list(Path().glob("none/*"))


@pytest.mark.parametrize(
    ("label", "expected"),
    [("..", "%2E%2E"), ("../x", "%2E.%2Fx"), ("/etc", "%2Fetc"), ("a|b", "a%7Cb"), ("50%", "50%"), ("é 猫", "é 猫")],
)
def test_a_class_names_one_folder_inside_the_target(label, expected):
    assert folder_name(label) == expected


def test_info(photos):
    trained = rfbof("train", photos, "-o", "model", "--preset", "fast").stdout
    described = rfbof("info", "model").stdout
    assert all(text in described for text in ("model in format 2", "Classes (3): grid, rings, star", "24 images"))
    assert described.endswith(trained.partition("\n")[2])
    rfbof("index", photos, "-o", "index", "--preset", "fast")
    assert "grid (8), rings (8), star (8)" in rfbof("info", "index").stdout
    assert "in format 1" in rfbof("info", REPOSITORY / "tests/fixtures/format-1/svm.rfbof").stdout
    assert "not an rfbof model or index" in refusal("info", photos / "star/00.png")


def test_corrections_in_a_list_of_answers_are_never_replaced(photos, default_model):
    rfbof("evaluate", default_model, photos, "--csv", "a.csv")
    written = Path("a.csv").read_text()
    assert "the dataset's label file" in refusal("evaluate", default_model, "a.csv", "--csv", "a.csv")
    for edited in (written.replace(".png,star,", ".png,grid,", 1), written.replace("\n", ",checked\n")):
        Path("a.csv").write_text(edited)
        assert "would replace" in refusal("evaluate", default_model, photos, "--csv", "a.csv")
        assert Path("a.csv").read_text() == edited


def test_evaluate_scores_identical_files_once(default_model, sample):
    for name, picture in (("star/a", "star/38"), ("star/b", "star/38"), ("star/c", "grid/38"), ("grid/d", "grid/38")):
        Path("new", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(sample / f"{picture}.png", f"new/{name}.png")
    with pytest.warns(package.RfbofWarning, match="identical"):
        assert package.evaluate(default_model, "new").labels.tolist() == ["star"]


def test_copy_to_takes_no_blank_picture_and_none_of_its_own_copies(default_model, photos):
    Image.new("RGB", (99, 99)).save(photos / "blank.png")
    for _ in range(2):
        assert len(rows(rfbof("predict", default_model, photos, "--copy-to", photos / "sorted").stdout)) == 25
    assert not list(photos.glob("sorted/*/blank.png"))
