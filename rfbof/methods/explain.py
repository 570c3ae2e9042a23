"""Where in a picture a model's evidence for a class lies."""

import os
from dataclasses import dataclass

import cv2
import numpy as np

from rfbof.core.errors import RfbofError, suggest
from rfbof.core.threads import serial_libraries
from rfbof.data.images import Reader, to_rgb
from rfbof.data.names import as_text
from rfbof.data.sources import Source, as_source
from rfbof.descriptors.bags import Bag
from rfbof.descriptors.layout import layout_width
from rfbof.descriptors.part import Evidence
from rfbof.descriptors.picture import Picture
from rfbof.methods.model import Model, as_model

PICTURE_SIDE = 640
BLUR = 0.045  # Of the picture's longer side.
FADING = 0.2  # Extra density, as a share of the highest, which fades a mean where keypoints are few.
# Strong evidence: log odds of 8 from a quarter of the picture, or trees that go a quarter of the way from chance to 1.
STRONG_LOG_ODDS, STRONG_LEAD = 32, 0.25


@dataclass(frozen=True)
class Explanation:
    """`heat` has the picture's height and width. It is high where the evidence for `label` lies.

    `strong` is the heat of strong evidence. It does not depend on the picture's own heat, so maps can be compared.
    """

    label: str
    probability: float
    picture: np.ndarray
    heat: np.ndarray
    source: str
    strong: float


def _spread(bag: Bag, values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    height, width = shape
    x, y = (bag.positions() * (width, height)).astype(int).clip(0, (width - 1, height - 1)).T
    canvas = np.bincount(y * width + x, values, height * width).reshape(shape).astype(np.float32)
    return cv2.GaussianBlur(canvas, (0, 0), max(BLUR * max(shape), 1), borderType=cv2.BORDER_CONSTANT)


def _local_mean(evidence: Evidence, shape: tuple[int, int]) -> np.ndarray:
    density = _spread(evidence.bag, np.ones(len(evidence.values)), shape)
    return _spread(*evidence, shape) / (density + FADING * density.max())


def _score_shares(model: Model, picture: Picture, vector: np.ndarray, label: int) -> list[Evidence]:
    if not (linear := model.classifier.terms(vector, label)):
        return []
    terms, slopes = linear
    shares = []
    start = 0
    for part in model.encoder.parts.values():
        stop = start + layout_width(part.layout())
        shares.append(part.share_score(picture, terms[start:stop], slopes[start:stop]))
        start = stop
    return [evidence for evidence in shares if evidence]


def _class_evidence(model: Model, picture: Picture, label: int) -> list[Evidence]:
    found = (part.class_evidence(picture, label) for part in model.encoder.parts.values())
    return [evidence for evidence in found if evidence]


def explain(model: Model | str | os.PathLike[str], image: Source, label: str | None = None) -> Explanation:
    """Map where a model's evidence for a class lies in a picture.

    The model needs a forest codebook, or local descriptors under a linear classifier.

    Parameters
    ----------
    model : Model or path-like
        The model, or its file.
    image : path-like, bytes, open file, Pillow image or ndarray
        One picture.
    label : str, optional
        The class. By default it is the predicted one.

    Returns
    -------
    Explanation
        With the `label`, its `probability`, the RGB `picture` at no more than 640 pixels, a `heat` of that size, and
        the heat that counts as `strong`.

    Examples
    --------
    >>> import rfbof
    >>> from rfbof.data.sample import draw_sample
    >>> model = rfbof.train("sample", preset="fast", estimate=False)
    >>> explanation = rfbof.explain(model, draw_sample("rings", 99))
    >>> explanation.label, explanation.heat.shape
    ('rings', (96, 128))
    """
    model = as_model(model)
    if label is not None and (label := as_text(label)) not in model.classes:
        raise RfbofError(f"The model has no class '{label}'. {suggest(label, model.classes)}")
    reader = Reader(as_source(image), 0)
    picture = Picture(reader, model.encoder.reading)
    with serial_libraries():
        description = model.encoder.describe(picture)
    probabilities = model.classify([description])[0]
    number = int(probabilities.argmax()) if label is None else model.classes.index(label)

    shares = _score_shares(model, picture, description.vector, number)
    found = shares or _class_evidence(model, picture, number)
    if not found:
        raise RfbofError(
            "This model has no evidence by keypoint. Train one with a forest codebook (oob or tn), "
            "or with any codebook and a linear classifier, as `rfbof train` does with no options."
        )
    found = [evidence for evidence in found if len(evidence.values)]
    if not found:
        raise RfbofError(f"{reader.name} is blank, tiny or very thin, so there are no keypoints to explain.")

    pixels = to_rgb(picture.pixels(PICTURE_SIDE, False))
    shape = pixels.shape[0], pixels.shape[1]
    if shares:
        heat = np.sum([_spread(*evidence, shape) for evidence in found], axis=0)
        source = "each keypoint's part of the linear score"
        strong = STRONG_LOG_ODDS / heat.size
    else:
        heat = np.mean([_local_mean(evidence, shape) for evidence in found], axis=0)
        source = "how far the descriptor forest puts each keypoint above chance for that class"
        strong = STRONG_LEAD * (1 - 1 / len(model.classes))
    return Explanation(model.classes[number], float(probabilities[number]), pixels, heat, source, strong)
