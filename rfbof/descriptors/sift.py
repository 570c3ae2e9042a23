"""Multi-scale dense SIFT, as VLFeat's PHOW computes it."""

import math
from collections.abc import Sequence
from functools import cache
from numbers import Integral

import cv2
import numpy as np

from rfbof.core.errors import RfbofError
from rfbof.descriptors.sift_kernel import describe_scale

MAX_BIN_SIZE = 64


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


def dense_sift(image: np.ndarray, step: int = 3, sizes: Sequence[int] = (4, 6, 8, 10)) -> tuple[np.ndarray, np.ndarray]:
    """Describe a grey uint8 image on a grid of `step` pixels, once for each bin size.

    Returns float32 frames of shape (n, 3), holding the zero-based centre x, y and the bin size, and uint8
    descriptors of shape (n, 128). Unlike PHOW, which keeps them as zeros, low-contrast patches are dropped.
    """
    image = np.asarray(image)
    if image.ndim != 2 or image.dtype != np.uint8:
        raise RfbofError(
            f"dense_sift takes a grey uint8 array, not {image.dtype} of shape {image.shape}. "
            "DenseSIFT converts other pictures."
        )
    if (
        np.ndim(sizes) != 1
        or not len(sizes)
        or not all(isinstance(n, Integral) and n > 0 for n in (step, *sizes))
        or max(sizes) > MAX_BIN_SIZE
    ):
        raise RfbofError(f"step and sizes must be positive whole numbers, and sizes at most {MAX_BIN_SIZE}.")
    grids = [(int(size), *grid(image.shape, step, size, max(sizes))) for size in sizes]
    capacity = sum(len(ys) * len(xs) for _, ys, xs in grids)
    frames, descriptors = np.empty((capacity, 3), np.float32), np.empty((capacity, 128), np.uint8)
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
