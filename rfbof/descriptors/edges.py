"""Whole-image shape: the MPEG-7 edge histogram and the edge-direction histogram."""

import math

import cv2
import numpy as np

ROOT2 = math.sqrt(2)
# Vertical, horizontal, 45°, 135° and non-directional, on a block's quadrants in reading order.
EDGE_FILTERS = np.array(
    [[1, -1, 1, -1], [1, 1, -1, -1], [ROOT2, 0, 0, -ROOT2], [0, ROOT2, -ROOT2, 0], [2, -2, -2, 2]], np.float32
)
BLOCKS_PER_IMAGE = 1100
DIRECTIONS = 8
NOISE = 1e-5


def edge_histogram(intensity: np.ndarray, threshold: float) -> np.ndarray:
    """Shape (80,): in each of 4×4 sub-images, the share of blocks with each of five edge types. Intensity is 0–255."""
    height, width = (side // 4 for side in intensity.shape)
    half = max(1, int(math.sqrt(intensity.size / BLOCKS_PER_IMAGE) / 2))
    rows, columns = height // (2 * half), width // (2 * half)
    parts = intensity[: 4 * height, : 4 * width].reshape(4, height, 4, width)
    parts = parts[:, : 2 * half * rows, :, : 2 * half * columns].reshape(4, rows, 2, half, 4, columns, 2, half)
    quadrants = parts.transpose(3, 7, 2, 6, 0, 4, 1, 5).reshape(half * half, 4, -1).mean(axis=0)
    strengths = np.abs(EDGE_FILTERS @ quadrants)
    cells = np.repeat(5 * np.arange(16), rows * columns) + strengths.argmax(axis=0)
    return np.bincount(cells[strengths.max(axis=0) >= threshold], minlength=80) / (rows * columns)


def edge_directions(intensity: np.ndarray, saturation: np.ndarray, smoothing: int) -> np.ndarray:
    """Shape (8,): the share of edge pixels whose gradient points each way, from +x towards +y in steps of 45°.

    Both channels run from 0 to 1. The histogram is smoothed by a circular mean over 2 × smoothing + 1 bins.
    """
    gradients, strengths, is_edge = [], [], np.zeros(intensity.shape, bool)
    for channel, share in ((intensity, 0.15), (saturation, 0.35)):
        along = [cv2.Sobel(channel, cv2.CV_32F, dx, 1 - dx, borderType=cv2.BORDER_REPLICATE) for dx in (1, 0)]
        strength = cv2.magnitude(*along)
        is_edge |= strength > max(share * strength.max(), NOISE)
        gradients.append(along)
        strengths.append(strength)
    x, y = (np.where(strengths[0] >= strengths[1], *pair)[is_edge] for pair in zip(*gradients, strict=True))
    bins = np.rint(np.arctan2(y, x) * np.float32(DIRECTIONS / (2 * np.pi))).astype(int) % DIRECTIONS
    shares = np.bincount(bins, minlength=DIRECTIONS) / max(len(bins), 1)
    return shares[(np.arange(DIRECTIONS)[:, None] + np.arange(-smoothing, smoothing + 1)) % DIRECTIONS].mean(axis=1)
