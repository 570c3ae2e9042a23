"""Bags of local descriptors, computed when they are asked for and never stored on disk."""

import os
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, NamedTuple, overload

import numpy as np
from pydantic import Field

from rfbof.core.errors import RfbofError
from rfbof.core.schema import Count, Settings
from rfbof.data.images import Source, read_image, to_grey, to_rgb
from rfbof.descriptors.local_colour import dense_colour
from rfbof.descriptors.memo import Memo
from rfbof.descriptors.sift import MAX_BIN_SIZE, dense_sift


class Bag(NamedTuple):
    """One item's (n, d) descriptors, their (x, y, size) frames, and the (height, width) that the frames lie in."""

    descriptors: np.ndarray
    frames: np.ndarray | None = None
    shape: tuple[int, int] | None = None

    @property
    def nbytes(self) -> int:
        return self.descriptors.nbytes + (0 if self.frames is None else self.frames.nbytes)

    def positions(self) -> np.ndarray:
        """Each descriptor's x and y as a share of the width and height."""
        if self.frames is None or self.shape is None:
            raise RfbofError(
                "'pyramid' and 'position' need keypoints. Pass Bag(descriptors, frames, shape), not a bare array."
            )
        return (self.frames[:, :2].astype(np.float32) + 0.5) / np.array(self.shape[::-1], np.float32)


def as_bag(item: Any) -> Bag:
    """Check a Bag or a bare (n, d) array. Descriptors come back as uint8 or float32."""
    bag = item if isinstance(item, Bag) else Bag(item)
    descriptors = np.asarray(bag.descriptors)
    if descriptors.ndim != 2 or descriptors.dtype.kind not in "biuf" or not descriptors.shape[1]:
        raise RfbofError(
            f"A bag is an (n, d) array of numbers, not {descriptors.dtype} of shape {descriptors.shape}. "
            "For pictures, put DenseSIFT() before the codebook."
        )
    if descriptors.dtype != np.uint8:
        descriptors = descriptors.astype(np.float32, copy=False)
        if not np.isfinite(descriptors).all():
            raise RfbofError("A bag holds NaN or infinity. Remove or fill those descriptors.")
    frames = None if bag.frames is None else np.asarray(bag.frames)
    if frames is not None and (frames.ndim != 2 or frames.shape[1] < 2 or len(frames) != len(descriptors)):
        raise RfbofError(f"A bag of {len(descriptors)} descriptors has frames of shape {frames.shape}, not (n, 3).")
    return Bag(descriptors, frames, bag.shape)


class Extraction(Settings):
    type: Literal["sift", "colour"] = "sift"
    step: Count = 3
    sizes: Annotated[tuple[Annotated[Count, Field(le=MAX_BIN_SIZE)], ...], Field(min_length=1, max_length=32)] = (
        4,
        6,
        8,
        10,
    )
    max_side: Annotated[Count, Field(le=8192)] = 480
    enlarge: bool = False

    def extract(self, image: Source) -> Bag:
        pixels = read_image(image, self.max_side, enlarge=self.enlarge)
        if self.type == "sift":
            frames, descriptors = dense_sift(to_grey(pixels), self.step, self.sizes)
        else:
            frames, descriptors = dense_colour(to_rgb(pixels), self.step, self.sizes)
        return Bag(descriptors, frames, (pixels.shape[0], pixels.shape[1]))


def as_images(images: Iterable[Source]) -> list[Source]:
    """A list, from any collection of pictures: a stack of arrays, or a table's one column of paths, too."""
    shape: tuple[int, ...] = getattr(images, "shape", ())
    if shape[1:] == (1,) and np.asarray(images).dtype.kind in "OU":
        return list(np.asarray(images)[:, 0])
    is_one_picture = len(shape) == 2 or shape[2:] in ((1,), (3,), (4,))
    if is_one_picture or isinstance(images, str | os.PathLike) or not isinstance(images, Iterable):
        raise RfbofError("Pass a list of pictures, even for one: [path] or [array].")
    return list(images)


class LazyBags(Sequence[Bag]):
    """A bag for each image, computed on each access."""

    def __init__(self, images: Sequence[Source], extraction: Extraction, memo: Memo | None = None) -> None:
        self.images, self.extraction, self.memo = images, extraction, memo

    def __len__(self) -> int:
        return len(self.images)

    @overload
    def __getitem__(self, index: int) -> Bag: ...
    @overload
    def __getitem__(self, index: slice) -> "LazyBags": ...
    def __getitem__(self, index: int | slice) -> "Bag | LazyBags":
        if isinstance(index, slice):
            return LazyBags(self.images[index], self.extraction, self.memo)
        image = self.images[index]
        return self.memo.extract(self.extraction, image) if self.memo else self.extraction.extract(image)
