"""Training and test images. A split depends on the seed and the dataset alone, and never parts a group."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, model_serializer, model_validator

from rfbof.core.errors import RfbofError, counted
from rfbof.core.schema import Count, Settings, Whole
from rfbof.core.seeds import derive_seed, generator
from rfbof.data.datasets import Dataset, Example
from rfbof.data.folds import deal_folds

MAX_SPLITS = 10_000


class SplitSettings(Settings):
    repeats: Annotated[Count, Field(le=MAX_SPLITS)] = 10
    train: Count = 25
    test: Count = 25
    folds: Annotated[Whole, Field(ge=2, le=MAX_SPLITS)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _folds_once(cls, data: Any) -> Any:
        return {"repeats": 1, **data} if isinstance(data, Mapping) and data.get("folds") else data

    @model_validator(mode="after")
    def _one_kind(self) -> "SplitSettings":
        if self.folds and self.model_fields_set & {"train", "test"}:
            raise ValueError("give either 'folds' or 'train' and 'test', not both")
        if self.count > MAX_SPLITS:
            raise ValueError(f"there are {self.count:,} splits and the limit is {MAX_SPLITS:,}")
        return self

    @model_serializer
    def _used_keys(self) -> dict[str, Any]:
        if self.folds:
            return {"folds": self.folds} | ({"repeats": self.repeats} if self.repeats > 1 else {})
        return {"repeats": self.repeats, "train": self.train, "test": self.test}

    @property
    def count(self) -> int:
        return (self.folds or 1) * self.repeats


@dataclass(frozen=True)
class Split:
    number: int
    seed: int  # For everything fitted on this split.
    train: tuple[Example, ...]  # In the order of the dataset's classes.
    test: tuple[Example, ...]


def _shuffled_classes(dataset: Dataset, seed: int, *axes: str | int) -> dict[str, list[Example]]:
    members = defaultdict(list)
    for example in dataset.examples:
        members[example.label].append(example)
    return {
        name: [members[name][i] for i in generator(seed, *axes, name).permutation(len(members[name]))]
        for name in dataset.classes
    }


def _split(dataset: Dataset, number: int, seed: int, train: list[Example], test: list[Example]) -> Split:
    return Split(number, derive_seed(seed, "fit", number), dataset.by_class(train), dataset.by_class(test))


def check_class_sizes(dataset: Dataset, settings: SplitSettings) -> None:
    if settings.folds:
        needed, key, why = settings.folds, "splits.folds", "one for each fold"
    else:
        needed, key, why = settings.train + 1, "splits.train", f"{settings.train} to train on and 1 to test"
    counts = Counter(example.label for example in dataset.examples)
    for name in dataset.classes:
        if counts[name] < needed:
            raise RfbofError(
                f"The class '{name}' has {counted(counts[name], 'image')} and needs {needed}: {why}. "
                f"Lower {key}, or leave the class out of dataset.classes."
            )


def _group_of(example: Example) -> str | Example:
    return example.group or example


def random_split(dataset: Dataset, settings: SplitSettings, seed: int, number: int, most_train: int = 0) -> Split:
    """Training takes group after group. What is left of its last one is used by neither side.

    Testing leaves room for `most_train`, so that every size up to that has the same test set and nested training sets.
    """
    most_train = max(most_train, settings.train)
    classes = _shuffled_classes(dataset, seed, "split", number)
    train: list[Example] = []
    trained_groups: set[str | Example] = set()
    for members in classes.values():
        by_group = defaultdict(list)
        for example in members:
            by_group[_group_of(example)].append(example)
        # Groups that another class trains on come first, which leaves the most to test on.
        order = sorted(by_group, key=lambda group: group not in trained_groups)
        chosen = [example for group in order for example in by_group[group]][:most_train]
        train += chosen[: settings.train]
        trained_groups.update(map(_group_of, chosen))

    test: list[Example] = []
    for name, members in classes.items():
        unseen = [example for example in members if _group_of(example) not in trained_groups]
        if not unseen:
            raise RfbofError(
                f"The class '{name}' has no image left to test on: all {len(members)} are in a group with one of "
                f"the {most_train} to train on. Lower splits.train or use splits.folds. If new pictures will "
                "look as alike as these do, set dataset.look_alikes to false."
            )
        test += unseen[: settings.test]
    return _split(dataset, number, seed, train, test)


class Folds:
    """Stratified folds of about equal size. A class's only group always stays in training."""

    def __init__(self, dataset: Dataset, count: int, seed: int, repeat: int = 0) -> None:
        self.dataset = dataset
        self.count = count
        self.seed = seed
        axes = ("folds", repeat) if repeat else ("folds",)
        classes = _shuffled_classes(dataset, seed, *axes).values()
        self.examples = [example for members in classes for example in members]
        self.folds = deal_folds(dataset.labels(self.examples), dataset.groups(self.examples), count)

    def split(self, number: int) -> Split:
        """Splits are numbered on through the repeats."""
        train: list[Example] = []
        test: list[Example] = []
        for example, fold in zip(self.examples, self.folds.tolist(), strict=True):
            (test if fold == number % self.count else train).append(example)
        return _split(self.dataset, number, self.seed, train, test)

    def tested(self) -> list[Example]:
        return [example for example, fold in zip(self.examples, self.folds.tolist(), strict=True) if fold >= 0]


def given_split(dataset: Dataset, seed: int) -> Split:
    train = dataset.with_role("train")
    if untaught := [name for name in dataset.classes if name not in train.classes]:
        raise RfbofError(
            f"The class '{untaught[0]}' has 0 training images and needs at least 1. "
            "Add some, or list the others in dataset.classes."
        )
    return _split(dataset, 0, seed, list(train.examples), list(dataset.with_role("test").examples))
