"""Whole-image colour: the wavelet step, HSI, moments by region and the histogram."""

from functools import cache

import cv2
import numpy as np
import pywt

from rfbof.core.simd import helper, kernel

f32 = np.float32


@cache
def _low_pass(wavelet: str) -> np.ndarray:
    taps = np.array(pywt.Wavelet(wavelet).dec_lo, np.float32)[::-1]
    return taps / taps.sum()


@kernel
def _every_other(low: np.ndarray) -> np.ndarray:
    band = np.empty((3, len(low) // 2, low.shape[1] // 2), np.float32)
    for channel in range(3):
        source = low[::2, ::2, channel % low.shape[2]]
        for y in range(np.uint64(band.shape[1])):
            for x in range(np.uint64(band.shape[2])):
                band[channel, y, x] = min(max(source[y, x], f32(0)), f32(255))
    return band


def wavelet_approximation(image: np.ndarray, side: int, wavelet: str) -> np.ndarray:
    """Resize grey or RGB to a square of 2 × side, and return its (3, side, side) approximation band, from 0 to 255."""
    square = cv2.resize(image, (2 * side, 2 * side), interpolation=cv2.INTER_AREA)
    taps = _low_pass(wavelet)
    # Only the low-pass band is kept, so this filters once instead of computing all four.
    anchor = (len(taps) // 2 - 1,) * 2
    low = cv2.sepFilter2D(square, cv2.CV_32F, taps, taps, anchor=anchor, borderType=cv2.BORDER_REFLECT)
    return _every_other(np.atleast_3d(low))


@kernel
def to_hsi(rgb: np.ndarray) -> np.ndarray:
    """Hue, saturation and intensity of (3, h, w) RGB, each from 0 to 1. Hue is 0 on grey and saturation 0 on black."""
    hsi = np.empty(rgb.shape, np.float32)
    for y, x in np.ndindex(rgb.shape[1:]):
        red, green, blue = rgb[0, y, x], rgb[1, y, x], rgb[2, y, x]
        total, hue = red + green + blue, f32(0)
        if red != green or green != blue:
            # The same angle as the paper's arccos, reflected where B > G, without its loss of precision near 0.
            hue = np.arctan2(f32(np.sqrt(3)) * (green - blue), (red - green) + (red - blue)) / f32(2 * np.pi)
        saturation = (total - f32(3) * min(red, green, blue)) / max(total, f32(1e-6))
        hsi[0, y, x] = hue + f32(hue < 0)
        hsi[1, y, x] = min(max(saturation, f32(0)), f32(1))
        hsi[2, y, x] = total / f32(765)
    return hsi


@helper
def _band(number: int, count: int, length: int) -> slice:
    """One of `count` nearly equal runs. The longer ones come first."""
    size, longer = divmod(length, count)
    return slice(number * size + min(number, longer), (number + 1) * size + min(number + 1, longer))


@kernel
def colour_moments(hsi: np.ndarray, regions: tuple[int, int]) -> np.ndarray:
    """Shape (rows × columns × 6,): for each region, the means of H, S and I, then their standard deviations."""
    moments = np.empty((regions[0], regions[1], 2, 3))
    for row, column, channel in np.ndindex(regions[0], regions[1], 3):
        cell = hsi[channel, _band(row, regions[0], hsi.shape[1]), _band(column, regions[1], hsi.shape[2])]
        total = squares = 0.0
        for y, x in np.ndindex(cell.shape):
            value = np.float64(cell[y, x])
            total, squares = total + value, squares + value * value
        mean = total / cell.size
        moments[row, column, 0, channel] = mean
        moments[row, column, 1, channel] = np.sqrt(max(squares / cell.size - mean * mean, 0))
    return moments.ravel()


@kernel
def colour_histogram(hsi: np.ndarray, bins: tuple[int, int, int]) -> np.ndarray:
    """Shape (hues × saturations × intensities,): each colour's share of the pixels."""
    counts = np.zeros(bins[0] * bins[1] * bins[2], np.int32)
    for y, x in np.ndindex(hsi.shape[1:]):
        colour = 0
        for channel, count in enumerate(bins):
            colour = colour * count + min(int(hsi[channel, y, x] * f32(count)), count - 1)
        counts[colour] += 1
    return counts / hsi[0].size
