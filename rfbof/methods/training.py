"""Training one model, with cross-validation for the estimate of its error and for its confidence."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rfbof.classifiers.calibration import HeldOut, calibrate, class_sizes
from rfbof.core.checkpoints import Checkpoints
from rfbof.core.errors import abridged, counted, warn
from rfbof.core.progress import bar
from rfbof.core.schema import Bytes1D, Doubles2D, Record
from rfbof.core.seeds import generator
from rfbof.core.stages import Memory
from rfbof.core.threads import serial_libraries
from rfbof.data.folds import random_folds
from rfbof.data.groups import groups_by_class
from rfbof.data.sources import Source
from rfbof.descriptors.training_set import LabelledPictures
from rfbof.methods.encoding import encode_batches
from rfbof.methods.estimate import LEARNING_RATE, Estimate, estimate_error
from rfbof.methods.fitting import fit_method
from rfbof.methods.method import Method
from rfbof.methods.model import Model

# What is held out: nothing unless the confidence needs it, enough for an estimate, or every picture.
Holding = Literal["nothing", "enough", "everything"]

MOST_FOLDS = 5
LEAST_GROUPS = 3  # In the typical class. With two, each fold learns from half as much as the model does.
ENOUGH_HELD_OUT, ENOUGH_OF_A_CLASS = 400, 5  # More folds than these need would cost time and change little.
IF_ALIKE = "If look-alikes were found, and new pictures will be as alike, --set dataset.look_alikes=false parts them."


@dataclass(frozen=True)
class Trained:
    model: Model
    held_out: np.ndarray  # Each picture's probabilities from a fit without it, or NaN.


def _deal(pictures: LabelledPictures) -> np.ndarray:
    """Each picture's fold, or -1. A fold should take a group from every class, so small classes get fewer folds."""
    count = int(np.clip(np.median(groups_by_class(pictures.labels, pictures.groups)), 2, MOST_FOLDS))
    return random_folds(pictures.labels, pictures.groups, count, generator(pictures.seed, "folds"))


def _enough_folds(folds: np.ndarray, labels: np.ndarray) -> int:
    def by_class(is_counted: np.ndarray) -> np.ndarray:
        return np.bincount(labels, is_counted)

    wanted = np.minimum(by_class(folds >= 0), ENOUGH_OF_A_CLASS)
    for count in range(1, folds.max() + 1):
        held_out = by_class((folds >= 0) & (folds < count))
        if held_out.sum() >= ENOUGH_HELD_OUT and (held_out >= wanted).all():
            return count
    return int(folds.max()) + 1


def _can_estimate(pictures: LabelledPictures, folds: np.ndarray, classes: Sequence[str]) -> bool:
    """Says what stands in the way, or which classes the estimate cannot speak for."""
    n_groups = groups_by_class(pictures.labels, pictures.groups)
    n_pictures = np.bincount(pictures.labels)
    if np.median(n_groups) < LEAST_GROUPS:
        if np.median(n_pictures) < LEAST_GROUPS:
            warn(f"There are too few pictures to estimate the error. It takes {LEAST_GROUPS} in most classes.")
        else:
            warn(
                f"There are too few independent pictures to estimate the error. It takes {LEAST_GROUPS} in most "
                f"classes that are not look-alikes or of one group. {IF_ALIKE}"
            )
        return False
    if unchecked := [repr(classes[label]) for label in np.flatnonzero(n_groups == 1).tolist()]:
        others = int(np.sum((folds < 0) & (n_groups[pictures.labels] > 1)))
        also = f" That takes in {counted(others, 'image')} of other classes, in the same groups." if others else ""
        warn(f"The estimate leaves out {abridged(unchecked, 6)}: one picture or one group cannot be held out.{also}")
    return True


class FoldAnswers(Record):
    """For the pictures of one fold, from a fit without it."""

    probabilities: Doubles2D
    scores: Doubles2D
    are_blank: Bytes1D


def _answer(model: Model, images: Sequence[Source], memory: Memory) -> FoldAnswers:
    probabilities, scores, are_blank = [], [], []
    with bar("testing", len(images), "image") as progress:
        for batch in encode_batches([model.encoder], images, memory, strict=True):
            descriptions = [encoded.descriptions[0] for encoded in batch]
            probabilities.append(model.classify(descriptions))
            with serial_libraries():
                scores.append(model.classifier.scores(np.stack([one.vector for one in descriptions])))
            are_blank += [one.is_blank for one in descriptions]
            progress.update(len(batch))
    return FoldAnswers(
        probabilities=np.vstack(probabilities, dtype=np.float64),
        scores=np.vstack(scores, dtype=np.float64),
        are_blank=np.array(are_blank, np.uint8),
    )


class _CrossValidation:
    """The raw scores and the probabilities of held-out pictures. Codebooks are refitted, since a forest sees labels."""

    def __init__(self, pictures: LabelledPictures, n_classes: int, n_folds: int) -> None:
        self.pictures = pictures
        self.n_folds = n_folds
        self.scores = np.full((len(pictures.labels), n_classes), np.nan)
        self.probabilities = self.scores.copy()

    def add(self, rows: np.ndarray, answers: FoldAnswers) -> None:
        self.probabilities[rows] = answers.probabilities
        self.scores[rows] = np.where(answers.are_blank[:, None], np.nan, answers.scores)

    @property
    def answered_rows(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.probabilities[:, 0]))

    @property
    def trained_share(self) -> float:
        """The part of the pictures that a fold learned from."""
        return 1 - len(self.answered_rows) / self.n_folds / len(self.scores)

    def recalibrated(self, model: Model, is_balanced: bool) -> Model:
        """With its confidence fitted on these scores. The held-out probabilities follow."""
        rows = np.flatnonzero(~np.isnan(self.scores[:, 0]))
        if not len(rows) or not model.classifier.calibration:
            return model
        labels, groups = self.pictures.labels, self.pictures.groups
        sizes = class_sizes(labels, groups, len(model.classes)) if is_balanced else None
        calibration = calibrate(HeldOut(self.scores[rows], labels[rows], groups[rows]), sizes)
        self.probabilities[rows] = calibration.probabilities(self.scores[rows])
        # The model has learned from more pictures than the folds did, and is right more often at the same scores.
        calibration = calibration.sharpened(self.trained_share**-LEARNING_RATE)
        return model.model_copy(update={"classifier": model.classifier.model_copy(update={"calibration": calibration})})

    def estimate(self) -> Estimate:
        rows = self.answered_rows
        labels = self.pictures.labels[rows]
        is_wrong = self.probabilities[rows].argmax(axis=1) != labels
        return estimate_error(
            labels, is_wrong, self.pictures.groups[rows], self.scores.shape[1], self.n_folds, self.trained_share
        )


def train_model(
    method: Method,
    pictures: LabelledPictures,
    classes: Sequence[str],
    holding: Holding,
    checkpoints: Checkpoints | None = None,
) -> Trained:
    """The `checkpoints` must be those of this method and these pictures."""
    method.check_size(len(pictures.images), len(classes))
    folds = _deal(pictures)
    has_estimate = holding != "nothing" and _can_estimate(pictures, folds, classes)
    # A classifier calibrates itself on its training vectors. A part that saw the labels makes those look too easy.
    must_recalibrate = method.uses_labels
    n_folds = 0
    if holding == "everything":
        n_folds = int(folds.max()) + 1
    elif has_estimate or must_recalibrate:
        n_folds = _enough_folds(folds, pictures.labels)

    memory = Memory()

    def answer_fold(is_held_out: np.ndarray, key: str) -> FoldAnswers:
        if checkpoints and (saved := checkpoints.get(FoldAnswers, key)):
            return saved
        with checkpoints.until_done() if checkpoints else nullcontext():
            model = fit_method(method, pictures.subset(np.flatnonzero(~is_held_out), key), classes, memory, checkpoints)
            answers = _answer(model, pictures.subset(np.flatnonzero(is_held_out)).images, memory)
        if checkpoints:
            checkpoints.put(key, answers)
        return answers

    validation = _CrossValidation(pictures, len(classes), n_folds)
    with bar("training", n_folds + 1, "fit", overall=True) as progress:
        for fold in range(n_folds):
            if (is_held_out := folds == fold).any():
                validation.add(np.flatnonzero(is_held_out), answer_fold(is_held_out, f"fold {fold}"))
            progress.update()
        model = fit_method(method, pictures, classes, memory, checkpoints)
        progress.update()
    if must_recalibrate:
        model = validation.recalibrated(model, method.classifier.balanced)
    if has_estimate and n_folds:
        model = model.model_copy(update={"estimate": validation.estimate()})
    return Trained(model, validation.probabilities)
