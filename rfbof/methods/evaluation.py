"""Scoring a model on labelled pictures."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from rfbof.classifiers.metrics import balanced_error
from rfbof.core.errors import RfbofError, abridged, suggest, warn
from rfbof.core.progress import announce, track
from rfbof.data.datasets import Dataset
from rfbof.data.images import Reader, Reading
from rfbof.data.names import respellings
from rfbof.data.screening import distinct
from rfbof.methods.answers import Answers
from rfbof.methods.fingerprints import Fingerprint, Fingerprinter, sketch
from rfbof.methods.model import Model


@dataclass(frozen=True)
class Evaluation:
    """`has_look_alike` marks the pictures that look like a training picture, or are in a group with one."""

    labels: np.ndarray
    predicted: np.ndarray
    unreadable: list[str]
    has_look_alike: np.ndarray

    @property
    def error(self) -> float:
        return float(np.mean(self.labels != self.predicted))

    @property
    def balanced_accuracy(self) -> float:
        return 1 - balanced_error(self.labels, self.labels != self.predicted)

    def without_look_alikes(self) -> "Evaluation":
        others = ~self.has_look_alike
        return Evaluation(self.labels[others], self.predicted[others], self.unreadable, self.has_look_alike[others])


class Tested(NamedTuple):
    evaluation: Evaluation
    answers: Answers
    twins: dict[int, str]  # For each picture with a look-alike in training, that one's digest.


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
    dataset = distinct(dataset)
    if not dataset.examples:
        raise RfbofError("No picture is left to score.")
    new = [example for example in dataset.examples if example.digest not in trained_on]
    total = len(dataset.examples)
    if not new:
        warn(f"All {total} pictures were used in training, so this score is too good.")
        return dataset
    if len(new) < total:
        warn(f"{total - len(new)} of the {total} pictures were used in training, and are left out of the score.")
    return dataset.keep(new)


def _twins(model: Model, dataset: Dataset, fingerprints: list[Fingerprint]) -> dict[int, str]:
    if not model.gallery:
        return {}
    numbers = {name: number for number, name in enumerate(model.classes)}
    labels = np.array([numbers.get(example.label, len(numbers)) for example in dataset.examples])
    links = model.gallery.look_alikes(fingerprints, labels)
    twins = {query: model.training_digests[row] for query, row in links[::-1].tolist()}
    trained_on = set(model.training_digests)
    return twins | {row: one.digest for row, one in enumerate(dataset.examples) if one.digest in trained_on}


def _fingerprint(fingerprinter: Fingerprinter, reading: Reading, reader: Reader) -> Fingerprint:
    return fingerprinter.take(sketch(reader, reading))


def evaluate_model(model: Model, dataset: Dataset, trained_groups: Collection[str] = ()) -> Tested:
    """`trained_groups` are those of the dataset's own groups that are in its training part."""
    dataset = _without_training_pictures(_in_models_spelling(dataset, model), model)

    fingerprint = None
    if model.gallery:
        fingerprint = partial(_fingerprint, model.gallery.collection.fingerprinter, model.encoder.reading)

    examples = []
    rows = []
    fingerprints = []
    unreadable = []
    results = track(model.classify_stream(dataset.paths(), fingerprint), "evaluating", len(dataset.examples))
    for example, encoded in zip(dataset.examples, results, strict=True):
        if encoded.error:
            unreadable.append(str(encoded.error))
        else:
            examples.append(example)
            rows.append(encoded.answer)
            fingerprints.append(encoded.extra)
    if not examples:
        raise RfbofError(f"None of the pictures can be read. {unreadable[0]}")

    answers = Answers.of(dataset.keep(examples), model.classes, np.array(rows))
    twins = _twins(model, answers.dataset, fingerprints)
    has_look_alike = np.array([row in twins or one.group in trained_groups for row, one in enumerate(examples)])
    return Tested(Evaluation(answers.labels, answers.predicted, unreadable, has_look_alike), answers, twins)
