"""A dataset is a list of labelled pictures: from class folders, train and test folders, a CSV, or a name."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from rfbof.core.errors import RfbofError, suggest, warn
from rfbof.data.catalogue import BACKGROUND, COREL_CLASSES, DOWNLOADS, NAMES
from rfbof.data.folders import find_images, subfolders
from rfbof.data.label_csv import ROLES, read_label_csv


class Example(NamedTuple):
    image: str  # Relative to the dataset's root.
    label: str  # Empty for a picture in no class.
    role: str = ""  # "train", "test" or "validation", where the dataset comes already split.
    digest: str = ""  # Of the file's bytes, once screened.


@dataclass(frozen=True)
class Dataset:
    root: Path
    classes: tuple[str, ...]
    examples: tuple[Example, ...]

    @property
    def is_split(self) -> bool:
        return {"train", "test"} <= {example.role for example in self.examples}

    def paths(self, examples: Iterable[Example] | None = None) -> list[str]:
        return [str(self.root / example.image) for example in (self.examples if examples is None else examples)]

    def by_class(self, examples: Iterable[Example]) -> tuple[Example, ...]:
        """In the order of `classes`, then by name. Pictures in no class come last."""
        place = {name: number for number, name in enumerate((*self.classes, ""))}
        return tuple(sorted(examples, key=lambda example: (place[example.label], example.image)))

    def keep(self, examples: Iterable[Example]) -> "Dataset":
        return replace(self, examples=tuple(examples))

    def with_role(self, role: str) -> "Dataset":
        """The training or the test part, or everything where the dataset is not split."""
        part = [example for example in self.examples if example.role in (role, "")]
        if not part:
            raise RfbofError(f"{self.root} has no '{role}' pictures that are not also in another part.")
        elsewhere = {example.label for example in self.examples} - {example.label for example in part}
        return Dataset(self.root, tuple(name for name in self.classes if name not in elsewhere), tuple(part))

    def with_classes(self, names: Iterable[str]) -> "Dataset":
        chosen = dict.fromkeys(map(clean_label, names))
        for name in chosen:
            if name not in self.classes:
                raise RfbofError(f"dataset.classes: there is no class '{name}'. {suggest(name, self.classes)}")
        classes = tuple(name for name in self.classes if name in chosen)
        return Dataset(self.root, classes, tuple(example for example in self.examples if example.label in chosen))

    def labelled(self) -> "Dataset":
        if not self.classes:
            raise RfbofError(f"{self.root} has no class folders. Put each class's pictures in a subfolder of its own.")
        if loose := [example.image for example in self.examples if not example.label]:
            warn(f"{len(loose)} pictures in {self.root}, such as {loose[0]}, are outside its classes and are left out.")
        return self.keep(example for example in self.examples if example.label)

    def check_trainable(self) -> None:
        counts = Counter(example.label for example in self.examples)
        for name in self.classes:
            if not counts[name]:
                raise RfbofError(
                    f"The class '{name}' has 0 usable training images and needs at least 1. "
                    "Add pictures, remove its folder, or list the other classes in dataset.classes."
                )
        if len(self.classes) < 2:
            inner = self.root / self.classes[0]
            remedy = (
                f"Did you mean {inner}?" if inner.is_dir() and subfolders(inner) else "Add one, or see dataset.classes."
            )
            raise RfbofError(f"There is 1 class, '{self.classes[0]}', and at least 2 are needed. {remedy}")


def clean_label(name: str) -> str:
    # macOS stores accents decomposed and keyboards type them composed.
    return unicodedata.normalize("NFC", name)


def _assemble(root: Path, examples: list[Example], folders: Iterable[str] = ()) -> Dataset:
    if not examples:
        raise RfbofError(f"There are no pictures in {root}.")
    has_test = any(example.role == "test" for example in examples)
    roles = {"validation": "validation" if has_test else "test"}
    examples = [Example(image, clean_label(label), roles.get(role, role)) for image, label, role, _ in examples]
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


def named_root(name: str) -> Path:
    """The image folder of a named dataset, downloaded or drawn if it is missing."""
    if name == "sample":
        from rfbof.data.sample import sample_root

        return sample_root()
    download = DOWNLOADS[name]
    if download.is_present:
        return download.root
    from rfbof.data.fetch import fetch

    return fetch(download)


def open_named(name: str, *, background: bool = False) -> Dataset:
    root = named_root(name)
    if name == "corel1k":
        present = set(find_images(root))
        examples = [Example(f"{number}.jpg", COREL_CLASSES[number // 100]) for number in range(1000)]
        if missing := [example.image for example in examples if example.image not in present]:
            raise RfbofError(
                f"{root} lacks {len(missing)} of its 1,000 images. Remove it and run `rfbof fetch {name}`."
            )
        return Dataset(root, COREL_CLASSES, tuple(examples))
    dataset = _from_folder(root)
    return dataset.with_classes(label for label in dataset.classes if background or label != BACKGROUND)


def open_path(path: Path) -> Dataset:
    if path.is_dir():
        return _from_folder(path)
    if not path.is_file():
        raise RfbofError(f"There is no folder or CSV file at {path}.")
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        raise RfbofError(f"{path} is not a dataset. Give a folder with a subfolder for each class, or a .csv file.")
    return _assemble(path.parent, [Example(*row) for row in dict.fromkeys(read_label_csv(path))])


def locate(place: str | os.PathLike[str]) -> dict[str, str]:
    """What a user typed for a dataset, as a config would say it. A path that exists wins over a name."""
    if Path(place).exists():
        return {"path": os.fspath(place)}
    if str(place) in NAMES:
        return {"name": str(place)}
    raise RfbofError(f"'{place}' is not a folder, a CSV file or a dataset's name ({', '.join(NAMES)}).")
