"""Gabor texture with Manjunath and Ma's bank.

The picture is mirrored to twice its side, so the FFT's wrap-around is a reflected border. A filter passes only a
small patch of the spectrum, and the inverse FFT of that patch alone is the response on a coarser grid.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

REACH = 3.5  # Standard deviations of a filter's spectrum that are kept.
LEAST_GRID = 48


class GaborFilter(NamedTuple):
    frequency: float
    angle: float
    sigma_x: float
    sigma_y: float


def gabor_bank(scales: int, orientations: int, lowest: float, highest: float) -> list[GaborFilter]:
    """Filters from coarse to fine, and by angle within a scale. Neighbours touch at half their peak."""
    ratio, half_peak = (highest / lowest) ** (1 / (scales - 1)), 2 * math.log(2)
    bank = []
    for frequency in (lowest * ratio**scale for scale in range(scales)):
        sigma_x = (ratio + 1) * math.sqrt(half_peak) / (2 * math.pi * (ratio - 1) * frequency)
        spread = math.sqrt(frequency**2 / half_peak - 1 / (2 * math.pi * sigma_x) ** 2)
        sigma_y = 1 / (2 * math.pi * math.tan(math.pi / (2 * orientations)) * spread)
        bank += [GaborFilter(frequency, n * math.pi / orientations, sigma_x, sigma_y) for n in range(orientations)]
    return bank


@lru_cache(maxsize=1024)
def _passband(gabor: GaborFilter, period: int) -> tuple[np.ndarray, np.ndarray]:
    """Where a filter's patch lies in the flat (period, period) spectrum, and its gains there."""
    width = REACH * period / (math.pi * min(gabor.sigma_x, gabor.sigma_y))
    grid = 2 * cv2.getOptimalDFTSize(math.ceil(max(width, LEAST_GRID) / 2))
    cos, sin = math.cos(gabor.angle), math.sin(gabor.angle)
    offsets = np.arange(grid) - grid // 2
    kx, ky = np.meshgrid(
        offsets + round(gabor.frequency * cos * period), offsets + round(gabor.frequency * sin * period)
    )
    along, across = (kx * cos + ky * sin) / period - gabor.frequency, (ky * cos - kx * sin) / period
    gain = np.exp(-2 * np.pi**2 * ((gabor.sigma_x * along) ** 2 + (gabor.sigma_y * across) ** 2))
    # The shift puts each coarse sample at the centre of the pixels that it stands for.
    shift = np.exp(2j * np.pi * (kx + ky) * (period / grid - 1) / (2 * period))
    return ky % period * period + kx % period, (np.where(gain > 1e-9, gain, 0) * shift / period**2).astype(np.complex64)


def gabor_moments(intensity: np.ndarray, bank: list[GaborFilter]) -> np.ndarray:
    """Shape (2 × filters,): the mean and standard deviation of each response's magnitude, on a square picture."""
    side = len(intensity)
    mirrored = cv2.copyMakeBorder(intensity.astype(np.float32), 0, side, 0, side, cv2.BORDER_REFLECT)
    spectrum = cv2.dft(mirrored, flags=cv2.DFT_COMPLEX_OUTPUT).view(np.complex64).ravel()
    moments = []
    for gabor in bank:
        where, gains = _passband(gabor, 2 * side)
        half = len(gains) // 2
        response = cv2.idft((spectrum.take(where) * gains)[..., None].view(np.float32))
        moments.append(cv2.meanStdDev(np.abs(response.view(np.complex64)[:half, :half, 0])))
    return np.array(moments).ravel()
