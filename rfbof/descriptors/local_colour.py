"""Dense colour descriptors: the mean and deviation of three opponent channels in 4×4 cells, on dense SIFT's grid."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rfbof.data.images import is_flat, to_rgb
from rfbof.descriptors.bags import Bag
from rfbof.descriptors.sift import GridExtractor, grid

WIDTH = 96
# Intensity, red against green and yellow against blue. The last column centres the signed channels in a byte.
OPPONENT = np.array([[1 / 3, 1 / 3, 1 / 3, 0], [1 / 2, -1 / 2, 0, 127.5], [1 / 4, 1 / 4, -1 / 2, 127.5]], np.float32)


def dense_colour(image: np.ndarray, step: int, sizes: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return (n, 3) frames and (n, 96) uint8 descriptors of an RGB uint8 image. A flat picture has none."""
    frames = [np.empty((0, 3), np.float32)]
    descriptors = [np.empty((0, WIDTH), np.uint8)]
    if is_flat(image):
        return frames[0], descriptors[0]
    channels = cv2.transform(image.astype(np.float32), OPPONENT)
    for size in sizes:
        ys, xs = grid(image.shape, step, size, max(sizes))
        if not (ys and xs):
            continue
        mean = cv2.blur(channels, (size, size), borderType=cv2.BORDER_REPLICATE)
        square = cv2.blur(channels * channels, (size, size), borderType=cv2.BORDER_REPLICATE)
        deviation = np.sqrt(np.maximum(square - mean * mean, 0))
        # A cell's six bytes travel as one item, which makes the gather six times shorter.
        cells = cv2.merge([cv2.convertScaleAbs(mean), cv2.convertScaleAbs(deviation, alpha=2)]).view("V6")[..., 0]
        patches = sliding_window_view(cells, (3 * size + 1,) * 2)[ys.start :: step, xs.start :: step, ::size, ::size]
        descriptors.append(np.ascontiguousarray(patches).view(np.uint8).reshape(-1, WIDTH))
        x, y = np.meshgrid(np.array(xs, np.float32) + 1.5 * size, np.array(ys, np.float32) + 1.5 * size)
        frames.append(np.stack([x.ravel(), y.ravel(), np.full(x.size, size, np.float32)], axis=1))
    return np.concatenate(frames), np.concatenate(descriptors)


class ColourExtractor(GridExtractor):
    mirrored_columns: ClassVar[np.ndarray] = np.arange(WIDTH).reshape(4, 4, -1)[:, ::-1].ravel()

    type: Literal["colour"] = "colour"

    def describe(self, pixels: np.ndarray) -> Bag:
        frames, descriptors = dense_colour(to_rgb(pixels), self.step, self.sizes)
        return Bag(descriptors, frames, pixels.shape[:2])
