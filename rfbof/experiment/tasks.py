"""From a config's `dataset` and `splits` to the splits themselves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from rfbof.core.cache import Cache, digest
from rfbof.core.errors import RfbofError, abridged, warn
from rfbof.core.seeds import generator
from rfbof.core.stages import Subject, shared
from rfbof.data.datasets import Dataset, Example
from rfbof.data.images import PictureSettings
from rfbof.data.opening import DatasetSettings, RandomClasses, check_class_count, open_dataset
from rfbof.data.screening import check_unchanged, distinct
from rfbof.data.splits import Folds, Split, SplitSettings, check_class_sizes, given_split, random_split
from rfbof.methods.look_alikes import prepare
from rfbof.search.settings import RetrievalSettings


def _content(examples: Sequence[Example]) -> list[tuple[str, str]]:
    return [(example.digest, example.label) for example in examples]


@dataclass(frozen=True, eq=False)
class Task:
    """A split, and how it is scored."""

    dataset: Dataset
    split: Split
    retrieval: RetrievalSettings | None

    @cached_property
    def training_key(self) -> str:
        groups = self.dataset.groups(self.split.train).tolist()
        return digest(self.dataset.classes, self.split.seed, _content(self.split.train), groups)

    @cached_property
    def key(self) -> str:
        return digest(self.training_key, _content(self.split.test), self.retrieval)

    def check_unchanged(self) -> None:
        check_unchanged(self.dataset, self.split.train + self.split.test)

    def for_any_folder(self) -> "Task":
        """As it is sent to a worker: with an absolute path, and without the pictures of other splits."""
        return replace(self, dataset=Dataset(self.dataset.root.resolve(), self.dataset.classes, ()))


class TaskSource(Subject):
    """Draws the tasks of a sweep's points. Points that agree on the data share the work of checking it."""

    def __init__(self, folder: Path, cache: Cache, skip_unreadable: bool) -> None:
        super().__init__()
        self.folder = folder
        self.cache = cache
        self.skip_unreadable = skip_unreadable

    @shared
    def _dataset(self, settings: DatasetSettings | None) -> Dataset:
        dataset = distinct(open_dataset(settings, self.folder).labelled())
        assert settings
        # A named benchmark keeps its published protocol.
        look_alikes = settings.name is None if settings.look_alikes is None else settings.look_alikes
        # No method's settings are used, so that the groups depend on the dataset alone.
        return prepare(
            dataset, look_alikes, PictureSettings(), self.cache, skip_unreadable=self.skip_unreadable
        ).dataset

    def _chosen_classes(self, settings: DatasetSettings | None, seed: int, number: int) -> Dataset:
        dataset = self._dataset(settings)
        if not settings or not isinstance(settings.classes, RandomClasses):
            return dataset
        count = settings.classes.random
        check_class_count(count, dataset.classes)
        drawn = generator(seed, "classes", number).permutation(len(dataset.classes))[:count]
        return dataset.with_classes(dataset.classes[i] for i in drawn)

    @shared
    def _folds(self, settings: DatasetSettings, classes: tuple[str, ...], count: int, seed: int, repeat: int) -> Folds:
        folds = Folds(self._dataset(settings).with_classes(classes), count, seed, repeat)
        if untested := sorted(set(classes) - {example.label for example in folds.tested()}):
            warn(f"Each of these classes is one group of pictures, so it cannot be tested: {abridged(untested)}.")
        return folds

    @shared
    def tasks(
        self,
        settings: DatasetSettings | None,
        splits: SplitSettings | None,
        seed: int,
        retrieval: RetrievalSettings | None,
        most_train: int,
    ) -> list[Task]:
        if splits is None and self._dataset(settings).is_split:
            dataset = self._chosen_classes(settings, seed, 0)
            return [Task(dataset, given_split(dataset, seed), retrieval)]
        splits = splits or SplitSettings()
        check_class_sizes(self._dataset(settings), splits)
        tasks = []
        for number in range(splits.count):
            dataset = self._chosen_classes(settings, seed, number)
            if settings and splits.folds:
                split = self._folds(settings, dataset.classes, splits.folds, seed, number // splits.folds).split(number)
            else:
                split = random_split(dataset, splits, seed, number, most_train)
            if not split.test:
                raise RfbofError(
                    f"There are too few groups of pictures for {splits.folds} folds. Lower splits.folds. If new "
                    "pictures will look as alike as these do, set dataset.look_alikes to false."
                )
            tasks.append(Task(dataset, split, retrieval))
        return tasks
