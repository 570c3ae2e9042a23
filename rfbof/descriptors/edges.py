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
    gradients, strongest = np.empty((height, width, 3), np.float32), f32(0)
    for y in range(height):
        above, own, below = channel[max(y - 1, 0)], channel[y], channel[min(y + 1, height - 1)]
        for x in range(width):
            left, centre, right = u64(max(x - 1, 0)), u64(x), u64(min(x + 1, width - 1))
            along_x = (above[right] - above[left]) + (below[right] - below[left]) + f32(2) * (own[right] - own[left])
            along_y = (below[left] - above[left]) + (below[right] - above[right])
            along_y += f32(2) * (below[centre] - above[centre])
            strength = np.sqrt(along_x * along_x + along_y * along_y)
            gradients[y, centre, 0], gradients[y, centre, 1], gradients[y, centre, 2] = along_x, along_y, strength
            strongest = max(strongest, strength)
    return gradients, max(share * float(strongest), NOISE)


@kernel
def edge_directions(intensity: np.ndarray, saturation: np.ndarray, smoothing: int) -> np.ndarray:
    """Shape (8,): the share of edge pixels whose gradient points each way, from +x towards +y in steps of 45°.

    Both channels run from 0 to 1. The histogram is smoothed by a circular mean over 2 × smoothing + 1 bins.
    """
    light, least_light = _sobel(intensity, INTENSITY_SHARE)
    colour, least_colour = _sobel(saturation, SATURATION_SHARE)
    counts = np.zeros(DIRECTIONS)
    for y, x in np.ndindex(intensity.shape):
        if light[y, x, 2] > least_light or colour[y, x, 2] > least_colour:
            stronger = light if light[y, x, 2] >= colour[y, x, 2] else colour
            angle = np.arctan2(stronger[y, x, 1], stronger[y, x, 0])
            counts[int(np.rint(angle * f32(DIRECTIONS / (2 * np.pi)))) % DIRECTIONS] += 1
    smoothed = np.zeros(DIRECTIONS)
    for direction in range(DIRECTIONS):
        for neighbour in range(direction - smoothing, direction + smoothing + 1):
            smoothed[direction] += counts[neighbour % DIRECTIONS]
    return smoothed / (max(counts.sum(), 1) * (2 * smoothing + 1))
