"""A dataset is a list of labelled pictures under one folder."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rfbof.core.errors import RfbofError, suggest, warn
from rfbof.data.folders import subfolders
from rfbof.data.groups import number_groups


class Example(NamedTuple):
    image: str  # Relative to the dataset's root.
    label: str  # Empty for a picture in no class.
    role: str = ""  # "train", "test" or "validation", where the dataset comes already split.
    digest: str = ""  # Of the file's bytes, once screened.
    group: str = ""  # Pictures that share one stay on the same side of every split. Empty for a picture by itself.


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

    def labels(self, examples: Sequence[Example]) -> np.ndarray:
        """Each one's place in `classes`. A picture in no class gets the place after the last."""
        places = {name: number for number, name in enumerate((*self.classes, ""))}
        return np.array([places[example.label] for example in examples], np.intp)

    def groups(self, examples: Sequence[Example]) -> np.ndarray:
        """Each one's group, numbered from 0."""
        return number_groups(example.group or number for number, example in enumerate(examples))

    def by_class(self, examples: Iterable[Example]) -> tuple[Example, ...]:
        """In the order of `classes`, then by name. Pictures in no class come last."""
        by_name = sorted(examples)
        return tuple(by_name[i] for i in np.argsort(self.labels(by_name), kind="stable"))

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
