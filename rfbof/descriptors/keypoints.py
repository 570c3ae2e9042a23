"""Sparse SIFT keypoints, which survive cropping and turning, and what they become in the mirrored picture."""

from typing import NamedTuple

import cv2
import numpy as np

LEAST_SIDE = 40  # Smaller pictures have too few keypoints to match.
CONTRAST_THRESHOLD = 0.01  # A quarter of OpenCV's, since only the strongest are kept anyway.
# Mirroring reverses the rows of a descriptor's 4×4 bins and the sense of its 8 orientations.
MIRRORED_BINS = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


class Keypoints(NamedTuple):
    frames: np.ndarray  # (n, 4) float32: x, y, size and angle in degrees.
    descriptors: np.ndarray  # (n, 128) uint8 RootSIFT.

    def mirrored(self, width: float) -> "Keypoints":
        """Any `width` will do that holds the picture, since a match allows for a shift."""
        x, y, size, angle = self.frames.T
        return Keypoints(np.column_stack([width - x, y, size, (180 - angle) % 360]), self.descriptors[:, MIRRORED_BINS])


def sparse_sift(grey: np.ndarray, count: int) -> Keypoints:
    """The `count` strongest keypoints of a grey uint8 picture."""
    points: tuple[cv2.KeyPoint, ...] = ()
    if min(grey.shape) >= LEAST_SIDE:
        stretched = cv2.normalize(grey, None, 0, 255, cv2.NORM_MINMAX)
        detector = cv2.SIFT_create(count, contrastThreshold=CONTRAST_THRESHOLD)
        points, descriptors = detector.detectAndCompute(stretched, None)
    if not points:
        return Keypoints(np.empty((0, 4), np.float32), np.empty((0, 128), np.uint8))
    frames = np.array([(*point.pt, point.size, point.angle) for point in points], np.float32)
    roots = np.sqrt(descriptors / np.maximum(descriptors.sum(axis=1, keepdims=True), 1))
    return Keypoints(frames[:count], np.minimum(512 * roots[:count], 255).astype(np.uint8))
