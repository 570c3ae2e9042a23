"""Training and test images. A split depends on the seed and the dataset alone."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, model_serializer, model_validator

from rfbof.core.errors import RfbofError
from rfbof.core.schema import Count, Settings, Whole
from rfbof.core.seeds import derive_seed, generator
from rfbof.data.datasets import Dataset, Example

MAX_SPLITS = 10_000


class SplitSettings(Settings):
    repeats: Annotated[Count, Field(le=MAX_SPLITS)] = 10
    train: Count = 25
    test: Count = 25
    folds: Annotated[Whole, Field(ge=2, le=MAX_SPLITS)] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> "SplitSettings":
        if self.folds and self.model_fields_set - {"folds"}:
            raise ValueError("give either 'folds' or 'repeats', 'train' and 'test', not both")
        return self

    @model_serializer
    def _used_keys(self) -> dict[str, Any]:
        return (
            {"folds": self.folds} if self.folds else {"repeats": self.repeats, "train": self.train, "test": self.test}
        )

    @property
    def count(self) -> int:
        return self.folds or self.repeats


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
    needed, key = (settings.folds, "splits.folds") if settings.folds else (settings.train + 1, "splits.train")
    why = "one for each fold" if settings.folds else f"{settings.train} to train on and 1 to test"
    for name, members in _shuffled_classes(dataset, 0).items():
        if len(members) < needed:
            raise RfbofError(
                f"The class '{name}' has {len(members)} images and needs {needed}: {why}. "
                f"Lower {key}, or leave the class out of dataset.classes."
            )


def random_split(dataset: Dataset, settings: SplitSettings, seed: int, number: int) -> Split:
    classes = _shuffled_classes(dataset, seed, "split", number).values()
    train = [example for members in classes for example in members[: settings.train]]
    return _split(
        dataset, number, seed, train, [e for members in classes for e in members[settings.train :][: settings.test]]
    )


def fold(dataset: Dataset, folds: int, seed: int, number: int) -> Split:
    """Deal the classes out one after another, which stratifies the folds and keeps them the same size.

    A class's only picture always stays in training.
    """
    classes = _shuffled_classes(dataset, seed, "folds").values()
    test = [example for members in classes if len(members) > 1 for example in members][number::folds]
    held_out = set(test)
    return _split(dataset, number, seed, [example for example in dataset.examples if example not in held_out], test)


def given_split(dataset: Dataset, seed: int) -> Split:
    train = dataset.with_role("train")
    if untaught := [name for name in dataset.classes if name not in train.classes]:
        raise RfbofError(
            f"The class '{untaught[0]}' has 0 training images and needs at least 1. "
            "Add some, or list the others in dataset.classes."
        )
    return _split(dataset, 0, seed, list(train.examples), list(dataset.with_role("test").examples))
