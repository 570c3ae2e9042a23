"""Whole-image shape: the MPEG-7 edge histogram and the edge-direction histogram."""

import math

import numpy as np

from rfbof.core.simd import helper, kernel

ROOT2 = math.sqrt(2)
# Vertical, horizontal, 45°, 135° and non-directional, on a block's quadrants in reading order.
EDGE_FILTERS = np.array(
    [[1, -1, 1, -1], [1, 1, -1, -1], [ROOT2, 0, 0, -ROOT2], [0, ROOT2, -ROOT2, 0], [2, -2, -2, 2]], np.float32
)
BLOCKS_PER_IMAGE = 1100
DIRECTIONS = 8
HALF_STEP = math.tan(math.pi / DIRECTIONS)  # The slope halfway between the first two directions.
NOISE = 1e-5
INTENSITY_SHARE, SATURATION_SHARE = 0.15, 0.35  # Of the channel's strongest gradient, above which a pixel is an edge.
f32, u64 = np.float32, np.uint64


@helper
def _square_mean(intensity: np.ndarray, top: int, left: int, side: int) -> np.float32:
    total = f32(0)
    for y in range(u64(top), u64(top + side)):
        for x in range(u64(left), u64(left + side)):
            total += f32(intensity[y, x])
    return total / f32(side * side)


@helper
def _strongest_filter(quadrants: np.ndarray) -> tuple[int, np.float32]:
    best, strongest = 0, f32(0)
    for kind in range(len(EDGE_FILTERS)):
        response = f32(0)
        for quadrant in range(4):
            response += EDGE_FILTERS[kind, quadrant] * quadrants[quadrant]
        if abs(response) > strongest:
            best, strongest = kind, abs(response)
    return best, strongest


@kernel
def edge_histogram(intensity: np.ndarray, threshold: float) -> np.ndarray:
    """Shape (80,): in each of 4×4 sub-images, the share of blocks with each of five edge types. Intensity is 0–255."""
    height, width = len(intensity) // 4, intensity.shape[1] // 4
    half = max(1, int(math.sqrt(intensity.size / BLOCKS_PER_IMAGE) / 2))
    rows, columns = height // (2 * half), width // (2 * half)
    counts, quadrants = np.zeros((4, 4, len(EDGE_FILTERS))), np.empty(4, np.float32)
    for down, across, row, column in np.ndindex(4, 4, rows, columns):
        for quadrant in range(4):
            top = down * height + (2 * row + quadrant // 2) * half
            left = across * width + (2 * column + quadrant % 2) * half
            quadrants[quadrant] = _square_mean(intensity, top, left, half)
        kind, strength = _strongest_filter(quadrants)
        counts[down, across, kind] += strength >= threshold
    return counts.ravel() / (rows * columns)


@helper
def _sobel(channel: np.ndarray, share: float) -> tuple[np.ndarray, float]:
    """The gradients along x and y and their strength, and the strength above which a pixel is an edge."""
    height, width = channel.shape
    padded, gradients = np.empty((height, width + 2), np.float32), np.empty((3, height, width), np.float32)
    for y in range(height):
        for x in range(u64(width)):
            padded[y, x + u64(1)] = channel[y, x]
        padded[y, 0], padded[y, width + 1] = channel[y, 0], channel[y, width - 1]
    for y in range(height):
        above, own, below = padded[max(y - 1, 0)], padded[y], padded[min(y + 1, height - 1)]
        for left in range(u64(width)):
            centre, right = left + u64(1), left + u64(2)
            along_x = (above[right] - above[left]) + (below[right] - below[left]) + f32(2) * (own[right] - own[left])
            along_y = (below[left] - above[left]) + (below[right] - above[right])
            along_y += f32(2) * (below[centre] - above[centre])
            gradients[0, y, left], gradients[1, y, left] = along_x, along_y
            gradients[2, y, left] = np.sqrt(along_x * along_x + along_y * along_y)
    return gradients, max(share * float(gradients[2].max()), NOISE)


@helper
def _direction(along_x: float, along_y: float) -> int:
    """The nearest multiple of 45°, without an arctangent."""
    first_quadrant = (abs(along_y) > HALF_STEP * abs(along_x)) + (HALF_STEP * abs(along_y) > abs(along_x))
    first_half = 4 - first_quadrant if along_x < 0 else first_quadrant
    return (-first_half if along_y < 0 else first_half) % DIRECTIONS


@kernel
def edge_directions(intensity: np.ndarray, saturation: np.ndarray, smoothing: int) -> np.ndarray:
    """Shape (8,): the share of edge pixels whose gradient points each way, from +x towards +y in steps of 45°.

    Both channels run from 0 to 1. The histogram is smoothed by a circular mean over 2 × smoothing + 1 bins.
    """
    light, least_light = _sobel(intensity, INTENSITY_SHARE)
    colour, least_colour = _sobel(saturation, SATURATION_SHARE)
    counts = np.zeros(DIRECTIONS)
    for y, x in np.ndindex(intensity.shape):
        if light[2, y, x] > least_light or colour[2, y, x] > least_colour:
            stronger = light if light[2, y, x] >= colour[2, y, x] else colour
            counts[_direction(stronger[0, y, x], stronger[1, y, x])] += 1
    smoothed = np.zeros(DIRECTIONS)
    for direction in range(DIRECTIONS):
        for neighbour in range(direction - smoothing, direction + smoothing + 1):
            smoothed[direction] += counts[neighbour % DIRECTIONS]
    return smoothed / (max(counts.sum(), 1) * (2 * smoothing + 1))
