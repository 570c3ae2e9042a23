import shutil
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rfbof import RfbofError, RfbofWarning
from rfbof.data.datasets import Dataset, Example
from rfbof.data.layouts import open_path
from rfbof.data.opening import open_named
from rfbof.data.screening import with_digests, without_duplicates
from rfbof.data.splits import Folds, SplitSettings, random_split
from tests.helpers import listing, touch


def test_clutter_is_never_an_image_or_a_class():
    clutter = (".DS_Store", "a/._x.jpg", "__MACOSX/a/x.jpg", ".ipynb_checkpoints/x.jpg", "a/.ipynb_checkpoints/x.jpg")
    touch(
        "d/a/x.JPG",
        "d/b/y.jpeg",
        *(
            f"d/{name}"
            for name in (
                *clutter,
                "a/Thumbs.db",
                "#recycle/a/x.jpg",
                "$Recycle.Bin/x.jpg",
                ".Trash-1000/x.jpg",
                "@Recycle/x.jpg",
                "notes.txt",
                "b/tmp",
            )
        ),
    )
    assert listing("d") == [("a/x.JPG", "a", ""), ("b/y.jpeg", "b", "")]
    assert open_path(Path("d")).classes == ("a", "b")


def test_subfolders_and_links_give_each_image_once():
    touch("d/a/deep/x.png", "d/b/y.png", "elsewhere/c/z.png", "outside.png")
    links = {
        "a/again.png": "deep/x.png",
        "a/loop": "..",
        "a/up": "../..",
        "b/self": "self",
        "c": "../elsewhere/c",
        "back": ".",
    }
    for name, target in links.items():
        Path("d", name).symlink_to(target)
    assert [image for image, _, _ in listing("d")] == ["a/deep/x.png", "b/y.png", "c/z.png"]
    assert open_path(Path("d")).classes == ("a", "b", "c")


def test_decomposed_accents_match_typed_ones():
    touch("d/cafe\u0301/1.png", "d/b/1.png")
    assert open_path(Path("d")).with_classes(["café"]).classes == ("café",)


def test_caltech_classes_are_in_byte_order(caltech, monkeypatch):
    monkeypatch.setenv("RFBOF_DATA", str(caltech.parent.parent))
    assert open_named("caltech101").classes[:6] == (
        "Faces",
        "Faces_easy",
        "Leopards",
        "Motorbikes",
        "accordion",
        "airplanes",
    )
    assert len(open_named("caltech101", background=True).examples) == 9144


def test_a_file_that_appears_twice_is_used_once():
    touch("d/train/a/1.png", "d/train/a/2.png", "d/train/b/3.png", "d/test/a/4.png")
    shutil.copy("d/test/a/4.png", "d/train/a/leak.png")
    shutil.copy("d/train/a/2.png", "d/train/b/contested.png")
    with pytest.warns(RfbofWarning, match="identical"):
        kept = without_duplicates(with_digests(open_path(Path("d"))))
    assert [example.image for example in kept.examples] == ["test/a/4.png", "train/a/1.png", "train/b/3.png"]


SIZES = {"b": 60, "a": 31, "c": 26}
UNEVEN = Dataset(Path(), tuple(SIZES), tuple(Example(f"{c}{i}", c) for c, size in SIZES.items() for i in range(size)))


def test_random_splits_follow_the_papers_protocol():
    first, second = (random_split(UNEVEN, SplitSettings(), 0, number) for number in (0, 1))
    assert [example.label for example in first.train] == [*"b" * 25, *"a" * 25, *"c" * 25]
    assert Counter(example.label for example in first.test) == {"b": 25, "a": 6, "c": 1}
    assert not set(first.train) & set(first.test)
    assert first == random_split(UNEVEN, SplitSettings(), 0, 0)
    assert second.train != first.train != random_split(UNEVEN, SplitSettings(), 1, 0).train


def test_folds_are_stratified_and_test_each_image_once():
    folds = [Folds(UNEVEN, 10, 0).split(number) for number in range(10)]
    assert sorted(example for one in folds for example in one.test) == sorted(UNEVEN.examples)
    for one in folds:
        assert sorted(one.train + one.test) == sorted(UNEVEN.examples)
        assert all(abs(count - SIZES[label] / 10) < 1 for label, count in Counter(e.label for e in one.test).items())


def test_a_class_that_is_only_tested_is_not_trained():
    touch("d/seg_train/a/1.png", "d/seg_train/b/2.png", "d/seg_test/c/3.png", "d/seg_test/empty/notes.txt")
    assert open_path(Path("d")).with_role("train").classes == ("a", "b")


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 30)), min_size=40, max_size=90), st.integers(0, 9))
def test_no_split_parts_a_group(pictures, seed):
    examples = [Example(str(i), label, group=f"g{group}") for i, (label, group) in enumerate(pictures)]
    examples += [Example(f"{label}{i}", label) for label in "abc" for i in range(6)]
    dataset = Dataset(Path(), tuple("abc"), tuple(examples))
    folds = [Folds(dataset, 4, seed).split(number) for number in range(4)]
    drawn = random_split(dataset, SplitSettings(train=3, test=50), seed, 0)
    assert sorted(example for one in folds for example in one.test) == sorted(examples)
    assert Counter(example.label for example in drawn.train) == dict.fromkeys("abc", 3)
    for split in (*folds, drawn):
        assert {e.group for e in split.train} & {e.group for e in split.test} <= {""}


def test_a_class_that_is_one_group_is_never_held_out():
    dataset = UNEVEN.keep(e._replace(group="burst" if e.label == "c" else "") for e in UNEVEN.examples)
    assert {example.label for example in Folds(dataset, 5, 0).tested()} == {"a", "b"}
    with pytest.raises(RfbofError, match="'c' has no image left to test on"):
        random_split(dataset, SplitSettings(), 0, 0)
