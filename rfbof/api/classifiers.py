"""Training a model on a dataset, and scoring one."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rfbof.classifiers.metrics import balanced_error
from rfbof.core.cache import Cache
from rfbof.core.errors import RfbofError, suggest, warn
from rfbof.core.progress import track
from rfbof.core.threads import use_jobs
from rfbof.data.images import UnreadableImage
from rfbof.data.opening import DatasetSettings, locate, open_dataset
from rfbof.data.screening import screen, with_digests
from rfbof.methods.config_file import ConfigSource
from rfbof.methods.model import Model, as_model
from rfbof.methods.presets import choose
from rfbof.methods.training import train_model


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
    """Fit a classifier on labelled pictures, as `rfbof train` does.

    Parameters
    ----------
    dataset : str or path-like
        A folder, a label file, or a dataset's name. Of a dataset that comes split, only the training part is used.
    preset : {"fast", "default", "best"}, optional
        Trades time for accuracy. It is "default" unless `config` or `method` is given.
    config : str, path-like or mapping, optional
        A config, as for `run`.
    method : str, optional
        One of the config's methods or, without a config, a type such as "tn".
    overrides : sequence of str, optional
        Changes of the form "KEY=VALUE", as for `--set`.
    jobs : int, optional
        Threads to use. The default is every core, and -2 is all but one.
    skip_unreadable : bool, default=False
        Leave out pictures that cannot be read, instead of stopping.
    estimate : bool, default=True
        Cross-validate, to estimate the error on new pictures.

    Returns
    -------
    Model

    Examples
    --------
    >>> import rfbof
    >>> model = rfbof.train("sample", preset="fast")
    >>> model.estimate.n_images, model.estimate.error < 0.2
    (200, True)
    """
    settings, seed, source, folder = choose("train", preset, config, method, overrides, locate(dataset))
    pictures = open_dataset(source, folder)
    with use_jobs(jobs):
        pictures = screen(pictures, Cache(), skip_unreadable=skip_unreadable).with_role("train")
        pictures.check_trainable()
        return train_model(pictures, settings, seed, estimate=estimate)


def evaluate(
    model: Model | str | os.PathLike[str], dataset: str | os.PathLike[str], *, jobs: int | None = None
) -> Evaluation:
    """Score a model on labelled pictures, as `rfbof evaluate` does.

    Parameters
    ----------
    model : Model or path-like
        The model, or its file.
    dataset : str or path-like
        A folder, a label file, or a dataset's name. Of a dataset that comes split, only the test part is used.
    jobs : int, optional
        Threads to use. The default is every core, and -2 is all but one.

    Returns
    -------
    Evaluation
        With the `error` and `balanced_accuracy`, the `labels` and what was `predicted`, and why any picture was
        `unreadable`.

    Examples
    --------
    >>> import shutil
    >>> import rfbof
    >>> from rfbof.data.sample import sample_root
    >>> old = shutil.copytree(sample_root(), "old", ignore=shutil.ignore_patterns("3?.png"))
    >>> new = shutil.copytree(sample_root(), "new", ignore=shutil.ignore_patterns("[012]?.png"))
    >>> scored = rfbof.evaluate(rfbof.train(old, preset="fast", estimate=False), new)
    >>> len(scored.labels), scored.error < 0.2
    (50, True)
    """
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
