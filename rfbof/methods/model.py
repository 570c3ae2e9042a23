"""A fitted method: what `train` saves and `load` returns."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from rfbof.classifiers.classifier import Classifier
from rfbof.classifiers.kinds import AnyClassifier
from rfbof.core.schema import Record, require
from rfbof.core.storage import load_record, reporting_damage, save_record
from rfbof.core.threads import serial_libraries
from rfbof.data.images import Reader, UnreadableImage
from rfbof.data.sources import Source, as_sources
from rfbof.descriptors.part import Description
from rfbof.methods.encoder import Encoder
from rfbof.methods.encoding import Encoded, encode_batches, encode_tables, strictly
from rfbof.methods.estimate import Estimate
from rfbof.methods.likeness import Gallery
from rfbof.methods.migration import from_format_1


class Prediction(NamedTuple):
    image: str
    probabilities: np.ndarray


def classify(classifier: Classifier, descriptions: Sequence[Description]) -> np.ndarray:
    """A blank picture gets the same probability for every class."""
    with serial_libraries():
        probabilities = classifier.probabilities(np.stack([one.vector for one in descriptions]))
    probabilities[[one.is_blank for one in descriptions]] = 1 / probabilities.shape[1]
    return probabilities


def _answered(classifier: Classifier, batch: list[Encoded]) -> list[Encoded]:
    """Probabilities take the vectors' place, since they cost far less to send between processes."""
    readable = [encoded.descriptions[0] for encoded in batch if not encoded.error]
    rows = iter(classify(classifier, readable) if readable else ())
    return [one if one.error else replace(one, descriptions=[], answer=next(rows)) for one in batch]


class Model(Record):
    """A trained classifier of pictures, as `train` and `load` return it.

    Its methods take a list of pictures: paths, files' bytes, open files, Pillow images or arrays.

    Attributes
    ----------
    classes : tuple of str
        The classes' names, in the order of the probabilities.
    estimate : Estimate or None
        The `error` and `balanced_error` that cross-validation expects on new pictures, and their 95% `interval` and
        `balanced_interval`. None if there were too few pictures.
    encoder : Encoder
        How a picture becomes a vector.
    classifier : Classifier
        How a vector becomes probabilities.

    Examples
    --------
    >>> import rfbof
    >>> from rfbof.data.sample import draw_sample
    >>> model = rfbof.train("sample", preset="fast", estimate=False)
    >>> model.classes
    ('cross', 'grid', 'rings', 'star', 'triangle')
    >>> model.predict([draw_sample("rings", 99)]).tolist()
    ['rings']
    """

    classes: tuple[str, ...]
    encoder: Encoder
    classifier: AnyClassifier
    estimate: Estimate | None = None
    training_digests: tuple[str, ...] = ()
    gallery: Gallery | None = None  # The training pictures' fingerprints, in the order of their digests.

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.classes and self.classifier.shape == (self.encoder.width, len(self.classes)), "classifier")
        require(not self.gallery or len(self.gallery.reach) == len(self.training_digests), "gallery")
        if self.estimate and self.estimate.held_out:
            require(len(self.estimate.held_out) == len(self.estimate.correct) == len(self.classes), "estimate")
        return self

    def __repr__(self) -> str:
        return f"Model({' + '.join(self.encoder.parts)}, {self.classifier.type}, {len(self.classes)} classes)"

    __str__ = __repr__

    @property
    def classes_(self) -> np.ndarray:
        """`classes` as an array, as scikit-learn has them."""
        return np.array(self.classes)

    def classify(self, descriptions: Sequence[Description]) -> np.ndarray:
        """Probabilities for pictures that are already described."""
        return classify(self.classifier, descriptions)

    def classify_stream(
        self, images: Iterable[Source], extra: Callable[[Reader], Any] | None = None
    ) -> Iterator[Encoded]:
        """Each picture with its probabilities as the `answer`, unless it could not be read."""
        finish = partial(_answered, self.classifier)
        return chain.from_iterable(encode_batches([self.encoder], images, extra=extra, finish=finish))

    def stream(self, images: Iterable[Source]) -> Iterator[Prediction | UnreadableImage]:
        """Predict in constant memory. A picture that cannot be read yields its error, and the rest go on."""
        for encoded in self.classify_stream(images):
            yield encoded.error or Prediction(encoded.name, encoded.answer)

    def predict_proba(self, images: Iterable[Source]) -> np.ndarray:
        """An (images, classes) array, with columns in the order of `classes`."""
        rows = [prediction.probabilities for prediction in strictly(self.stream(as_sources(images)))]
        return np.reshape(rows, (-1, len(self.classes)))

    def predict(self, images: Iterable[Source]) -> np.ndarray:
        """The most probable class of each picture."""
        return self.classes_[self.predict_proba(images).argmax(axis=1)]

    def transform(self, images: Iterable[Source]) -> np.ndarray:
        """The vector of each picture, as the classifier sees it."""
        return encode_tables([self.encoder], as_sources(images))[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which holds no code and keeps opening in later versions."""
        save_record(self, Path(path))


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model that `rfbof train` or `Model.save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        The model's file.

    Returns
    -------
    Model

    Examples
    --------
    >>> import rfbof
    >>> rfbof.train("sample", method="global", estimate=False).save("shapes.rfbof")
    >>> rfbof.load("shapes.rfbof")
    Model(global, forest, 5 classes)
    """
    model = load_record(Path(path), Model, from_format_1)
    with reporting_damage(Path(path), "model"):
        model.encoder.check_storable()
    return model


def as_model(model: Model | str | os.PathLike[str]) -> Model:
    return model if isinstance(model, Model) else load(model)
