"""A dataset is a list of labelled pictures under one folder."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rfbof.core.errors import RfbofError, abridged, counted, suggest, warn
from rfbof.data.folders import subfolders
from rfbof.data.groups import number_groups
from rfbof.data.names import as_file_name, as_text


class Example(NamedTuple):
    image: str  # Relative to the dataset's root.
    label: str  # Empty for a picture in no class.
    role: str = ""  # "train", "test" or "validation", where the dataset comes already split.
    digest: str = ""  # Of the file's bytes, once screened.
    group: str = ""  # Pictures that share one stay on the same side of every split. Empty for a picture by itself.
    stamp: tuple[int, ...] = ()  # Of the file, when its digest was taken.


@dataclass(frozen=True)
class Dataset:
    root: Path
    classes: tuple[str, ...]
    examples: tuple[Example, ...]
    layout: str = "class folders"  # In words, for the user.
    other_files: tuple[str, ...] = ()
    why_no_classes: str = ""

    @property
    def is_split(self) -> bool:
        return {"train", "test"} <= {example.role for example in self.examples if example.label}

    def paths(self, examples: Iterable[Example] | None = None) -> list[str]:
        # Joined as text, since a Path for each of many pictures is slow.
        root = "" if self.root == Path() else str(self.root)
        chosen = self.examples if examples is None else examples
        return [os.path.join(root, example.image) for example in chosen]  # noqa: PTH118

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
        classes = tuple(name for name in self.classes if name not in elsewhere)
        return replace(self, classes=classes, examples=tuple(part))

    def with_classes(self, names: Iterable[str]) -> "Dataset":
        self._require_classes()
        chosen = dict.fromkeys(map(as_text, names))
        for name in chosen:
            if name not in self.classes:
                raise RfbofError(f"dataset.classes: there is no class '{name}'. {suggest(name, self.classes)}")
        classes = tuple(name for name in self.classes if name in chosen)
        examples = tuple(example for example in self.examples if example.label in chosen)
        return replace(self, classes=classes, examples=examples)

    def _require_classes(self) -> None:
        if not self.classes:
            raise RfbofError(self.why_no_classes or f"{self.root} gives no picture a class.")

    def labelled(self) -> "Dataset":
        self._require_classes()
        if loose := [example for example in self.examples if not example.label]:
            warn(f"{counted(len(loose), 'picture')} in no class will be left out of {self.root}: {places_of(loose)}")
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
            inner = self.root / as_file_name(self.classes[0])
            has_subfolders = os.path.isdir(inner) and subfolders(inner)  # noqa: PTH112  # Any label may be tried.
            remedy = f"Did you mean {inner}?" if has_subfolders else "Add one, or see dataset.classes."
            raise RfbofError(f"There is 1 class, '{self.classes[0]}', and at least 2 are needed. {remedy}")


def places_of(examples: Sequence[Example]) -> str:
    """Their top folders or, for loose pictures, their names."""
    places = dict.fromkeys("".join(example.image.partition("/")[:2]) for example in examples)
    return abridged(places, 4)
