"""Where in a picture a model's evidence for a class lies."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from rfbof.codebooks.base import Assignment, count_slots
from rfbof.codebooks.codebook import Codebook
from rfbof.core.errors import RfbofError, suggest
from rfbof.data.datasets import clean_label
from rfbof.data.images import Source, image_name, read_image, to_rgb
from rfbof.descriptors.bags import Bag, Extraction
from rfbof.models.linear import LinearFit
from rfbof.models.model import Model, as_model

PICTURE_SIDE = 640
BLUR = 0.045  # Of the picture's longer side.


@dataclass(frozen=True)
class Explanation:
    """`heat` has the picture's height and width. It is high where the evidence for `label` lies."""

    label: str
    probability: float
    picture: np.ndarray
    heat: np.ndarray
    source: str


def _assignments(model: Model, image: Source) -> Iterator[tuple[Codebook, Assignment, slice]]:
    start = 0
    for part in model.encoder.parts.values():
        columns = slice(start, start := start + sum(group.width for group in part.groups()))
        if isinstance(part, Codebook):
            yield part, part.assign(part.settings.descriptors.only(Extraction).extract(image)), columns


def share_score(codebook: Codebook, assignment: Assignment, terms: np.ndarray) -> np.ndarray:
    """Divide each slot's part of a linear score equally between the keypoints in it."""
    cells, n_cells, n_slots = (
        codebook.settings.cells(assignment.bag),
        codebook.settings.n_cells,
        codebook.vocabulary.size,
    )
    each = terms.reshape(n_cells, n_slots, -1).sum(axis=2) / np.maximum(
        count_slots(assignment.slots, cells, n_cells, n_slots), 1
    )
    return sum(
        (each[level, slots[: len(level)]] for level in cells for slots in assignment.slots), np.zeros(cells.shape[1])
    )


def _forest_evidence(assignment: Assignment, label: int) -> np.ndarray:
    """Each vote for the class counts by how far its leaf is above chance.

    Plain votes would light up a background that every class shares, where one class has the slightest majority.
    """
    trees = assignment.vocabulary.trees
    assert trees
    worth = np.where(trees.vote == label, trees.purity - 1 / trees.n_classes, 0)[trees.child == 0]
    return worth[assignment.slots[:, : len(assignment.rows)]].mean(axis=0)


def _spread(bag: Bag, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    x, y = (bag.positions() * shape[1::-1]).astype(int).T
    canvas = np.bincount(y * shape[1] + x, values, shape[0] * shape[1]).reshape(shape[:2]).astype(np.float32)
    return cv2.GaussianBlur(canvas, (0, 0), max(BLUR * max(shape), 1), borderType=cv2.BORDER_CONSTANT)


def explain(model: Model | str | os.PathLike[str], image: Source, label: str | None = None) -> Explanation:
    """Map the evidence for `label`, by default the predicted class."""
    model = as_model(model)
    if label is not None and (label := clean_label(label)) not in model.classes:
        raise RfbofError(f"The model has no class '{label}'. {suggest(label, model.classes)}")
    picture, parts = to_rgb(read_image(image, PICTURE_SIDE)), list(_assignments(model, image))
    if any(not len(assignment.rows) for _, assignment, _ in parts):
        raise RfbofError(f"{image_name(image, 0)} is blank, tiny or very thin, so there are no keypoints to explain.")
    probabilities = model.predict_proba([image])[0]
    number = int(probabilities.argmax()) if label is None else model.classes.index(label)
    fit, heat = model.classifier, np.zeros(picture.shape[:2], np.float32)
    # An OOB histogram's columns are not slots, so its score cannot be divided this way.
    if isinstance(fit, LinearFit) and (divisible := [part for part in parts if part[0].settings.type != "oob"]):
        terms = fit.terms(model.transform([image])[0], number)
        for codebook, assignment, columns in divisible:
            heat += _spread(assignment.bag, share_score(codebook, assignment, terms[columns]), picture.shape)
        source = "each keypoint's part of the linear score"
    elif forests := [assignment for codebook, assignment, _ in parts if codebook.vocabulary.trees]:
        for assignment in forests:
            above_chance = _forest_evidence(assignment, number)
            density = _spread(assignment.bag, np.ones(len(above_chance)), picture.shape)
            # The extra density fades the map where keypoints are few.
            heat += (
                _spread(assignment.bag, above_chance, picture.shape) / (density + 0.2 * density.max()) / len(forests)
            )
        source = "how far the descriptor forest puts each keypoint above chance for that class"
    else:
        raise RfbofError(
            "This model has no evidence by keypoint. Train one with a forest codebook (oob or tn), "
            "or with any codebook and a linear classifier, as `rfbof train` does with no options."
        )
    return Explanation(model.classes[number], float(probabilities[number]), picture, heat, source)
