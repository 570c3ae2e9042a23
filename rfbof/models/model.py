"""A fitted method: what `train` saves and `load` returns."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from rfbof.core.schema import Record, require
from rfbof.core.storage import load_record, save_record
from rfbof.core.threads import serial_libraries
from rfbof.data.images import Source, UnreadableImage
from rfbof.descriptors.bags import as_images
from rfbof.models.encoding import Encoded, Encoder, chunks, encode, encode_tables, strictly
from rfbof.models.forest_classifier import ForestFit
from rfbof.models.linear import LinearFit
from rfbof.models.svm import SVMFit

Fit = ForestFit | LinearFit | SVMFit


class Prediction(NamedTuple):
    image: str
    probabilities: np.ndarray


class Estimate(Record):
    """The error on training images that were held out, with everything refitted."""

    error: float
    balanced_error: float
    n_images: int
    folds: int


class Model(Record):
    classes: tuple[str, ...]
    encoder: Encoder
    classifier: Annotated[Fit, Field(discriminator="type")]
    estimate: Estimate | None = None
    training_digests: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.classes and self.classifier.shape == (self.encoder.width, len(self.classes)), "classifier")
        return self

    def __repr__(self) -> str:
        return f"Model({' + '.join(self.encoder.parts)}, {self.classifier.type}, {len(self.classes)} classes)"

    __str__ = __repr__

    @property
    def classes_(self) -> np.ndarray:
        return np.array(self.classes)

    def classify(self, chunk: Sequence[Encoded], encoder: int = 0) -> np.ndarray:
        """Probabilities for encoded images. One with nothing in it gets the same for every class."""
        with serial_libraries():
            probabilities = self.classifier.probabilities(np.stack([encoded.vectors[encoder] for encoded in chunk]))
        probabilities[[encoded.is_blank[encoder] for encoded in chunk]] = 1 / len(self.classes)
        return probabilities

    def classify_stream(self, images: Iterable[Source]) -> Iterator[tuple[Encoded, np.ndarray | None]]:
        """Each image encoded, with its probabilities unless it could not be read."""
        for chunk in chunks(encode([self.encoder], images, keep_going=True)):
            readable = [encoded for encoded in chunk if not encoded.error]
            rows = iter(self.classify(readable) if readable else ())
            yield from ((encoded, None if encoded.error else next(rows)) for encoded in chunk)

    def stream(self, images: Iterable[Source]) -> Iterator[Prediction | UnreadableImage]:
        """Predict in constant memory. An image that cannot be read yields its error, and the rest go on."""
        return (
            encoded.error or Prediction(encoded.name, np.asarray(row)) for encoded, row in self.classify_stream(images)
        )

    def predict_proba(self, images: Iterable[Source]) -> np.ndarray:
        """An (images, classes) array, with columns in the order of `classes`."""
        rows = [prediction.probabilities for prediction in strictly(self.stream(as_images(images)))]
        return np.reshape(rows, (-1, len(self.classes)))

    def predict(self, images: Iterable[Source]) -> np.ndarray:
        """The most probable class of each path or array."""
        return self.classes_[self.predict_proba(images).argmax(axis=1)]

    def transform(self, images: Iterable[Source]) -> np.ndarray:
        """The vector of each image, as the classifier sees it."""
        return encode_tables([self.encoder], as_images(images))[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        save_record(self, Path(path))


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model that `rfbof train` or `Model.save` wrote."""
    return load_record(Path(path), Model)


def as_model(model: Model | str | os.PathLike[str]) -> Model:
    return model if isinstance(model, Model) else load(model)
