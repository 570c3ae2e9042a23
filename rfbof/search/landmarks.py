"""A picture's landmarks: its sparse keypoints, each with a word.

A descriptor's upper half and its mirrored lower half each go to the nearest of 256 centres, and the pair is the word.
So 65,536 words are learned from a few pictures in a moment, and mirroring a picture only swaps each word's two bytes.
Four more bytes say what is left of each quarter, from which the descriptor can be nearly rebuilt.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np
from pydantic import model_validator

from rfbof.codebooks.lloyd import fit_words
from rfbof.codebooks.vocabulary import Vocabulary
from rfbof.core.schema import Record, require
from rfbof.core.seeds import generator
from rfbof.core.stages import Memory, kept
from rfbof.data.images import Reader, Reading, to_grey
from rfbof.descriptors.keypoints import MIRRORED_BINS, Keypoints, lasting_keypoints, mirrored_frames
from rfbof.descriptors.picture import Picture

CENTRES, HALF, QUARTERS = 256, 64, 4
N_WORDS = CENTRES**2
LEAST_TO_LEARN_FROM = 3000  # Keypoints.
LEVELS_PER_OCTAVE, LEVELS_PER_DEGREE = 24, 256 / 360


class Detail(NamedTuple):
    side: int
    keypoints: int


# A query is looked at more closely, since what it is a copy of may be a small part of it.
STORED, QUERY = Detail(384, 400), Detail(640, 1000)
PACKED = np.dtype(
    [
        ("count", "<u2"),
        ("size", "<u2", 2),
        ("words", "<u2", STORED.keypoints),
        ("frames", "u1", (STORED.keypoints, 4)),
        ("remainders", "u1", (STORED.keypoints, QUARTERS)),
    ]
)


class Detected(NamedTuple):
    keypoints: Keypoints
    size: tuple[int, int]  # The width and height that they lie in.

    @property
    def nbytes(self) -> int:
        return self.keypoints.nbytes


@kept(Detected)
def _detected(picture: Picture, detail: Detail) -> Detected:
    grey = to_grey(picture.pixels(detail.side, False))
    return Detected(lasting_keypoints(grey, detail.keypoints), (grey.shape[1], grey.shape[0]))


def detect(reader: Reader, reading: Reading, detail: Detail, memory: Memory | None = None) -> Detected:
    # A JPEG is decoded at twice the reading's side at least, which is enough here.
    return _detected(Picture(reader, reading.replace(side=detail.side // 2), memory), detail)


class Landmarks(NamedTuple):
    """Sorted by word. A frame is x and y from the picture's corner, a size, and an angle in degrees."""

    words: np.ndarray
    frames: np.ndarray
    size: np.ndarray

    @classmethod
    def of(cls, words: np.ndarray, frames: np.ndarray, size: np.ndarray) -> Self:
        order = np.argsort(words, kind="stable")
        return cls(words[order].astype(np.int32), frames[order], size)

    def mirrored(self) -> "Landmarks":
        upper, lower = np.divmod(self.words, CENTRES)
        return Landmarks.of(lower * CENTRES + upper, mirrored_frames(self.frames, self.size[0]), self.size)


class Unpacked:
    """Several pictures' landmarks, end to end. Picture i has `starts[i]:starts[i + 1]`."""

    def __init__(self, rows: np.ndarray) -> None:
        self._packed = rows.view(PACKED)[:, 0]
        self._is_used = np.arange(STORED.keypoints) < self._packed["count"][:, None]
        self.counts = self._is_used.sum(axis=1, dtype=np.int32)
        self.starts = np.append(0, self.counts.cumsum()).astype(np.int32)
        self.sizes = np.maximum(self._packed["size"], 1).astype(np.float32)
        self.words = self._packed["words"][self._is_used].astype(np.int32)

    def _four_bytes(self, field: str) -> np.ndarray:
        # As one number each, which NumPy selects many times faster.
        numbers = np.ascontiguousarray(self._packed[field]).view("<u4")[..., 0]
        return numbers[self._is_used].view(np.uint8).reshape(-1, 4)

    def remainders(self) -> np.ndarray:
        return self._four_bytes("remainders")

    def frames(self) -> np.ndarray:
        frames = self._four_bytes("frames") + np.float32(0.5)
        frames[:, :2] *= np.repeat(self.sizes / 256, self.counts, axis=0)
        frames[:, 2] = np.exp2(frames[:, 2] / LEVELS_PER_OCTAVE)
        frames[:, 3] /= LEVELS_PER_DEGREE
        return frames


def unpack(row: np.ndarray) -> Landmarks:
    one = Unpacked(row[None])
    return Landmarks(one.words, one.frames(), one.sizes[0])


def _halves(descriptors: np.ndarray) -> np.ndarray:
    return np.concatenate([descriptors[:, :HALF], descriptors[:, MIRRORED_BINS[:HALF]]])


def _words(centres: Vocabulary, descriptors: np.ndarray) -> np.ndarray:
    upper, lower = centres.assign(_halves(descriptors)).reshape(2, len(descriptors))
    return upper * CENTRES + lower


def _from_words(centres: Vocabulary, words: np.ndarray) -> np.ndarray:
    """The int16 descriptors that the words stand for, in the order of `_halves`."""
    return np.asarray(centres.words, np.int16)[np.column_stack(np.divmod(words, CENTRES))].reshape(-1, 2 * HALF)


def as_rebuilt(descriptors: np.ndarray) -> np.ndarray:
    """With their values in the order that `LandmarkCodebook.rebuilt` gives."""
    return np.hstack(np.split(_halves(descriptors), 2))


def _leftovers(centres: Vocabulary, descriptors: np.ndarray, words: np.ndarray) -> np.ndarray:
    """What the words leave out, about 128, with a row for each quarter."""
    left = as_rebuilt(descriptors) - _from_words(centres, words)
    return (left + 128).clip(0, 255).astype(np.uint8).reshape(-1, 2 * HALF // QUARTERS)


def from_corner(frames: np.ndarray) -> np.ndarray:
    """OpenCV measures from the first pixel's centre."""
    return frames + np.array([0.5, 0.5, 0, 0], np.float32)


class LandmarkCodebook(Record):
    centres: Vocabulary
    remainders: Vocabulary

    @model_validator(mode="after")
    def _check(self) -> Self:
        for vocabulary, width in ((self.centres, HALF), (self.remainders, 2 * HALF // QUARTERS)):
            require(vocabulary.words is not None and vocabulary.words.shape == (CENTRES, width), "centres")
        return self

    def landmarks(self, detected: Detected) -> Landmarks:
        frames, descriptors = detected.keypoints
        return Landmarks.of(_words(self.centres, descriptors), from_corner(frames), np.array(detected.size, np.float32))

    def packed(self, detected: Detected) -> np.ndarray:
        """A picture's landmarks as the row of bytes that is stored."""
        words = _words(self.centres, detected.keypoints.descriptors)
        order = np.argsort(words, kind="stable")
        frames, descriptors = detected.keypoints.subset(order)
        x, y, size, angle = from_corner(frames).T
        width, height = detected.size
        levels = [256 * x / width, 256 * y / height, LEVELS_PER_OCTAVE * np.log2(size), LEVELS_PER_DEGREE * angle]
        remainders = self.remainders.assign(_leftovers(self.centres, descriptors, words[order]))
        row = np.zeros(1, PACKED)
        row["count"] = count = len(words)
        row["size"] = detected.size
        row["words"][0, :count] = words[order]
        row["frames"][0, :count] = np.column_stack(levels).clip(0, 255)
        row["remainders"][0, :count] = remainders.reshape(count, QUARTERS)
        return row.view(np.uint8)

    def rebuilt(self, stored: Unpacked) -> np.ndarray:
        """Nearly the uint8 descriptors that were stored."""
        left = np.asarray(self.remainders.words)[stored.remainders()].reshape(-1, 2 * HALF)
        return (_from_words(self.centres, stored.words) + left - 128).clip(0, 255).astype(np.uint8)


def _blotches() -> np.ndarray:
    """Descriptors of smooth noise. With them, a codebook from plain or tiny pictures still serves later ones."""
    noise = generator(0, "blotches").integers(256, size=(80, 80), dtype=np.uint8)
    picture = cv2.resize(noise, None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC)
    return lasting_keypoints(picture, LEAST_TO_LEARN_FROM).descriptors


def learn_landmark_codebook(pictures: Sequence[Detected]) -> LandmarkCodebook:
    descriptors = [one.keypoints.descriptors for one in pictures]
    if sum(map(len, descriptors)) < LEAST_TO_LEARN_FROM:
        descriptors.append(_blotches())
    rows = np.concatenate(descriptors)
    centres = Vocabulary(words=fit_words(_halves(rows), CENTRES, iterations=8, seed=0))
    leftovers = _leftovers(centres, rows, _words(centres, rows))
    remainders = Vocabulary(words=fit_words(leftovers, CENTRES, iterations=8, seed=0))
    return LandmarkCodebook(centres=centres, remainders=remainders)
