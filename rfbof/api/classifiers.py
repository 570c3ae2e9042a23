"""Training a model on a dataset, and scoring one."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rfbof.api.recipes import choose
from rfbof.core.errors import RfbofError, suggest, warn
from rfbof.core.progress import track
from rfbof.core.threads import use_jobs
from rfbof.data.datasets import locate
from rfbof.data.images import UnreadableImage
from rfbof.data.screening import with_digests
from rfbof.experiment.cache import Cache
from rfbof.experiment.config import DatasetSettings
from rfbof.experiment.plan import ConfigSource
from rfbof.experiment.tasks import open_dataset, screen
from rfbof.models.model import Model, as_model
from rfbof.models.training import balanced_error, train_model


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


def train(
    dataset: str | os.PathLike[str],
    *,
    preset: str | None = None,
    config: ConfigSource | None = None,
    method: str | None = None,
    overrides: Sequence[str] = (),
    jobs: int | None = None,
    skip_unreadable: bool = False,
    estimate: bool = True,
) -> Model:
    """Fit a model on class folders, a CSV or a named dataset. Of a dataset that is split, only the training part."""
    pictures, settings, seed = choose("train", dataset, preset, config, method, overrides)
    with use_jobs(jobs):
        pictures = screen(pictures, Cache(), skip_unreadable=skip_unreadable).with_role("train")
        pictures.check_trainable()
        return train_model(pictures, settings, seed, estimate=estimate)


def evaluate(
    model: Model | str | os.PathLike[str], dataset: str | os.PathLike[str], *, jobs: int | None = None
) -> Evaluation:
    """Score a model on labelled pictures. Of a dataset that is split, only the test part."""
    model, place = as_model(model), locate(dataset)
    pictures = open_dataset(DatasetSettings.of(**place), Path()).labelled().with_role("test")
    present = dict.fromkeys(example.label for example in pictures.examples)
    if unknown := [name for name in present if name not in model.classes]:
        if len(unknown) == len(present):
            raise RfbofError(
                f"The model knows none of these classes, such as '{unknown[0]}'. {suggest(unknown[0], model.classes)}"
            )
        warn(f"The model does not know {len(unknown)} of the classes, such as '{unknown[0]}'. They count as errors.")
    labels, predicted, unreadable, seen = [], [], [], set(model.training_digests)
    with use_jobs(jobs):
        if repeats := sum(example.digest in seen for example in with_digests(pictures).examples):
            warn(
                f"{repeats} of the {len(pictures.examples)} pictures were used in training, so this score is too good."
            )
        results = track(model.stream(pictures.paths()), "evaluating", len(pictures.examples))
        for example, result in zip(pictures.examples, results, strict=True):
            if isinstance(result, UnreadableImage):
                unreadable.append(str(result))
            else:
                labels.append(example.label)
                predicted.append(model.classes[result.probabilities.argmax()])
    if not labels:
        raise RfbofError(f"None of the pictures can be read. {unreadable[0]}")
    return Evaluation(np.array(labels), np.array(predicted), unreadable)
