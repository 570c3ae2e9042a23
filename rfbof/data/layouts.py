"""Telling a dataset's layout from its folders, and reading it."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from rfbof.core.errors import RfbofError
from rfbof.data.datasets import Dataset, Example, clean_label
from rfbof.data.folders import find_images, subfolders
from rfbof.data.label_csv import ROLES, read_label_csv


def _assemble(root: Path, examples: list[Example], folders: Iterable[str] = ()) -> Dataset:
    if not examples:
        raise RfbofError(f"There are no pictures in {root}.")
    has_test = any(example.role == "test" for example in examples)
    roles = {"validation": "validation" if has_test else "test"}
    examples = [Example(image, clean_label(label), roles.get(role, role)) for image, label, role, *_ in examples]
    classes = {example.label for example in examples if example.label} | set(map(clean_label, folders))
    return Dataset(root, tuple(sorted(classes, key=os.fsencode)), tuple(sorted(examples)))


def _parts(root: Path, folders: list[str]) -> dict[str, str]:
    """The role of each folder, if these are train and test folders and not classes. `seg_train` counts too."""
    words = {name: [word for word in re.split(r"[\W_]+", name.lower()) if word in ROLES] for name in folders}
    parts = {name: ROLES[found[0]] for name, found in words.items() if found and subfolders(root / name)}
    roles = set(parts.values())
    return (
        parts if "train" in roles and (len(roles) > 1 or len(folders) == 1 or "test" in map(str.lower, folders)) else {}
    )


def _from_folder(root: Path) -> Dataset:
    folders, images = subfolders(root), find_images(root)
    if not (parts := _parts(root, folders)):
        return _assemble(
            root, [Example(image, image.split("/")[0] if "/" in image else "") for image in images], folders
        )
    examples = []
    for image in images:
        part, *rest = image.split("/")
        examples.append(Example(image, rest[0] if part in parts and len(rest) > 1 else "", parts.get(part, "other")))
    return _assemble(
        root, examples, [name for part in parts if parts[part] == "train" for name in subfolders(root / part)]
    )


def open_path(path: Path) -> Dataset:
    if path.is_dir():
        return _from_folder(path)
    if not path.is_file():
        raise RfbofError(f"There is no folder or CSV file at {path}.")
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        raise RfbofError(f"{path} is not a dataset. Give a folder with a subfolder for each class, or a .csv file.")
    return _assemble(path.parent, [Example(*row) for row in dict.fromkeys(read_label_csv(path))])
