"""From a config's `dataset` and `splits` to the splits themselves, with every image checked first."""

from collections.abc import Sequence
from pathlib import Path

from rfbof.core.errors import RfbofError
from rfbof.core.schema import Record
from rfbof.core.seeds import generator
from rfbof.data.datasets import Dataset, open_named, open_path
from rfbof.data.screening import with_digests, without_duplicates, without_unreadable
from rfbof.data.splits import SplitSettings, check_class_sizes, fold, given_split, random_split
from rfbof.experiment.cache import Cache
from rfbof.experiment.config import Config, DatasetSettings, RandomClasses
from rfbof.experiment.units import Task


class Readable(Record):
    """Marks files that were all decoded without error."""


def _check_count(count: int, classes: Sequence[str]) -> None:
    if count > len(classes):
        raise RfbofError(f"dataset.classes asks for {count} classes, and the dataset has {len(classes)}. Lower it.")


def open_dataset(settings: DatasetSettings | None, folder: Path) -> Dataset:
    if settings is None:
        raise RfbofError(
            "The config needs a 'dataset', such as 'dataset: {name: sample}' or 'dataset: {path: photos}'."
        )
    if settings.name:
        dataset = open_named(settings.name, background=settings.background)
    else:
        dataset = open_path(folder / Path(str(settings.path)).expanduser())
    if isinstance(settings.classes, int):
        _check_count(settings.classes, dataset.classes)
        return dataset.with_classes(dataset.classes[: settings.classes])
    return dataset.with_classes(settings.classes) if isinstance(settings.classes, tuple) else dataset


def screen(dataset: Dataset, cache: Cache, *, skip_unreadable: bool) -> Dataset:
    """The labelled, readable, distinct pictures, with their digests."""
    dataset = with_digests(dataset.labelled())
    if not cache.get(Readable, key := [example.digest for example in dataset.examples]):
        dataset = without_unreadable(dataset, skip=skip_unreadable)
        if len(dataset.examples) == len(key):
            cache.put(key, Readable())
    dataset = without_duplicates(dataset)
    dataset.check_trainable()
    return dataset


def draw_tasks(config: Config, dataset: Dataset) -> list[Task]:
    assert config.dataset
    classes, settings = config.dataset.classes, config.splits or SplitSettings()
    is_given = dataset.is_split and not config.splits
    if not is_given:
        check_class_sizes(dataset, settings)
    tasks = []
    for number in range(1 if is_given else settings.count):
        chosen = dataset
        if isinstance(classes, RandomClasses):
            _check_count(classes.random, dataset.classes)
            drawn = generator(config.seed, "classes", number).permutation(len(dataset.classes))[: classes.random]
            chosen = dataset.with_classes(dataset.classes[i] for i in drawn)
        if is_given:
            split = given_split(chosen, config.seed)
        elif settings.folds:
            split = fold(chosen, settings.folds, config.seed, number)
        else:
            split = random_split(chosen, settings, config.seed, number)
        tasks.append(Task(dataset.root, chosen.classes, split, config.retrieval))
    return tasks
