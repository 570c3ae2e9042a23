"""Whole-image colour: the wavelet step, HSI, moments by region and the histogram."""

import cv2
import numpy as np
import pywt


def wavelet_approximation(image: np.ndarray, side: int, wavelet: str) -> np.ndarray:
    """Resize RGB to a square of 2 × side, and return its (3, side, side) approximation band on a 0–255 scale."""
    square = cv2.resize(image, (2 * side, 2 * side), interpolation=cv2.INTER_AREA)
    taps = np.array(pywt.Wavelet(wavelet).dec_lo, np.float32)[::-1]
    taps /= taps.sum()
    # Only the low-pass band is kept, so this filters once instead of computing all four.
    anchor = (len(taps) // 2 - 1,) * 2
    low = cv2.sepFilter2D(square, cv2.CV_32F, taps, taps, anchor=anchor, borderType=cv2.BORDER_REFLECT)
    return np.ascontiguousarray(low[::2, ::2].transpose(2, 0, 1)).clip(0, 255)


def to_hsi(rgb: np.ndarray) -> np.ndarray:
    """Hue, saturation and intensity of (3, h, w) RGB, each from 0 to 1. Hue is 0 on grey and saturation 0 on black."""
    red, green, blue = rgb
    total = red + green + blue
    # The same angle as the paper's arccos, reflected where B > G, without its loss of precision near 0.
    hue = np.arctan2(np.float32(np.sqrt(3)) * (green - blue), (red - green) + (red - blue)) / np.float32(2 * np.pi)
    saturation = (total - 3 * rgb.min(axis=0)) / np.maximum(total, np.float32(1e-6))
    return np.stack([hue + (hue < 0), saturation.clip(0, 1), total / np.float32(765)])


def colour_moments(hsi: np.ndarray, regions: tuple[int, int]) -> np.ndarray:
    """Shape (rows × columns × 6,): for each region, the means of H, S and I, then their standard deviations."""
    pixels = cv2.merge(list(hsi))
    cells = (cell for band in np.array_split(pixels, regions[0]) for cell in np.array_split(band, regions[1], axis=1))
    return np.array([cv2.meanStdDev(cell) for cell in cells]).ravel()


def colour_histogram(hsi: np.ndarray, bins: tuple[int, int, int]) -> np.ndarray:
    """Shape (hues × saturations × intensities,): each colour's share of the pixels."""
    colours = np.zeros(hsi.shape[1:], np.int32)
    for channel, count in zip(hsi, bins, strict=True):
        colours = colours * count + np.minimum((channel * count).astype(np.int32), count - 1)
    return np.bincount(colours.ravel(), minlength=int(np.prod(bins))) / colours.size
