"""Units of work: fit methods on one split's training images, and answer its test images."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from rfbof.codebooks.learning import Learned
from rfbof.core.progress import stage, track
from rfbof.core.schema import Ints1D, Record, Settings
from rfbof.data.datasets import Example
from rfbof.data.splits import Split
from rfbof.descriptors.memo import Memo
from rfbof.experiment.cache import Cache, digest
from rfbof.experiment.config import RetrievalSettings
from rfbof.experiment.retrieval import Searches, SearchScorer
from rfbof.models.encoding import chunks, encode
from rfbof.models.fitting import Fitted, fit_methods
from rfbof.models.forest_classifier import ForestFit
from rfbof.models.method import Method


class Outcome(Record):
    """One method's raw answers on one split."""

    predicted: Ints1D
    diagnostics: dict[str, float]
    searches: dict[str, Searches]


@dataclass(frozen=True, eq=False)
class Task:
    """A split, and how it is scored."""

    root: Path
    classes: tuple[str, ...]
    split: Split
    retrieval: RetrievalSettings | None

    def _content(self, examples: Sequence[Example]) -> list[tuple[str, str]]:
        return [(example.digest, example.label) for example in examples]

    @cached_property
    def training_key(self) -> str:
        return digest(self.classes, self.split.seed, self._content(self.split.train))

    @cached_property
    def key(self) -> str:
        return digest(self.training_key, self._content(self.split.test), self.retrieval)

    def paths(self, examples: Sequence[Example]) -> list[str]:
        return [str(self.root / example.image) for example in examples]


def _diagnostics(fitted: Fitted, method: Method) -> dict[str, float]:
    fit, found = fitted.models[method].classifier, {"dimensions": float(fitted.encoder.width)}
    if isinstance(fit, ForestFit):
        found |= {"oob_error": fit.oob_error, "margin": fit.margin}
        found |= {f"importance:{name}": value for name, value in fit.importance.items()}
    return found


def _answer(task: Task, batch: list[Fitted], memo: Memo) -> list[tuple[Method, Outcome]]:
    members = [
        (number, method, model) for number, fitted in enumerate(batch) for method, model in fitted.models.items()
    ]
    answers: dict[Method, list[np.ndarray]] = {method: [] for _, method, _ in members}
    scorers = {m: SearchScorer(model, batch[n].table, task.retrieval) for n, m, model in members if task.retrieval}
    labels, done = [task.classes.index(example.label) for example in task.split.test], 0
    stream = encode([fitted.encoder for fitted in batch], task.paths(task.split.test), memo=memo)
    for chunk in chunks(track(stream, "testing", len(labels))):
        for number, method, model in members:
            answers[method].append(model.classify(chunk, number))
            for row, encoded in enumerate(chunk if scorers else ()):
                scorers[method].add(encoded.vectors[number], answers[method][-1][row], labels[done + row])
        done += len(chunk)

    def outcome(number: int, method: Method) -> Outcome:
        probabilities = np.concatenate(answers[method])
        return Outcome(
            predicted=probabilities.argmax(axis=1).astype(np.int32),
            diagnostics=_diagnostics(batch[number], method),
            searches=scorers[method].finish() if scorers else {},
        )

    return [(method, outcome(number, method)) for number, method, _ in members]


def _run_alike(task: Task, methods: list[Method], cache: Cache, memo: Memo) -> Iterator[tuple[Method, Outcome]]:
    def store(kind: type[Learned], settings: Sequence[Settings], compute: Callable[[], Learned]) -> Learned:
        return cache.get_or_compute(kind, (task.training_key, methods[0].mirror, settings), compute)

    images, labels = task.paths(task.split.train), [example.label for example in task.split.train]
    for batch in fit_methods(methods, images, labels, task.classes, task.split.seed, memo, store):
        with stage("test"):
            outcomes = _answer(task, batch, memo)
        batch.clear()  # Frees these training vectors before the next batch's are made.
        yield from outcomes


def run_units(task: Task, methods: Sequence[Method], cache: Cache, memo: Memo) -> Iterator[tuple[Method, Outcome]]:
    """Run methods on one split together, so that they share samples, vocabularies and passes over the images."""
    memo.keep_only(task.paths(task.split.train + task.split.test))
    for mirror in (False, True):
        if alike := [method for method in methods if method.mirror == mirror]:
            yield from _run_alike(task, alike, cache, memo)
