"""Dense colour descriptors: the mean and deviation of three opponent channels in 4×4 cells, on dense SIFT's grid."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import cv2
import numpy as np

from rfbof.core.simd import helper, kernel, load, store
from rfbof.data.images import is_flat, to_rgb
from rfbof.descriptors.bags import Bag
from rfbof.descriptors.sift import GridExtractor, grid

WIDTH = 96
# Intensity, red against green and yellow against blue. The last column centres the signed channels in a byte.
OPPONENT = np.array([[1 / 3, 1 / 3, 1 / 3, 0], [1 / 2, -1 / 2, 0, 127.5], [1 / 4, 1 / 4, -1 / 2, 127.5]], np.float32)
IS_DEVIATION = np.arange(WIDTH) % 6 >= 3
f32, u64 = np.float32, np.uint64


@helper
def _running_sums(channels: np.ndarray, margin: int) -> np.ndarray:
    """Of the three channels and their squares, over all that is above and left. Edge pixels fill the margin."""
    height, width, _ = channels.shape
    sums = np.zeros((height + 2 * margin + 1, width + 2 * margin + 2, 6))  # A vector of 8 overhangs.
    for y in range(height + 2 * margin):
        row, above, own = channels[min(max(y - margin, 0), height - 1)], sums[y], sums[y + 1]
        for channel in range(3):
            total = squares = 0.0
            for x in range(u64(width + 2 * margin)):
                value = row[u64(min(max(int(np.int64(x)) - margin, 0), width - 1)), channel]
                total, squares = total + value, squares + value * value
                own[x + u64(1), channel] = above[x + u64(1), channel] + total
                own[x + u64(1), channel + 3] = above[x + u64(1), channel + 3] + squares
    return sums


@helper
def _describe_patch(sums: np.ndarray, top: int, left: int, size: int, means: np.ndarray, out: np.ndarray) -> None:
    """`means` takes the cells' means and mean squares, after three places that are never used."""
    stride, scale, flat = sums.shape[1] * 6, 1 / (size * size), sums.reshape(-1)
    for cell in range(16):
        above = (top + cell // 4 * size) * stride + (left + cell % 4 * size) * 6
        below, across = above + size * stride, size * 6
        total = load(flat, below + across, 8) - load(flat, below, 8) - load(flat, above + across, 8)
        store(means, 3 + 6 * cell, (total + load(flat, above, 8)) * scale)
    for i in range(u64(WIDTH)):
        own, plain = f32(means[i + u64(3)]), f32(means[i])
        deviation = f32(2) * np.sqrt(max(own - plain * plain, f32(0)))
        out[i] = np.int32(min(np.rint(deviation if IS_DEVIATION[i] else own), f32(255)))


@kernel
def _describe_grids(channels: np.ndarray, grids: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row of `grids` is a bin size, the first patch's offset, and the number of patches down and across."""
    margin, count = grids[:, 0].max() // 2 + 1, (grids[:, 2] * grids[:, 3]).sum()
    sums, means = _running_sums(channels, margin), np.zeros(WIDTH + 8)
    frames, descriptors = np.empty((count, 3), np.float32), np.empty((count, WIDTH), np.uint8)
    count = 0
    for size, offset, n_down, n_across in grids:
        for y in range(offset, offset + n_down * step, step):
            for x in range(offset, offset + n_across * step, step):
                corner = margin - size // 2  # A cell lies around its point of the grid.
                _describe_patch(sums, corner + y, corner + x, size, means, descriptors[count])
                frames[count, 0], frames[count, 1], frames[count, 2] = x + 1.5 * size, y + 1.5 * size, size
                count += 1
    return frames, descriptors


def dense_colour(image: np.ndarray, step: int, sizes: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return (n, 3) frames and (n, 96) uint8 descriptors of an RGB uint8 image. A flat picture has none."""
    if is_flat(image):
        return np.empty((0, 3), np.float32), np.empty((0, WIDTH), np.uint8)
    grids = [(size, *grid(image.shape, step, size, max(sizes))) for size in sizes]
    counted = np.array([(size, ys.start, len(ys), len(xs)) for size, ys, xs in grids])
    return _describe_grids(cv2.transform(image.astype(np.float32), OPPONENT), counted, step)


class ColourExtractor(GridExtractor):
    mirrored_columns: ClassVar[np.ndarray] = np.arange(WIDTH).reshape(4, 4, -1)[:, ::-1].ravel()

    type: Literal["colour"] = "colour"

    def describe(self, pixels: np.ndarray) -> Bag:
        frames, descriptors = dense_colour(to_rgb(pixels), self.step, self.sizes)
        return Bag(descriptors, frames, pixels.shape[:2])
