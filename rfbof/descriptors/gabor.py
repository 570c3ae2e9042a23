"""Gabor texture with Manjunath and Ma's bank.

The picture is mirrored to twice its side, so that wrapping around is a reflected border, and its spectrum is then a
real sum of cosines. A filter passes only a small patch of the spectrum, and the inverse transform of that patch alone
is the response on a coarser grid. The patches are so small that matrix products transform many faster than FFTs do.
The spectrum is even, so the filters at θ and π − θ have mirrored patches, and share those products.
"""

import math
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import cv2
import numpy as np

from rfbof.core.simd import kernel

REACH = 3.5  # Standard deviations of a filter's spectrum that are kept.
LEAST_GRID = 48
u64 = np.uint64


class GaborFilter(NamedTuple):
    frequency: float
    angle: float
    sigma_x: float
    sigma_y: float


@lru_cache(maxsize=16)
def gabor_bank(scales: int, orientations: int, lowest: float, highest: float) -> tuple[GaborFilter, ...]:
    """Filters from coarse to fine, and by angle within a scale. Neighbours touch at half their peak."""
    ratio, half_peak = (highest / lowest) ** (1 / (scales - 1)), 2 * math.log(2)
    bank = []
    for frequency in (lowest * ratio**scale for scale in range(scales)):
        sigma_x = (ratio + 1) * math.sqrt(half_peak) / (2 * math.pi * (ratio - 1) * frequency)
        spread = math.sqrt(frequency**2 / half_peak - 1 / (2 * math.pi * sigma_x) ** 2)
        sigma_y = 1 / (2 * math.pi * math.tan(math.pi / (2 * orientations)) * spread)
        bank += [GaborFilter(frequency, n * math.pi / orientations, sigma_x, sigma_y) for n in range(orientations)]
    return tuple(bank)


class _Passbands(NamedTuple):
    """Of the filters that have one size of patch."""

    frequencies: np.ndarray  # (filter, x or y, place in the patch), without their signs, which a cosine ignores.
    gains: np.ndarray  # (y, filter, x)
    waves: np.ndarray  # Cosines and then sines, at the grid's points that lie on the picture itself.


def _grid_size(gabor: GaborFilter, period: int) -> int:
    width = REACH * period / (math.pi * min(gabor.sigma_x, gabor.sigma_y))
    return 2 * cv2.getOptimalDFTSize(math.ceil(max(width, LEAST_GRID) / 2))


def _passband(gabor: GaborFilter, period: int, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cos, sin = math.cos(gabor.angle), math.sin(gabor.angle)
    frequencies = [offsets + round(gabor.frequency * part * period) for part in (cos, sin)]
    kx, ky = np.meshgrid(*frequencies)
    along, across = (kx * cos + ky * sin) / period - gabor.frequency, (ky * cos - kx * sin) / period
    gain = np.exp(-2 * np.pi**2 * ((gabor.sigma_x * along) ** 2 + (gabor.sigma_y * across) ** 2))
    return np.abs(frequencies), np.where(gain > 1e-9, gain, 0) / period**2


@lru_cache(maxsize=8)
def _transforms(bank: tuple[GaborFilter, ...], side: int) -> tuple[np.ndarray, list[_Passbands], np.ndarray]:
    """The cosines that give the spectrum, the passbands up to a right angle, and each filter's row of their moments."""
    period = 2 * side
    upright: list[GaborFilter] = []
    rows = []
    for _, scale in groupby(bank, lambda gabor: gabor.frequency):
        filters = list(scale)
        for n in range(len(filters)):
            mirror_image = len(filters) - n
            rows.append(2 * (len(upright) + min(n, mirror_image)) + (mirror_image < n))
        upright += filters[: len(filters) // 2 + 1]
    passbands = []
    for size, alike in groupby(upright, lambda gabor: _grid_size(gabor, period)):
        offsets = np.arange(size) - size // 2
        frequencies, gains = zip(*(_passband(gabor, period, offsets) for gabor in alike), strict=True)
        # The half puts each coarse sample at the centre of the pixels that it stands for.
        phases = 2 * np.pi * np.outer(np.arange(size // 2) + 0.5, offsets) / size
        waves = np.vstack([np.cos(phases), np.sin(phases)], dtype=np.float32)
        passbands.append(_Passbands(np.array(frequencies, np.uint32), np.stack(gains, 1, dtype=np.float32), waves))
    highest = max(one.frequencies.max() for one in passbands)
    cosines = 2 * np.cos(np.pi * np.outer(np.arange(highest + 1), np.arange(side) + 0.5) / side)
    return cosines.astype(np.float32), passbands, np.array(rows)


@kernel
def _filtered(spectrum: np.ndarray, frequencies: np.ndarray, gains: np.ndarray) -> np.ndarray:
    size, n_filters, _ = gains.shape
    patches = np.empty_like(gains)
    for y, gabor in np.ndindex(size, n_filters):
        row, across = spectrum[frequencies[gabor, 1, y]], frequencies[gabor, 0]
        for x in range(u64(size)):
            patches[u64(y), u64(gabor), x] = row[across[x]] * gains[u64(y), u64(gabor), x]
    return patches


@kernel
def _magnitude_moments(products: np.ndarray) -> np.ndarray:
    """A row for each filter, and then one for its mirror image.

    `products` is (cosine or sine along y, filter, cosine or sine along x).
    """
    half, n_rows = u64(len(products) // 2), 2 * products.shape[1]
    moments, totals, squares = np.empty((n_rows, 2)), np.empty(half), np.empty(half)
    for row in range(n_rows):
        totals[:], squares[:], sign = 0, 0, np.float32(-1 if row % 2 else 1)
        for y in range(half):
            cosines, sines = products[y, row // 2], products[half + y, row // 2]
            for x in range(half):
                real, imaginary = cosines[x] - sign * sines[half + x], sign * cosines[half + x] + sines[x]
                magnitude = np.float64(np.sqrt(real * real + imaginary * imaginary))
                totals[x] += magnitude
                squares[x] += magnitude * magnitude
        mean = totals.sum() / half**2
        moments[row, 0], moments[row, 1] = mean, np.sqrt(max(squares.sum() / half**2 - mean * mean, 0))
    return moments


def gabor_moments(intensity: np.ndarray, bank: tuple[GaborFilter, ...]) -> np.ndarray:
    """Shape (2 × filters,): the mean and standard deviation of each response's magnitude, on a square picture."""
    cosines, passbands, rows = _transforms(bank, len(intensity))
    spectrum = cosines @ intensity.astype(np.float32, copy=False) @ cosines.T
    moments = []
    for frequencies, gains, waves in passbands:
        along_y = waves @ _filtered(spectrum, frequencies, gains).reshape(len(waves), -1)
        products = along_y.reshape(-1, len(waves)) @ waves.T
        moments.append(_magnitude_moments(products.reshape(gains.shape)))
    return np.concatenate(moments)[rows].ravel()
