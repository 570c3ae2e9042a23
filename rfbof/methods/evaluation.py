"""Scoring a model on labelled pictures."""

from typing import NamedTuple

import numpy as np

from rfbof.classifiers.metrics import balanced_error
from rfbof.core.errors import RfbofError, abridged, suggest, warn
from rfbof.core.progress import announce, track
from rfbof.data.datasets import Dataset
from rfbof.data.images import UnreadableImage
from rfbof.data.names import respellings
from rfbof.data.screening import with_digests
from rfbof.methods.model import Model


class Evaluation(NamedTuple):
    labels: np.ndarray
    predicted: np.ndarray
    unreadable: list[str]

    @property
    def error(self) -> float:
        return float(np.mean(self.labels != self.predicted))

    @property
    def balanced_accuracy(self) -> float:
        return 1 - balanced_error(self.labels, self.labels != self.predicted)


def _in_models_spelling(dataset: Dataset, model: Model) -> Dataset:
    present = dict.fromkeys(example.label for example in dataset.examples)
    spellings = respellings(present, model.classes)
    if spellings:
        announce(f"  Taking {abridged((f'{label!r} for {name!r}' for label, name in spellings.items()), 6)}")
    unknown = [label for label in present if spellings.get(label, label) not in model.classes]
    if len(unknown) == len(present):
        raise RfbofError(
            f"The model knows none of these classes, such as '{unknown[0]}'. {suggest(unknown[0], model.classes)}"
        )
    if unknown:
        warn(f"The model does not know {len(unknown)} of the classes, such as '{unknown[0]}'. They count as errors.")
    return dataset.keep(e._replace(label=spellings.get(e.label, e.label)) for e in dataset.examples)


def _without_training_pictures(dataset: Dataset, model: Model) -> Dataset:
    trained_on = set(model.training_digests)
    new = [example for example in with_digests(dataset).examples if example.digest not in trained_on]
    total = len(dataset.examples)
    if not new:
        warn(f"All {total} pictures were used in training, so this score is too good.")
        return dataset
    if len(new) < total:
        warn(f"{total - len(new)} of the {total} pictures were used in training, and are left out of the score.")
    return dataset.keep(new)


def evaluate_model(model: Model, dataset: Dataset) -> Evaluation:
    dataset = _without_training_pictures(_in_models_spelling(dataset, model), model)
    labels = []
    predicted = []
    unreadable = []
    results = track(model.stream(dataset.paths()), "evaluating", len(dataset.examples))
    for example, result in zip(dataset.examples, results, strict=True):
        if isinstance(result, UnreadableImage):
            unreadable.append(str(result))
        else:
            labels.append(example.label)
            predicted.append(model.classes[result.probabilities.argmax()])
    if not labels:
        raise RfbofError(f"None of the pictures can be read. {unreadable[0]}")
    return Evaluation(np.array(labels), np.array(predicted), unreadable)
