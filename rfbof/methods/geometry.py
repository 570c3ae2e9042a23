"""Whether two pictures' keypoints of equal words agree on one shift, turn and zoom.

One pair of keypoints proposes such a transform by itself, roughly. A kernel finds the pair that most others agree
with, which dismisses nearly every false candidate in microseconds. OpenCV's RANSAC then counts the exact agreements.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np

from rfbof.core.simd import helper, kernel

MOST_PAIRS = 256
MOST_REPEATS = 4  # Pairs from one word. A repeated pattern matches itself everywhere.
LEAST_ROUGH = 5
TURN_TOLERANCE = 20  # Degrees.
ZOOM_TOLERANCE = 1.5
ROUGH_PIXELS, ROUGH_SHARE = 4, 0.3  # A rough transform errs more, the further it reaches.
EXACT_PIXELS = 2.0
LEAST_AREA = 600  # In square pixels. Matches within less are a logo or a date stamp, not the picture.


@helper
def _equal_words(words: np.ndarray, other_words: np.ndarray, pairs: np.ndarray) -> int:
    """Both are sorted. Write the pairs of places with equal words, and return how many there are."""
    count = i = j = 0
    while i < len(words) and j < len(other_words):
        if words[i] != other_words[j]:
            is_behind = words[i] < other_words[j]
            i += is_behind
            j += not is_behind
            continue
        end, other_end = i + 1, j + 1
        while end < len(words) and words[end] == words[i]:
            end += 1
        while other_end < len(other_words) and other_words[other_end] == words[i]:
            other_end += 1
        if (end - i) * (other_end - j) <= min(MOST_REPEATS, len(pairs) - count):
            for own in range(i, end):
                for other in range(j, other_end):
                    pairs[count, 0], pairs[count, 1] = own, other
                    count += 1
        i, j = end, other_end
    return count


@helper
def _mark_agreeing(first: np.ndarray, second: np.ndarray, pairs: np.ndarray, proposer: int, agrees: np.ndarray) -> int:
    a, b = pairs[proposer, 0], pairs[proposer, 1]
    zoom = second[b, 2] / first[a, 2]
    turn = second[b, 3] - first[a, 3]
    cos, sin = zoom * np.cos(np.radians(turn)), zoom * np.sin(np.radians(turn))
    count = 0
    for pair in range(len(pairs)):
        c, d = pairs[pair, 0], pairs[pair, 1]
        agrees[pair] = False
        turn_gap = abs(second[d, 3] - first[c, 3] - turn)
        if min(turn_gap, abs(turn_gap - 360), abs(turn_gap - 720)) > TURN_TOLERANCE:
            continue
        if not zoom / ZOOM_TOLERANCE < second[d, 2] / first[c, 2] < zoom * ZOOM_TOLERANCE:
            continue
        x, y = first[c, 0] - first[a, 0], first[c, 1] - first[a, 1]
        miss = np.hypot(
            second[b, 0] + cos * x - sin * y - second[d, 0], second[b, 1] + sin * x + cos * y - second[d, 1]
        )
        agrees[pair] = miss < ROUGH_PIXELS + ROUGH_SHARE * zoom * np.hypot(x, y)
        count += agrees[pair]
    return count


@kernel
def mark_most_agreeing(first: np.ndarray, second: np.ndarray, pairs: np.ndarray, agrees: np.ndarray) -> int:
    """Mark the most pairs of frames that one pair's transform explains, and count them. Too few are not marked."""
    best = most = 0
    for proposer in range(len(pairs) if len(pairs) >= LEAST_ROUGH else 0):
        agreeing = _mark_agreeing(first, second, pairs, proposer, agrees)
        if agreeing > most:
            best, most = proposer, agreeing
    return _mark_agreeing(first, second, pairs, best, agrees) if most >= LEAST_ROUGH else 0


@kernel
def rough_matches(
    words: np.ndarray,
    frames: np.ndarray,
    candidates: np.ndarray,
    starts: np.ndarray,
    all_words: np.ndarray,
    all_frames: np.ndarray,
) -> np.ndarray:
    """A row (candidate, own keypoint, its keypoint among all) for each pair that roughly agrees with enough others."""
    out = np.empty((len(candidates) * MOST_PAIRS, 3), np.int64)
    room, agrees = np.empty((MOST_PAIRS, 2), np.int64), np.empty(MOST_PAIRS, np.bool_)
    count = 0
    for candidate in candidates:
        start, stop = starts[candidate], starts[candidate + 1]
        pairs = room[: _equal_words(words, all_words[start:stop], room)]
        if mark_most_agreeing(frames, all_frames[start:stop], pairs, agrees) >= LEAST_ROUGH:
            for pair in range(len(pairs)):
                if agrees[pair]:
                    out[count, 0], out[count, 1], out[count, 2] = candidate, pairs[pair, 0], start + pairs[pair, 1]
                    count += 1
    return out[:count]


class Fit(NamedTuple):
    matches: int  # Distinct places that the transform carries onto their partners.
    transform: np.ndarray  # 2×3.


def _fit(estimate: Callable[..., Any], points: np.ndarray, other_points: np.ndarray, pixels: float, tries: int) -> Fit:
    transform, fits = estimate(points, other_points, ransacReprojThreshold=pixels, maxIters=tries, refineIters=0)
    if fits is None or not fits.any():
        return Fit(0, np.eye(2, 3))
    sides = [side[fits.ravel() > 0] for side in (points, other_points)]
    if max(cv2.contourArea(cv2.convexHull(side)) for side in sides) < LEAST_AREA:
        return Fit(0, transform)
    # SIFT gives one place several keypoints, for several angles.
    return Fit(min(len(set(map(tuple, side.tolist()))) for side in sides), transform)


def fit_similarity(points: np.ndarray, other_points: np.ndarray, pixels: float = EXACT_PIXELS) -> Fit:
    """The shift, turn and zoom that carries most of the points to within `pixels` of their partners."""
    return _fit(cv2.estimateAffinePartial2D, points, other_points, pixels, tries=50)


def fit_affine(points: np.ndarray, other_points: np.ndarray, pixels: float) -> Fit:
    """Also with the stretch and shear that another viewpoint gives."""
    return _fit(cv2.estimateAffine2D, points, other_points, pixels, tries=200)
