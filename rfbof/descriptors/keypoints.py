"""Sparse SIFT keypoints, which survive cropping and turning, and what they become in the mirrored picture."""

from typing import NamedTuple

import cv2
import numpy as np

LEAST_SIDE = 40  # Smaller pictures have too few keypoints to match.
CONTRAST_THRESHOLD = 0.01  # A quarter of OpenCV's, since only the strongest are kept anyway.
GROUND_LEVELS, SURROUNDINGS, MUCH_GROUND = 3, 15, 0.25
CHOICE, CHOICE_ON_A_GROUND = 1.5, 6  # Keypoints that are described, for each that is kept.
# Mirroring reverses the rows of a descriptor's 4×4 bins and the sense of its 8 orientations.
MIRRORED_BINS = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


def mirrored_frames(frames: np.ndarray, width: float) -> np.ndarray:
    x, y, size, angle = frames.T
    return np.column_stack([width - x, y, size, (180 - angle) % 360])


class Keypoints(NamedTuple):
    frames: np.ndarray  # (n, 4) float32: x, y, size and angle in degrees.
    descriptors: np.ndarray  # (n, 128) uint8 RootSIFT.

    def mirrored(self, width: float) -> "Keypoints":
        """Any `width` will do that holds the picture, since a match allows for a shift."""
        return Keypoints(mirrored_frames(self.frames, width), self.descriptors[:, MIRRORED_BINS])

    @property
    def nbytes(self) -> int:
        return self.frames.nbytes + self.descriptors.nbytes

    def subset(self, rows: np.ndarray | slice) -> "Keypoints":
        return Keypoints(self.frames[rows], self.descriptors[rows])


def _detect(grey: np.ndarray, count: int) -> tuple[Keypoints, np.ndarray]:
    """About `count` of the strongest keypoints, and their strengths."""
    points: tuple[cv2.KeyPoint, ...] = ()
    if min(grey.shape) >= LEAST_SIDE:
        stretched = cv2.normalize(grey, None, 0, 255, cv2.NORM_MINMAX)
        detector = cv2.SIFT_create(count, contrastThreshold=CONTRAST_THRESHOLD)
        points, descriptors = detector.detectAndCompute(stretched, None)
    if not points:
        return Keypoints(np.empty((0, 4), np.float32), np.empty((0, 128), np.uint8)), np.empty(0)
    frames = np.array([(*point.pt, point.size, point.angle) for point in points], np.float32)
    roots = np.sqrt(descriptors / np.maximum(descriptors.sum(axis=1, keepdims=True), 1))
    strengths = np.array([point.response for point in points])
    return Keypoints(frames, np.minimum(512 * roots, 255).astype(np.uint8)), strengths


def sparse_sift(grey: np.ndarray, count: int) -> Keypoints:
    """The `count` strongest keypoints of a grey uint8 picture."""
    return _detect(grey, count)[0].subset(slice(count))


def _ground_share(grey: np.ndarray) -> np.ndarray:
    """How much of each pixel's surroundings has the picture's commonest level."""
    ground = np.bincount(grey.ravel()).argmax()
    is_ground = np.abs(grey.astype(np.int16) - ground) <= GROUND_LEVELS
    return cv2.blur(is_ground.astype(np.float32), (SURROUNDINGS, SURROUNDINGS))


def lasting_keypoints(grey: np.ndarray, count: int) -> Keypoints:
    """The `count` keypoints that a copy is most likely to share, best first.

    Large ones survive shrinking. Those on a plain ground come last, or a screenshot's text would take every place.
    """
    has_ground = (share := _ground_share(grey)).mean() > MUCH_GROUND
    keypoints, strengths = _detect(grey, round(count * (CHOICE_ON_A_GROUND if has_ground else CHOICE)))
    x, y, size, _ = keypoints.frames.T
    merit = size * np.sqrt(strengths) * (1.01 - share[y.astype(int), x.astype(int)]) ** 3
    return keypoints.subset(np.argsort(-merit, kind="stable")[:count])
