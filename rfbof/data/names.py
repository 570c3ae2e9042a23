"""What names mean: which are parts of a dataset and not classes, and when two spell the same class."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable

TRAIN, TEST, VALIDATION, UNUSED = "train", "test", "validation", "other"
ROLE_WORDS = {
    **dict.fromkeys(("train", "training", "trn", "trainval", "trainset", "traindata"), TRAIN),
    **dict.fromkeys(("test", "testing", "tst", "testset", "testdata", "eval", "evaluation", "holdout"), TEST),
    **dict.fromkeys(("val", "valid", "validate", "validation", "valset", "dev"), VALIDATION),
    **dict.fromkeys(("unlabeled", "unlabelled", "pred", "predict", "prediction", "predictions", "inference"), UNUSED),
}
CONTAINER_WORDS = frozenset(
    {"all", "data", "dataset", "file", "files", "raw", "jpeg", "jpegimages", "jpg", "png"}
    | {"image", "images", "img", "imgs", "photos", "pics", "pictures"}
)
FILLER_WORDS = CONTAINER_WORDS | {"final", "private", "public", "seg", "set", "single", "split", "v"}
FOLD_WORDS = frozenset(["batch", "chunk", "cv", "fold", "kfold", "part", "shard", "split"])
ANNOTATION_WORDS = frozenset(
    {"annotation", "annotations", "label", "labels", "meta", "metadata"}
    | {"ground", "truth", "gt", "mask", "masks", "segmentation"}
)


def as_text(name: str) -> str:
    """One spelling, whatever the locale. macOS stores accents decomposed, and keyboards type them composed."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", name.encode(errors="surrogateescape").decode(errors="surrogateescape"))


def as_file_name(text: str) -> str:
    """A path from a UTF-8 file, as the file system will take it in any locale."""
    return os.fsdecode(text.encode(errors="surrogateescape"))


def in_byte_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: name.encode(errors="surrogateescape"))


def words(name: str) -> list[str]:
    """In lower case, cut at punctuation, digits and a change of case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+", spaced.lower())


def mentioned_role(name: str) -> str:
    """The role that a name such as "cats_train" or "test tube" mentions, or nothing."""
    return next((ROLE_WORDS[word] for word in words(name) if word in ROLE_WORDS), "")


def without_role(name: str) -> list[str]:
    return [word for word in words(name) if word not in ROLE_WORDS]


def role_of(name: str) -> str:
    """The role of a name that says nothing else, such as "Training", "test1" or "val_images"."""
    return mentioned_role(name) if FILLER_WORDS.issuperset(without_role(name)) else ""


def is_container(name: str) -> bool:
    """Such as "images" or "JPEGImages"."""
    return bool(words(name)) and CONTAINER_WORDS.issuperset(words(name))


def is_fold(name: str) -> bool:
    """Such as "fold_0", "images_part_2" or "images_001"."""
    is_numbered = any(character.isdigit() for character in name)
    return is_numbered and (is_container(name) or not FOLD_WORDS.isdisjoint(words(name)[-1:]))


def is_annotation(name: str) -> bool:
    return bool(words(name)) and ANNOTATION_WORDS.issuperset(words(name))


def without_zero_decimals(text: str) -> str:
    """A column of whole numbers with a gap in it is saved with "3.0" for "3"."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def _spelling_key(label: str) -> str:
    return re.sub(r"(?<=\w)[\s_-]+(?=[^\W\d])|(?<=[^\W\d])[\s_-]+(?=\w)", "", without_zero_decimals(label).casefold())


def respellings(labels: Collection[str], classes: Collection[str]) -> dict[str, str]:
    """The class meant by each label that is no class, where just one fits: "livingroom" for "Living_Room"."""
    by_key = defaultdict(list)
    for name in classes:
        by_key[_spelling_key(name)].append(name)
    found = {}
    for label in labels:
        fitting = by_key[_spelling_key(label)]
        # Beside its twin, as "A" is beside "a", a label is a class of its own.
        if label not in classes and len(fitting) == 1 and fitting[0] not in labels:
            found[label] = fitting[0]
    return found
