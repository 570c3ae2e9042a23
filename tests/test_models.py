import gc
import io
import json
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import rfbof as package
from rfbof.data.images import Reader
from rfbof.data.sample import draw_sample
from rfbof.descriptors.picture import Picture
from rfbof.report.heat_map import overlay
from tests.helpers import copy_sample, in_new_process, labelled, refusal, rfbof, rows, write_config


@pytest.mark.parametrize(
    "options",
    [
        ("--method", "kmeans", "--set", "classifier.type=svm", "--set", "methods.kmeans.words=30"),
        ("--method", "oob"),
        ("--method", "tn", "--set", "classifier.type=linear"),
        ("--method", "vlad", "--set", "methods.vlad.words=8"),
        ("--method", "global"),
        ("--preset", "best"),
    ],
    ids=lambda options: options[1],
)
def test_every_method_beats_chance_on_new_pictures_and_saves_unchanged(sample, options):
    old = copy_sample(sample, Path("old"), count=20)
    paths, labels = labelled(copy_sample(sample, Path("new"), count=20, first=20))
    rfbof("train", old, "-o", "model", "--no-estimate", "--set", "descriptors.step=5", *options)
    model = package.load("model")
    model.save("copy")
    assert Path("copy").read_bytes() == Path("model").read_bytes()
    assert (model.predict(paths) == labels).mean() > 0.6  # Chance is 0.33, give or take 0.06.


def test_a_model_works_in_a_new_process_elsewhere_after_its_pictures_are_gone(photos, sample):
    model, queries = package.train(photos, preset="fast", estimate=False), sorted(sample.glob("*/3[0-3].png"))
    expected = model.predict_proba(queries)
    model.save("elsewhere/model")
    shutil.rmtree(photos)
    found = rows(in_new_process("predict", "model", *queries, cwd="elsewhere").stdout)
    assert list(found[0]) == ["image", "predicted", "confidence"]
    assert [row["predicted"] for row in found] == model.classes_[expected.argmax(axis=1)].tolist()
    assert [float(row["confidence"]) for row in found] == pytest.approx(expected.max(axis=1), abs=1e-4)


def test_the_estimate_is_chance_where_only_a_leak_could_beat_it(sample):
    paths = np.random.default_rng(0).permutation(sorted(sample.glob("*/[01]*.png")))
    Path("labels.csv").write_text("image,label\n" + "".join(f"{path},{n % 2}\n" for n, path in enumerate(paths)))
    leaky = (
        "methods.tn.depth=30",
        "methods.tn.trees=9",
        "descriptors.sample=all",
        "descriptors.step=6",
        "classifier.trees=60",
    )
    printed = rfbof("train", "labels.csv", "-o", "model", "--method", "tn", *(f"--set={text}" for text in leaky)).stdout
    assert 30 < float(re.search(r"Estimated error on new images: ([\d.]+)%", printed)[1]) < 70
    scored = rfbof("evaluate", "model", "labels.csv")
    assert "Error 0.0%" in scored.stdout
    assert "All 100 pictures were used in training" in scored.stderr


def test_train_and_evaluate_use_their_own_halves_of_a_split_dataset(sample):
    copy_sample(sample, Path("d/train"), count=3), copy_sample(sample, Path("d/test"), count=5, first=3)
    assert "Trained on 9 images of 3 classes" in rfbof("train", "d", "-o", "model", "--preset", "fast").stdout
    scored = rfbof("evaluate", "model", "d")
    assert "on 15 images" in scored.stdout
    assert "Warning" not in scored.stderr


def test_unbalanced_classes_down_to_one_picture(sample):
    for name, count in (("grid", 30), ("rings", 4), ("star", 1)):
        copy_sample(sample, Path("d"), [name], count)
    model = package.train("d", preset="fast")
    assert model.estimate.n_images == 34
    assert model.classes == ("grid", "rings", "star")
    paths, labels = labelled(copy_sample(sample, Path("new"), ["grid", "rings"], 10, first=30))
    assert (model.predict(paths) == labels).mean() > 0.7


def test_300_classes():
    rng = np.random.default_rng(0)
    for label in range(300):
        Path(f"d/{label:03}").mkdir(parents=True)
        pattern = cv2.resize(rng.uniform(0, 235, (5, 5, 3)), (32, 32))
        for path in (f"d/{label:03}/0.png", f"d/{label:03}/1.png", f"new-{label:03}.png"):
            Image.fromarray(np.uint8(pattern + rng.uniform(0, 20, pattern.shape))).save(path)
    model = package.train("d", preset="fast", estimate=False)
    assert model.predict(["new-299.png", "new-256.png", "new-000.png"]).tolist() == ["299", "256", "000"]


def test_top_and_json(default_model, photos):
    as_csv = rows(rfbof("predict", default_model, photos / "star", "--top", 9).stdout)
    as_json = json.loads(rfbof("predict", default_model, photos / "star", "--top", 9, "--json").stdout)
    assert [row | {"confidence": float(row["confidence"])} for row in as_csv] == as_json
    confidences = np.reshape([row["confidence"] for row in as_json], (8, 3))
    assert (np.diff(confidences) <= 0).all()
    assert confidences.sum(axis=1) == pytest.approx(1, abs=1e-3)


def test_predict_names_what_it_cannot_read_and_finishes_the_rest(default_model, photos):
    (photos / "star/02.png").write_text("not a picture")
    result = rfbof("predict", default_model, "missing.png", photos / "star", code=1)
    assert len(rows(result.stdout)) == 7
    assert all(name in result.stderr for name in ("missing.png", "02.png"))
    assert "--skip-unreadable" in refusal("train", photos, "-o", "model")


@pytest.mark.parametrize("method", [None, "global", "oob"])
def test_a_picture_with_nothing_in_it_gets_a_warning_and_no_confidence(default_model, photos, method):
    noise = np.random.default_rng(0).integers(256, size=(900, 900), dtype=np.uint8)
    for name, pixels in {"blank": np.full((90, 90), 77, np.uint8), "tiny": noise[:3, :3], "thin": noise[:2]}.items():
        Image.fromarray(pixels).save(photos / f"star/{name}.png")
    if method:
        assert "blank.png" in rfbof("train", photos, "-o", "model", "--method", method, "--no-estimate").stderr
    result = rfbof("predict", "model" if method else default_model, *photos.glob("star/[bt]*"))
    assert [row["confidence"] for row in rows(result.stdout)] == ["0.3333"] * 3
    assert all(f"{name}.png is blank, tiny or very thin" in result.stderr for name in ("blank", "tiny", "thin"))


def test_outputs_never_replace_other_files(default_model, photos):
    picture = photos / "star/00.png"
    before = picture.read_bytes()
    assert "not an rfbof model" in refusal("train", photos, "-o", picture)
    assert "not an rfbof index" in refusal("index", photos, "-o", default_model)
    assert "would replace" in refusal("explain", default_model, picture, "-o", picture)
    assert picture.read_bytes() == before


def test_choosing_a_method(photos):
    assert "--method: kmeans, oob, tn" in refusal("train", photos, "-o", "model", "--config", write_config())
    assert "Did you mean 'kmeans'" in refusal("train", photos, "-o", "model", "--method", "kmean")
    config = write_config(dataset={"name": "caltech101", "classes": 2})
    assert "3 classes" in rfbof("train", photos, "-o", "model", "--config", config, "--method", "kmeans").stdout
    assert package.load("model").encoder.width == 20


def scene(seed, objects):
    """Discs of rings, or of stripes, at known places on a noisy background that every class shares."""
    noise = np.random.default_rng(seed).integers(256, size=(200, 260), dtype=np.uint8)
    picture = cv2.GaussianBlur(noise, (0, 0), 1.5)
    for name, (centre_y, centre_x) in objects.items():
        y, x = np.indices(picture.shape) - np.reshape([centre_y, centre_x], (2, 1, 1))
        phase = {"rings": np.hypot(x, y) / 2.5, "upright": x / 1.5, "level": y / 1.5}[name]
        picture = np.where(np.hypot(x, y) < 32, 128 + 100 * np.cos(phase), picture).astype(np.uint8)
    return picture


@pytest.mark.parametrize(
    "method", ["default", {"type": "oob"}, {"type": "tn", "classifier": {"type": "linear"}}], ids=str
)
def test_the_heat_map_peaks_on_the_object(method):
    rng, labels = np.random.default_rng(0), ["rings", "upright", "level"] * 8
    pictures = [scene(seed, {label: rng.integers(40, (160, 220))}) for seed, label in enumerate(labels)]
    model, places = (
        package.ImageClassifier(method).fit(pictures, labels).model_,
        {"upright": (60, 70), "rings": (140, 190)},
    )
    for label, place in places.items():
        for picture, chosen in ((scene(50, {label: place}), None), (scene(51, places), label)):
            explanation = package.explain(model, picture, chosen)
            peak = np.unravel_index(explanation.heat.argmax(), explanation.heat.shape)
            assert explanation.label == label
            assert np.hypot(*np.subtract(peak, place)) < 32
            red, _, blue = overlay(explanation)[peak].astype(int)
            assert red - blue > 40 or explanation.probability < 0.1
    nothing = overlay(package.explain(model, scene(52, {}), "rings")).astype(int)
    assert np.quantile(nothing[..., 0] - nothing[..., 2], 0.99) < 40  # No red or yellow without an object.


def test_keypoint_shares_add_up_to_the_linear_score(photos):
    method = {"type": "vlad", "over": "leaves", "depth": 3, "pyramid": [1, 2], "classifier": {"type": "linear"}}
    model, picture = package.ImageClassifier(method).fit(*labelled(photos)).model_, draw_sample("star", 30)
    (codebook,), fit = model.encoder.parts.values(), model.classifier
    terms = fit.space.embed(model.transform([picture]))[0] * fit.coefficients[:, 2]
    evidence = codebook.share_score(Picture(Reader(picture), model.encoder.reading), terms, fit.coefficients[:, 2])
    assert evidence.values.sum() == pytest.approx(terms.sum(), rel=1e-4)


def test_explain_from_the_command_line(default_model, photos):
    assert rfbof("explain", default_model, photos / "star/00.png", "-o", "why.png").stdout.startswith("star")
    assert Image.open("why.png").size == (128, 96 + 34)
    assert "Did you mean 'rings'" in refusal(
        "explain", default_model, photos / "star/00.png", "-o", "why.png", "--class", "ring"
    )
    rfbof("train", photos, "-o", "model", "--method", "global", "--no-estimate")
    assert "no evidence by keypoint" in refusal("explain", "model", photos / "star/00.png", "-o", "why.png")


def test_a_picture_that_only_one_part_can_describe_is_predicted(photos):
    def sky(number):
        ramp = np.linspace((90 + number, 140, 230), (110, 160 + number, 240), 200).astype(np.uint8)
        return np.repeat(ramp[:, None], 300, axis=1)

    paths, labels = labelled(photos)
    model = package.ImageClassifier("fast").fit([*paths, *map(sky, range(6))], [*labels, *["sky"] * 6])
    assert not len(package.DenseSIFT().transform([sky(3)])[0].descriptors)
    assert model.predict_proba([sky(7)])[0, list(model.classes_).index("sky")] > 0.6


def test_evaluate_takes_a_class_spelt_otherwise_and_leaves_training_pictures_out(default_model, sample):
    copy_sample(sample, Path("new"), count=6, first=14)
    Path("new/rings").rename("new/Rings")
    result = rfbof("evaluate", default_model, "new")
    assert "on 12 images" in result.stdout
    assert "6 of the 18 pictures were used in training, and are left out" in result.stderr
    assert "'Rings' for 'rings'" in result.stderr
    assert set(package.evaluate(default_model, "new").labels) == {"grid", "rings", "star"}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\0"])
def test_paths_come_from_stdin(default_model, photos, ending):
    (photos / "star/00.png").rename(photos / "star/é, 1.png")
    rfbof("index", photos, "-o", "index", "--preset", "fast")
    paths = [str(photos / "star/é, 1.png"), str(photos / "grid")]
    for command in (("predict", default_model), ("search", "index")):
        assert rfbof(*command, "-", stdin=ending.join([*paths, ""])).stdout == rfbof(*command, *paths).stdout


def test_bytes_and_open_files_train_and_predict_as_paths_do(photos):
    paths, labels = labelled(photos)
    expected = package.ImageClassifier("fast").fit(paths, labels).predict_proba(paths[:2])
    model = package.ImageClassifier("fast").fit([io.BytesIO(Path(path).read_bytes()) for path in paths], labels)
    with Path(paths[1]).open("rb") as file:
        assert model.predict_proba([Path(paths[0]).read_bytes(), file]).tolist() == expected.tolist()
        with pytest.raises(package.RfbofError, match="list of pictures"):
            model.predict(file)


def test_an_unreadable_test_picture_does_not_stop_training(sample):
    copy_sample(sample, Path("d/train"), count=3), copy_sample(sample, Path("d/test"), count=2, first=3)
    Path("d/test/star/03.png").write_text("not a picture")
    rfbof("train", "d", "-o", "model", "--preset", "fast", "--no-estimate")
    assert "03.png" in rfbof("evaluate", "model", "d", code=1).stderr


def test_the_error_for_a_cut_picture_does_not_hold_its_pixels():
    def pictures_in_memory():
        gc.collect()
        return sum(issubclass(type(one), Image.Image) for one in gc.get_objects())

    model = package.train("sample", preset="fast", estimate=False)
    Image.fromarray(draw_sample("star", 0)).save("whole.png")
    Path("cut.png").write_bytes(Path("whole.png").read_bytes()[:2000])
    before = pictures_in_memory()
    errors = list(model.stream(["cut.png"] * 5))
    assert all("cut.png" in str(error) for error in errors)
    assert pictures_in_memory() <= before
