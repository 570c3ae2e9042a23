"""Units of work: fit methods on one split's training images, and answer its test images."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from rfbof.core.cache import Cache
from rfbof.core.progress import bar, timed
from rfbof.core.schema import Ints1D, Record
from rfbof.core.stages import Memory
from rfbof.core.threads import parallel_map
from rfbof.experiment.retrieval import CopySearch, Searches, SearchScorer
from rfbof.experiment.tasks import Task
from rfbof.methods.encoding import Encoded, encode_batches
from rfbof.methods.fitting import Fitted, fit_methods, labelled_pictures
from rfbof.methods.method import Method
from rfbof.methods.model import Model
from rfbof.search.ranking import Query


class Outcome(Record):
    """One method's raw answers on one split."""

    predicted: Ints1D
    diagnostics: dict[str, float]
    searches: dict[str, Searches]


class _Answers:
    """One model's answers, as the test pictures arrive."""

    def __init__(self, model: Model, task: Task, encoder_number: int, scorer: SearchScorer | None) -> None:
        self.model = model
        self.encoder_number = encoder_number
        self.labels = task.dataset.labels(task.split.test)
        self.predicted: list[int] = []
        self.scorer = scorer

    def add(self, pictures: Sequence[Encoded]) -> None:
        descriptions = [picture.descriptions[self.encoder_number] for picture in pictures]
        probabilities = self.model.classify(descriptions)
        if self.scorer:
            found = zip(descriptions, probabilities, pictures, strict=True)
            queries = [Query(description.vector, own, picture.extra) for description, own, picture in found]
            self.scorer.add(queries, self.labels[len(self.predicted) :][: len(pictures)])
        self.predicted += probabilities.argmax(axis=1).tolist()

    def outcome(self) -> Outcome:
        return Outcome(
            predicted=np.array(self.predicted, np.int32),
            diagnostics={"dimensions": float(self.model.encoder.width), **self.model.classifier.diagnostics()},
            searches=self.scorer.finish() if self.scorer else {},
        )


def _answer(task: Task, batch: list[Fitted], memory: Memory) -> list[tuple[Method, Outcome]]:
    copies = CopySearch(task, memory) if task.retrieval else None
    answers = {}
    for number, fitted in enumerate(batch):
        for method, model in fitted.models.items():
            scorer = SearchScorer(method, model, fitted.table, task, copies) if copies else None
            answers[method] = _Answers(model, task, number, scorer)
    examine = copies.examine if copies else None
    encoders = [fitted.encoder for fitted in batch]
    paths = task.dataset.paths(task.split.test)
    with bar("testing", len(paths), "image") as progress:
        for pictures in encode_batches(encoders, paths, memory, strict=True, extra=examine):
            parallel_map(partial(_Answers.add, pictures=pictures), answers.values())
            progress.update(len(pictures))
    return [(method, own.outcome()) for method, own in answers.items()]


class _CheckedCache:
    """Keeps nothing that may have been learned from a picture other than the one that its key names."""

    def __init__(self, cache: Cache, task: Task) -> None:
        self._cache = cache
        self._task = task

    def get(self, kind: type[Record], key: Any) -> Record | None:
        return self._cache.get(kind, key)

    def put(self, key: Any, result: Record) -> None:
        self._task.check_unchanged()
        self._cache.put(key, result)


def run_units(task: Task, methods: Sequence[Method], cache: Cache, memory: Memory) -> Iterator[tuple[Method, Outcome]]:
    """Run methods on one split together, so that they share samples, vocabularies and passes over the images."""
    paths = set(task.dataset.paths(task.split.train + task.split.test))
    memory.retain(lambda picture_key: picture_key.path in paths)
    pictures = labelled_pictures(task.dataset, task.split.train, task.split.seed, task.training_key)
    for batch in fit_methods(methods, pictures, task.dataset.classes, memory, _CheckedCache(cache, task)):
        with timed("test"):
            outcomes = _answer(task, batch, memory)
        task.check_unchanged()
        batch.clear()  # Frees these training vectors before the next batch's are made.
        yield from outcomes
