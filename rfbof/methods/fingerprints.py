"""A small record of what each picture looks like, for finding look-alikes. It is the same whatever the method.

It has two halves. The signature is a short VLAD of dense SIFT, which is close for repeat shots and for smooth or tiny
pictures. The keypoints, each with its word, still match after a crop or a turn.
"""

import hashlib
from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple, Self

import cv2
import numpy as np
from pydantic import model_validator

from rfbof.codebooks.lloyd import fit_words
from rfbof.codebooks.vocabulary import Vocabulary
from rfbof.core.cluster import use_scheduler
from rfbof.core.errors import RfbofError
from rfbof.core.schema import Floats1D, Record, require
from rfbof.core.seeds import generator
from rfbof.core.threads import parallel_map
from rfbof.data.images import Reader, Reading, to_grey
from rfbof.descriptors.keypoints import Keypoints, sparse_sift
from rfbof.descriptors.picture import Picture
from rfbof.descriptors.training_set import LabelledPictures
from rfbof.methods.encoder import Encoder, learn_encoders
from rfbof.methods.method import resolve_method

SIDE, KEYPOINT_SIDE = 160, 128
SIGNATURE_METHOD = {
    "type": "vlad",
    "order": 2,
    "words": 64,
    "iterations": 8,
    "descriptors": {"max_side": SIDE, "enlarge": True, "step": 5, "sizes": [4, 8], "max_sample": 15_000}
    | {"root": True, "pca": 30, "position": 2.5},
}
SIGNATURE_WIDTH = 512
SIGNATURE_LENGTH = 700  # In byte levels. An average value is then 31, and hardly any is clipped.
SIGNATURE_PICTURES = 60
KEYPOINTS = 100
KEYPOINTS_PER_WORD, LEAST_WORDS = 8, 256
FRAME_LEVELS = np.array([2, 2, 4, 256 / 360], np.float32)  # Byte levels for a unit of x, y, size and angle.


class Sketch(NamedTuple):
    """What a fingerprint is made from: the picture, small and grey, and its keypoints."""

    grey: np.ndarray
    keypoints: Keypoints


class View(NamedTuple):
    """A picture, or its mirror image. The keypoints are sorted by word."""

    signature: np.ndarray  # uint8, about 128. All 128 for a picture with nothing in it.
    words: np.ndarray
    frames: np.ndarray  # uint8, in FRAME_LEVELS.


class Fingerprint(NamedTuple):
    own: View
    mirrored: View


def sketch(reader: Reader, reading: Reading) -> Sketch:
    grey = to_grey(reader.pixels(reading, SIDE))
    scale = min(KEYPOINT_SIDE / max(grey.shape), 1)
    size = max(1, round(grey.shape[1] * scale)), max(1, round(grey.shape[0] * scale))
    return Sketch(grey, sparse_sift(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), KEYPOINTS))


@cache
def _signs(width: int) -> np.ndarray:
    # From hashes, since a stored signature must mean the same under any version of NumPy's generators.
    bits = np.frombuffer(hashlib.shake_256(b"signature").digest(width), np.uint8) & 1
    return 1 - 2 * bits.astype(np.float32)


def _folded(vector: np.ndarray) -> np.ndarray:
    """Adding columns with random signs shortens a vector, and keeps its angle to others."""
    signed = np.pad(vector * _signs(len(vector)), (0, -len(vector) % SIGNATURE_WIDTH))
    return signed.reshape(-1, SIGNATURE_WIDTH).sum(axis=0)


class Fingerprinter(Record):
    """Either half is missing where the pictures are too plain or too small to learn it from."""

    encoder: Encoder | None
    mean: Floats1D
    vocabulary: Vocabulary | None

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.mean) == SIGNATURE_WIDTH, "signature")
        require(not self.vocabulary or (self.vocabulary.words is not None and self.vocabulary.width == 128), "words")
        return self

    @cached_property
    def n_words(self) -> int:
        return self.vocabulary.size if self.vocabulary else 0

    def _signature(self, reader: Reader, is_mirrored: bool) -> np.ndarray:
        direction = np.zeros(SIGNATURE_WIDTH)
        if self.encoder:
            description = self.encoder.describe(Picture(reader, self.encoder.reading, is_mirrored=is_mirrored))
            if not description.is_blank:
                # Centring takes away what all the pictures share, such as one outline.
                centred = _folded(description.vector) - self.mean
                direction = centred / max(np.linalg.norm(centred), 1e-6)
        return np.rint(128 + SIGNATURE_LENGTH * direction).clip(1, 255).astype(np.uint8)

    def _view(self, reader: Reader, keypoints: Keypoints, is_mirrored: bool) -> View:
        signature = self._signature(reader, is_mirrored)
        if not self.vocabulary or not len(keypoints.frames):
            return View(signature, np.empty(0, np.int32), np.empty((0, 4), np.uint8))
        if is_mirrored:
            keypoints = keypoints.mirrored(KEYPOINT_SIDE)
        words = self.vocabulary.assign(keypoints.descriptors)[0].astype(np.int32)
        order = np.argsort(words, kind="stable")
        frames = np.rint(keypoints.frames[order] * FRAME_LEVELS).clip(1, 255).astype(np.uint8)
        return View(signature, words[order], frames)

    def take(self, sketched: Sketch) -> Fingerprint:
        reader = Reader(sketched.grey)
        return Fingerprint(self._view(reader, sketched.keypoints, False), self._view(reader, sketched.keypoints, True))


def _learn_signature(greys: Sequence[np.ndarray]) -> tuple[Encoder | None, np.ndarray]:
    features = resolve_method(SIGNATURE_METHOD).features
    pictures = LabelledPictures(greys, np.zeros(len(greys), int), np.arange(len(greys)), n_classes=1, seed=0)
    try:
        with use_scheduler(None):  # These few are already here.
            encoder = learn_encoders([features], pictures)[features]
    except RfbofError:  # Fewer descriptors than words.
        return None, np.zeros(SIGNATURE_WIDTH, np.float32)

    def describe(grey: np.ndarray) -> np.ndarray:
        return _folded(encoder.describe(Picture(Reader(grey), encoder.reading)).vector)

    return encoder, np.mean(parallel_map(describe, greys), axis=0)


def learn_fingerprinter(sketches: Sequence[Sketch]) -> Fingerprinter:
    if not sketches:
        return Fingerprinter(encoder=None, mean=np.zeros(SIGNATURE_WIDTH, np.float32), vocabulary=None)
    chosen = generator(0, "signature").permutation(len(sketches))[:SIGNATURE_PICTURES]
    encoder, mean = _learn_signature([sketches[number].grey for number in chosen])
    rows = np.concatenate([one.keypoints.descriptors for one in sketches])
    # A few pictures need many words too, or unrelated keypoints would share them.
    n_words = max(len(rows) // KEYPOINTS_PER_WORD, min(LEAST_WORDS, len(rows) // 2))
    vocabulary = Vocabulary(words=fit_words(rows, n_words, iterations=3, seed=0)) if n_words else None
    return Fingerprinter(encoder=encoder, mean=mean, vocabulary=vocabulary)
