"""The retrieval paper's features."""

from collections.abc import Callable
from unittest.mock import patch

import cv2
import numpy as np
from skimage.filters import gabor

from rfbof.core.threads import serial_libraries
from rfbof.data.images import read_image, to_rgb
from rfbof.data.opening import open_named
from rfbof.descriptors.gabor import GaborFilter, gabor_bank
from rfbof.descriptors.whole_image import GlobalSettings
from scripts.bench.measure import row, timed
from tests.twins import gabor_kernel

KERNELS = {one: gabor_kernel(one) for one in gabor_bank(5, 6, 0.05, 0.4)}


def _with_scikit_image(picture: np.ndarray, one: GaborFilter) -> list[np.ndarray]:
    return gabor(picture, one.frequency, one.angle, sigma_x=one.sigma_x, sigma_y=one.sigma_y)


def _with_opencv(picture: np.ndarray, one: GaborFilter) -> list[np.ndarray]:
    return [
        cv2.filter2D(picture, -1, part, borderType=cv2.BORDER_REFLECT)
        for part in (KERNELS[one].real, KERNELS[one].imag)
    ]


def _moments(convolve: Callable[..., list[np.ndarray]]) -> Callable[..., np.ndarray]:
    return lambda picture, bank: np.ravel([cv2.meanStdDev(cv2.magnitude(*convolve(picture, one))) for one in bank])


def extraction() -> None:
    """The peers run our code for every other feature, with their own Gabor filtering swapped in."""
    paths, settings = open_named("corel1k").paths()[::25], GlobalSettings()

    def each_image(count: int) -> tuple[float, np.ndarray]:
        seconds, vectors = timed(
            lambda: [settings.features(to_rgb(read_image(path, settings.side))) for path in paths[:count]], budget=2
        )
        return seconds / count, vectors[0]

    with serial_libraries():
        ours, vector = each_image(40)
        for name, convolve, count in (("cv2.filter2D", _with_opencv, 40), ("scikit-image", _with_scikit_image, 2)):
            with patch("rfbof.descriptors.whole_image.gabor_moments", _moments(convolve)):
                theirs, other = each_image(count)
            gap = np.abs(other / np.where(vector, vector, np.nan) - 1)
            row("Global features, an image, one thread", ours, name, theirs, f"values within {np.nanmax(gap):.1%}")
