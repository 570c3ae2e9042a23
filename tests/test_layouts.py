"""A dataset's folders give its real classes, or a message that names the layout and the remedy."""

import os
from pathlib import Path

import pytest

from rfbof import RfbofError, RfbofWarning
from rfbof.data.layouts import LayoutSettings, open_path
from rfbof.data.names import respellings
from tests.helpers import copy_sample, in_new_process, listing, refusal, rfbof, rows, touch


def build(folders, files=None):
    """One picture in each folder, named by the folder's place in the list."""
    touch(*(f"d/{folder}/{number}.png" for number, folder in enumerate(folders.split(", "))))
    for name, text in (files or {}).items():
        touch(f"d/{name}")
        Path("d", name).write_text(text.replace("; ", "\n"))


def read(**settings):
    """Each picture's "label:role", in the order of `build`."""
    found = sorted(listing("d", **settings), key=lambda row: int(Path(row[0]).stem))
    return " ".join(f"{label}:{role}".rstrip(":") if label else "-" for _, label, role in found)


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("Train/a, val/a", "a:train a:test"),
        ("train/a, val/a, test/a", "a:train a:validation a:test"),
        ("training_set/a, dev/a", "a:train a:test"),
        ("cats_train/a, cats_eval/a", "a:train a:test"),
        ("TrainingData/a, Testing/a", "a:train a:test"),
        ("train/a, train/b, val", "a:train b:train -"),
        ("train/a, train/b, eval", "a:train b:train -"),
        ("train/a, train/b, test1", "a:train b:train -"),
        ("train/a, train/b, unlabeled", "a:train b:train -"),
        ("train/a, train/b, valid/a, test/unknown", "a:train b:train a:test -"),
        ("train/a, train/b, test/test, extra/a", "a:train b:train - -"),
        ("train/a, train/b, test/images", "a:train b:train -"),
        ("seg_train/seg_train/a, seg_test/seg_test/a, seg_pred/seg_pred", "a:train a:test -"),
        ("archive/flowers/train/a, archive/flowers/test/a", "a:train a:test"),
        ("data/train/a, data/train/b", "a:train b:train"),
        ("images/a, images/b", "a b"),
        ("val/a, test/a", "a:validation a:test"),
        ("fold_0/a, fold_1/a, fold_1/b", "a a b"),
        ("Part1/a, Part2/b, test/a", "a:train b:train a:test"),
        ("a/train, a/test, b/train", "a:train a:test b:train"),
        ("train/livingroom, test/Living_Room", "livingroom:train livingroom:test"),
        ("a, b, unlabeled", "a b -"),
        # These are classes.
        ("train/steam, bus", "train bus"),
        ("train, test tube, train station", "train test tube train station"),
        ("valid, invalid", "valid invalid"),
        ("mask, no_mask", "mask no_mask"),
        ("class_1, class_2, 2019", "class_1 class_2 2019"),
        ("star/old, star/new", "star star"),
    ],
)
def test_folders(folders, expected):
    build(folders)
    assert read() == expected


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ("train, test", "test/, train/ look like parts .* CSV file"),
        ("train, test1", "look like parts"),
        ("train_images, test_images", "look like parts"),
        ("DIV_train_HR, DIV_valid_HR", "look like parts"),
        ("train, test/a, test/b", "look like parts"),
        ("train/images, valid/images", "look like parts"),
        ("fold0, fold1", "look like parts"),
        ("images_001/images, images_002/images", "look like parts"),
        ("fold_0/train/a, fold_0/val/a, fold_1/train/a, fold_1/val/a", "fold_0/ is itself in parts"),
        ("bottle/train/a, bottle/test/a, bottle/test/b, nut/train/a", "each look like a whole dataset"),
        ("cats, dogs, test", "test/ could be a class beside cats/, dogs/"),
        ("train/a, train/b, holiday", "train/ could be a class"),
        ("images, masks", "do not look like classes"),
    ],
)
def test_folders_that_are_in_doubt_have_no_classes_unless_the_user_says_so(folders, message):
    build(folders)
    with pytest.raises(RfbofError, match=message):
        open_path(Path("d")).labelled()
    assert set(read().split()) == {"-"}
    assert read(class_folders="top").split() == [folder.split("/")[0] for folder in folders.split(", ")]


def test_the_same_subfolders_in_every_class_are_pointed_out():
    build("north/a, north/b, south/a, south/b")
    with pytest.warns(RfbofWarning, match="--class-folders inner"):
        assert read() == "north north south south"
    assert read(class_folders="inner") == "a b a b"


@pytest.mark.parametrize(
    ("folders", "files", "expected"),
    [
        (
            "train, train, test",
            {
                "train/metadata.csv": "file_name,label; 0.png,a; 1.png,b",
                "test/metadata.csv": "file_name,label; 2.png,a",
            },
            "a:train b:train a:test",
        ),
        (
            "train, test, test",
            {"metadata.jsonl": '{"file_name": "train/0.png", "label": 3}; {"file_name": "test/1.png", "label": 3}'},
            "3:train 3:test -",
        ),
        (
            "train, train, valid, valid",
            {
                "train/_classes.csv": "filename, a, b; 0.png, 1, 0; 1.png, 0, 1",
                "valid/_classes.csv": "filename, Unlabeled, b; 2.png, 0, 1; 3.png, 1, 0",
                "README.roboflow.txt": "Exported; by someone",
            },
            "a:train b:train b:test -",
        ),
        (
            "train_images, train_images, test_images",
            {
                "train.csv": "id_code,diagnosis; 0,a; 1,b",
                "test.csv": "id_code; 2",
                "sample_submission.csv": "id_code,diagnosis; 2,a",
                "label_names.json": '{; "a": "ant"; }',
                "classes.txt": "ant; bee",
            },
            "a:train b:train -",
        ),
        ("images, images", {"lists/train.txt": "0.png 1", "lists/val.txt": "1.png 1"}, "1:train 1:test"),
        ("images_part_1, images_part_2", {"meta.csv": "image_id,dx; 0,a; 1,b"}, "a b"),
        ("ant, bee, bee", {"metadata.csv": "file_name,label; ant/0.png,0; bee/1.png,1"}, "ant bee bee"),
        ("ant, bee", {"metadata.csv": "file_name,text; ant/0.png,An ant; bee/1.png,A bee"}, "ant bee"),
    ],
)
def test_label_files_inside_a_folder(folders, files, expected):
    build(folders, files)
    assert read() == expected


@pytest.mark.parametrize(
    ("folders", "files", "message"),
    [
        (
            "x, x, y",
            {"labels.csv": "image,label; x/0.png,a; x/1.png,b; y/2.png,a"},
            "different classes.*--class-folders top",
        ),
        ("img", {"a.csv": "image,label; 0.png,a", "b.csv": "image,label; 0.png,b"}, "Both a.csv and b.csv"),
        ("train, test", {"train/metadata.csv": "file_name,text; 0.png,A bus"}, "no label column"),
        ("train, test", {"train.csv": "id,label; 0,3", "test.csv": "id,label; 1,3.0"}, "the same number"),
    ],
)
def test_label_files_that_leave_a_doubt(folders, files, message):
    build(folders, files)
    with pytest.raises(RfbofError, match=message):
        open_path(Path("d"), LayoutSettings()).labelled()


@pytest.mark.parametrize(("name", "remedy"), [("data/train-0.parquet", "inside Parquet"), ("train.zip", "Unpack")])
def test_a_download_with_no_picture_files_is_named(name, remedy):
    touch(f"d/{name}")
    assert remedy in refusal("train", "d", "-o", "model")


def test_a_picture_linked_from_two_classes_is_reported():
    touch("d/a/0.png", "d/b/1.png")
    Path("d/b/2.png").symlink_to("../a/0.png")
    with pytest.warns(RfbofWarning, match="linked from two classes.*\n.*a/0.png = b/2.png"):
        assert read() == "a b"


def test_parts_made_of_links_into_one_store():
    touch("d/store/0.png", "d/store/1.png")
    for number, part in enumerate(("train", "test")):
        Path("d", part, "a").mkdir(parents=True)
        Path("d", part, "a", f"{number}.png").symlink_to(f"../../store/{number}.png")
    assert read() == "a:train a:test"


def test_a_label_is_respelt_only_where_one_class_fits():
    assert respellings({"livingRoom", "Dining-room", "3.0"}, {"livingroom", "dining room", "3"}) == {
        "livingRoom": "livingroom",
        "Dining-room": "dining room",
        "3.0": "3",
    }
    assert respellings({"CAT", "A", "a", "B-", "C++", "1-2"}, {"cat", "Cat", "a", "B", "C", "12"}) == {}


def test_commands_say_what_they_read_before_they_work(sample):
    copy_sample(sample, Path("d/train"), count=3), copy_sample(sample, Path("d/test"), count=2, first=3)
    touch("d/train/star/clip.mp4", "d/unlabeled/x.png")
    said = refusal("train", "d", "-o", "model", "--method", "kmeans", "--set", "methods.kmeans.words=999999")
    for text in (
        "class folders in test/, train/",
        "9 images in 3 classes: grid (3), rings (3), star (3)",
        "6 images of the test part",
        "1 file that is not a picture (train/star/clip.mp4)",
        "1 picture in no class will be left out of d: unlabeled/",
    ):
        assert text in said
    rfbof("train", "d", "-o", "model", "--method", "global", "--no-estimate")
    assert "6 images in 3 classes: grid (2)" in rfbof("evaluate", "model", "d").stderr
    assert "16 images in 3 classes" in rfbof("index", "d", "-o", "index", "--preset", "fast", code=1).stderr


def test_many_classes_are_listed_briefly():
    touch(*(f"d/class{number:02}/{copy}.png" for number in range(40) for copy in range(1 + (number == 7))))
    (line,) = (line for line in refusal("train", "d", "-o", "model").splitlines() if "40 classes" in line)
    assert "class07 (2)" in line
    assert len(line) < 160


def test_index_takes_pictures_whose_classes_are_in_doubt(photos):
    (photos / "grid").rename(photos / "test")
    assert "--class-folders top" in rfbof("index", photos, "-o", "index", "--preset", "fast").stderr
    assert {row["label"] for row in rows(rfbof("search", "index", photos / "star/00.png").stdout)} == {""}


def test_accents_work_in_an_ascii_locale(photos):
    (photos / "star").rename(photos / "étoile")
    lines = [f"{path.relative_to(photos)},{path.parent.name}" for path in photos.glob("*/*")]
    (photos / "rows.csv").write_text("\n".join(["image,label", *lines]), encoding="utf-8")
    ascii_only = {"env": os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}}
    in_new_process("train", photos / "rows.csv", "-o", "model", "--method", "global", "--no-estimate", **ascii_only)
    assert "étoile" in in_new_process("evaluate", "model", photos, **ascii_only).stdout
    found = rows(in_new_process("predict", "model", photos / "étoile/00.png", **ascii_only).stdout)
    assert (found[0]["image"], found[0]["predicted"]) == ("photos/étoile/00.png", "étoile")
