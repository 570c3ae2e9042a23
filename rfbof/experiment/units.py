"""Units of work: fit methods on one split's training images, and answer its test images."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from rfbof.classifiers.training_table import TrainingTable
from rfbof.core.cache import Cache
from rfbof.core.progress import bar, timed
from rfbof.core.schema import Ints1D, Record
from rfbof.core.stages import Memory
from rfbof.core.threads import parallel_map
from rfbof.experiment.retrieval import Searches, SearchScorer
from rfbof.experiment.tasks import Task
from rfbof.methods.encoding import Encoded, encode_batches
from rfbof.methods.fitting import Fitted, fit_methods, labelled_pictures
from rfbof.methods.method import Method
from rfbof.methods.model import Model


class Outcome(Record):
    """One method's raw answers on one split."""

    predicted: Ints1D
    diagnostics: dict[str, float]
    searches: dict[str, Searches]


class _Answers:
    """One model's answers, as the test pictures arrive."""

    def __init__(self, model: Model, table: TrainingTable, task: Task, encoder_number: int) -> None:
        self.model = model
        self.encoder_number = encoder_number
        self.labels = task.dataset.labels(task.split.test)
        self.predicted: list[int] = []
        self.scorer = SearchScorer(model, table, len(task.split.train), task.retrieval) if task.retrieval else None

    def add(self, pictures: Sequence[Encoded]) -> None:
        descriptions = [picture.descriptions[self.encoder_number] for picture in pictures]
        for description, probabilities in zip(descriptions, self.model.classify(descriptions), strict=True):
            if self.scorer:
                self.scorer.add(description.vector, probabilities, self.labels[len(self.predicted)])
            self.predicted.append(probabilities.argmax())

    def outcome(self) -> Outcome:
        return Outcome(
            predicted=np.array(self.predicted, np.int32),
            diagnostics={"dimensions": float(self.model.encoder.width), **self.model.classifier.diagnostics()},
            searches=self.scorer.finish() if self.scorer else {},
        )


def _answer(task: Task, batch: list[Fitted], memory: Memory) -> list[tuple[Method, Outcome]]:
    answers = {
        method: _Answers(model, fitted.table, task, number)
        for number, fitted in enumerate(batch)
        for method, model in fitted.models.items()
    }
    paths = task.dataset.paths(task.split.test)
    with bar("testing", len(paths), "image") as progress:
        for pictures in encode_batches([fitted.encoder for fitted in batch], paths, memory, strict=True):
            parallel_map(partial(_Answers.add, pictures=pictures), answers.values())
            progress.update(len(pictures))
    return [(method, own.outcome()) for method, own in answers.items()]


def run_units(task: Task, methods: Sequence[Method], cache: Cache, memory: Memory) -> Iterator[tuple[Method, Outcome]]:
    """Run methods on one split together, so that they share samples, vocabularies and passes over the images."""
    paths = set(task.dataset.paths(task.split.train + task.split.test))
    memory.retain(lambda picture_key: picture_key.path in paths)
    pictures = labelled_pictures(task.dataset, task.split.train, task.split.seed, task.training_key)
    for batch in fit_methods(methods, pictures, task.dataset.classes, memory, cache):
        with timed("test"):
            outcomes = _answer(task, batch, memory)
        batch.clear()  # Frees these training vectors before the next batch's are made.
        yield from outcomes
