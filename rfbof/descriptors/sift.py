"""Multi-scale dense SIFT, as VLFeat's PHOW computes it."""

import math
from collections.abc import Sequence
from functools import cache
from numbers import Integral
from typing import Annotated, ClassVar, Literal

import cv2
import numpy as np
from pydantic import Field

from rfbof.core.errors import RfbofError
from rfbof.core.schema import Count
from rfbof.core.simd import kernel
from rfbof.data.images import to_grey
from rfbof.descriptors.bags import Bag
from rfbof.descriptors.extractor import Extractor
from rfbof.descriptors.sift_kernel import describe_scale

MAX_BIN_SIZE = 64
BinSize = Annotated[Count, Field(le=MAX_BIN_SIZE)]


def grid(shape: tuple[int, ...], step: int, size: int, largest: int) -> tuple[range, range]:
    """The y and x of each descriptor's top-left bin. The offset puts all scales' centres on one grid."""
    offset = int(1.5 * (largest - size))
    return range(offset, shape[0] - 3 * size, step), range(offset, shape[1] - 3 * size, step)


@cache
def _window(size: int) -> np.ndarray:
    """The Gaussian window's mean over each of the 4×4 bins, repeated for the eight orientations."""
    distances = np.arange(1 - size, size) - size * (np.arange(4)[:, None] - 1.5)
    means = np.exp(-0.5 * (distances / (1.5 * size)) ** 2).mean(axis=1)
    return np.repeat(np.outer(means, means).ravel(), 8).astype(np.float32)


def _check_arguments(image: np.ndarray, step: int, sizes: Sequence[int]) -> None:
    if image.ndim != 2 or image.dtype != np.uint8:
        raise RfbofError(
            f"dense_sift takes a grey uint8 array, not {image.dtype} of shape {image.shape}. "
            "DenseSIFT converts other pictures."
        )
    is_list = np.ndim(sizes) == 1 and len(sizes) > 0
    are_counts = is_list and all(isinstance(n, Integral) and n > 0 for n in (step, *sizes))
    if not are_counts or max(sizes) > MAX_BIN_SIZE:
        raise RfbofError(f"step and sizes must be positive whole numbers, and sizes at most {MAX_BIN_SIZE}.")


def dense_sift(image: np.ndarray, step: int = 3, sizes: Sequence[int] = (4, 6, 8, 10)) -> tuple[np.ndarray, np.ndarray]:
    """Describe a grey picture with SIFT on a regular grid, once for each bin size.

    It follows VLFeat's PHOW with a flat window. Low-contrast patches, which PHOW keeps as zeros, are dropped.

    Parameters
    ----------
    image : ndarray of shape (height, width), uint8
        The picture. `DenseSIFT` takes other kinds.
    step : int, default=3
        Pixels between keypoints.
    sizes : sequence of int, default=(4, 6, 8, 10)
        Bin sizes in pixels, up to 64. A patch is four bins wide.

    Returns
    -------
    frames : ndarray of shape (n, 3), float32
        The zero-based centre x and y of each patch, and its bin size.
    descriptors : ndarray of shape (n, 128), uint8
        In the order (bin y, bin x, orientation).

    Examples
    --------
    >>> import numpy as np
    >>> from rfbof import dense_sift
    >>> noise = np.random.default_rng(0).integers(256, size=(23, 33), dtype=np.uint8)
    >>> frames, descriptors = dense_sift(noise, step=10, sizes=[4])
    >>> frames[:2].tolist(), descriptors.shape
    ([[6.0, 6.0, 4.0], [16.0, 6.0, 4.0]], (6, 128))
    """
    image = np.asarray(image)
    _check_arguments(image, step, sizes)
    grids = [(int(size), *grid(image.shape, step, size, max(sizes))) for size in sizes]
    capacity = sum(len(ys) * len(xs) for _, ys, xs in grids)
    frames = np.empty((capacity, 3), np.float32)
    descriptors = np.empty((capacity, 128), np.uint8)
    grey = np.divide(image, 255, dtype=np.float32, order="C")
    count = 0
    for size, ys, xs in grids:
        if ys and xs:
            sigma = size / 6
            taps = 2 * math.ceil(4 * sigma) + 1
            blurred = cv2.GaussianBlur(grey, (taps, taps), sigma, borderType=cv2.BORDER_REPLICATE)
            count += describe_scale(
                blurred, int(step), size, ys.start, _window(size), frames[count:], descriptors[count:]
            )
    return frames[:count], descriptors[:count]


@kernel
def _reorder_odd_rows(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    out = np.empty_like(rows)
    width = np.uint64(len(columns))
    for i in range(len(rows)):
        row, target = rows[i], out[i]
        if i % 2:
            for k in range(width):
                target[k] = row[columns[k]]
        else:
            for k in range(width):
                target[k] = row[k]
    return out


class GridExtractor(Extractor):
    """Describes patches of 4×4 bins on a regular grid."""

    mirrored_columns: ClassVar[np.ndarray]

    step: Count = 3
    sizes: Annotated[tuple[BinSize, ...], Field(min_length=1, max_length=32)] = (4, 6, 8, 10)
    half_mirrored: bool = False

    def source(self) -> Extractor:
        return self.replace(half_mirrored=False)

    def derive(self, bag: Bag) -> Bag:
        """Every other patch is described as its mirror image, so that a picture and its own pool nearly alike."""
        if not self.half_mirrored:
            return bag
        return bag._replace(descriptors=_reorder_odd_rows(bag.descriptors, self.mirrored_columns.astype(np.uint8)))


class SIFTExtractor(GridExtractor):
    mirrored_columns: ClassVar[np.ndarray] = np.arange(128).reshape(4, 4, 8)[:, ::-1, 4 - np.arange(8)].ravel()

    type: Literal["sift"] = "sift"

    def describe(self, pixels: np.ndarray) -> Bag:
        frames, descriptors = dense_sift(to_grey(pixels), self.step, self.sizes)
        return Bag(descriptors, frames, pixels.shape[:2])
