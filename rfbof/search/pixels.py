"""Whether two pictures are copies: laid over each other, they agree in detail everywhere, and one holds all the other.

Landmarks cannot tell. Two photos of one scene share them too, as do two pictures with the same border or caption.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from rfbof.data.images import Reader, Reading, to_grey
from rfbof.search.colours import is_recoloured

SIDE = 512
COMPARED_SIDE, ALIGNED_SIDE, LEAST_SIDE = 224, 112, 16
FINE, COARSE = 1.0, 3.0  # Detail is the difference of these two blurs. JPEG's noise is finer, and lighting coarser.
PATCH = 12
PLAIN = 0.15  # A patch with less than this share of the average detail says nothing.
LEAST_CORRELATION, LEAST_IF_SMALL = 0.975, 0.9  # Shrinking a large picture averages its noise away.
LEAST_PATCH_CORRELATION, MOST_DIFFERING = 0.5, 0.02
MOST_NEW, FILL_LEVELS = 0.03, 12
LACKING, SURPLUS = 0.1, 0.005
COLOUR_SIDE, COLOUR_COMPARED_SIDE = 320, 128
GLANCE_SIDE, LEAST_AT_A_GLANCE = 16, 0.9
# The eight ways to turn and mirror a unit square.
_FLIPS = [np.array([[1 - 2 * x, 0, x], [0, 1 - 2 * y, y], [0, 0, 1]]) for x in (0, 1) for y in (0, 1)]
SYMMETRIES = [*_FLIPS, *(flip[[1, 0, 2]] for flip in _FLIPS)]


class Look(NamedTuple):
    grey: np.ndarray
    colours: np.ndarray | None  # Y, Cr and Cb, halved if it is large. None for a grey picture.
    taken: tuple[str, str]  # When the camera says it was, and the fraction of that second. Either may be empty.


def look_at(reader: Reader, reading: Reading) -> Look:
    reading = reading.replace(side=SIDE // 2)  # A JPEG is decoded at twice this at least.
    pixels = reader.pixels(reading, SIDE)
    colours = None
    if pixels.ndim == 3:
        colours = cv2.cvtColor(cv2.pyrDown(pixels) if max(pixels.shape) > COLOUR_SIDE else pixels, cv2.COLOR_RGB2YCrCb)
    return Look(to_grey(pixels), colours, reader.time_taken())


def _from_units(shape: tuple[int, ...]) -> np.ndarray:
    """From the unit square to OpenCV's coordinates, in which a pixel's centre is a whole number."""
    return np.array([[shape[1], 0, -0.5], [0, shape[0], -0.5], [0, 0, 1]])


def _in_pixels(transform: np.ndarray, source: tuple[int, ...], target: tuple[int, ...]) -> np.ndarray:
    return _from_units(target) @ transform @ np.linalg.inv(_from_units(source))


def _laid_over(picture: np.ndarray, transform: np.ndarray, shape: tuple[int, ...], border: int) -> np.ndarray:
    """The picture in a frame of this shape. `transform` carries the frame onto it."""
    matrix = _in_pixels(transform, shape, picture.shape)[:2]
    return cv2.warpAffine(
        picture, matrix, shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=border
    )


def _covered(other: np.ndarray, transform: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return _laid_over(np.ones(other.shape[:2], np.uint8), transform, shape, cv2.BORDER_CONSTANT)


def _shrunk(picture: np.ndarray, factor: float) -> np.ndarray:
    size = [max(1, round(side * min(factor, 1))) for side in picture.shape[1::-1]]
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA).astype(np.float32)


def _at_one_scale(inner: np.ndarray, outer: np.ndarray, transform: np.ndarray, side: int) -> list[np.ndarray]:
    """Both pictures with the detail that the coarser has, and the inner one at most as large as a square of `side`."""
    zoom = math.sqrt(abs(np.linalg.det(transform)) * outer.size / inner.size)
    factor = min(1, zoom, side / math.sqrt(math.prod(inner.shape[:2])))
    return [_shrunk(inner, factor), _shrunk(outer, factor / zoom)]


def _detail(picture: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(picture, (0, 0), FINE) - cv2.GaussianBlur(picture, (0, 0), COARSE)


def _side_by_side(inner: np.ndarray, outer: np.ndarray, transform: np.ndarray, side: int) -> list[np.ndarray]:
    """The detail of each in the inner one's frame, and where that is clear of either's edge."""
    inner, outer = _at_one_scale(inner, outer, transform, side)
    laid = _laid_over(outer, transform, inner.shape, cv2.BORDER_REPLICATE)
    covered = _covered(outer, transform, inner.shape)
    margin = np.ones((9, 9) if min(inner.shape) > 48 else (3, 3), np.uint8)
    shared = cv2.erode(covered, margin, borderType=cv2.BORDER_CONSTANT, borderValue=0)
    # What lies outside the other picture would leak into the blur, such as the black corners of a turned one.
    return [_detail(np.where(covered, inner, laid)), _detail(laid), shared]


def _refined(inner: np.ndarray, outer: np.ndarray, transform: np.ndarray) -> np.ndarray:
    own, laid, shared = _side_by_side(inner, outer, transform, ALIGNED_SIDE)
    rounds = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 1e-3)
    with suppress(cv2.error):  # Unrelated pictures do not converge, and then fail the comparison.
        _, step = cv2.findTransformECC(own, laid, np.eye(2, 3, dtype=np.float32), cv2.MOTION_AFFINE, rounds, shared, 1)
        units = _from_units(own.shape)
        return transform @ np.linalg.inv(units) @ np.vstack([step, [0, 0, 1]]) @ units
    return transform


def _agreement(inner: np.ndarray, outer: np.ndarray, transform: np.ndarray) -> float:
    """The correlation of their detail, or 0 if that is too low on the whole or in too many patches."""
    own, laid, shared = _side_by_side(inner, outer, transform, COMPARED_SIDE)
    own, laid = own * shared, laid * shared
    if shared.sum() < LEAST_SIDE**2 or not (own.any() and laid.any()):
        return 0
    own, laid = (one / math.sqrt(np.square(one).sum() / shared.sum()) for one in (own, laid))
    product = cv2.blur(own * laid, (PATCH, PATCH))[shared > 0]
    own_power, laid_power = (cv2.blur(one * one, (PATCH, PATCH))[shared > 0] for one in (own, laid))
    has_detail = np.maximum(own_power, laid_power) > PLAIN
    # The constant lets a patch be fainter in one, as exposure makes it, but not missing.
    correlations = product / np.sqrt((own_power + 0.01) * (laid_power + 0.01))
    differs = has_detail & (correlations < LEAST_PATCH_CORRELATION)
    is_small = own.size < 0.95 * COMPARED_SIDE**2
    correlation = float((own * laid).sum() / shared.sum())
    is_alike = correlation >= (LEAST_IF_SMALL if is_small else LEAST_CORRELATION)
    return correlation if is_alike and differs.sum() <= MOST_DIFFERING * has_detail.sum() else 0


def _is_within(picture: np.ndarray, other: np.ndarray, transform: np.ndarray) -> bool:
    """Whether it has nothing outside the other but a plain fill."""
    covered = cv2.dilate(_covered(other, transform, picture.shape), np.ones((5, 5), np.uint8))
    outside = picture[covered == 0].astype(np.int16)
    new = np.count_nonzero(np.abs(outside - np.median(outside)) > FILL_LEVELS) if len(outside) else 0
    return bool(new <= MOST_NEW * covered.sum())


def _differ_in_colour(inner: Look, outer: Look, transform: np.ndarray) -> bool:
    if inner.colours is None or outer.colours is None:
        return False
    own, other = _at_one_scale(inner.colours, outer.colours, transform, COLOUR_COMPARED_SIDE)
    shape = own.shape[:2]
    is_shared = cv2.erode(_covered(other, transform, shape), np.ones((3, 3), np.uint8)) > 0
    laid = _laid_over(other, transform, shape, cv2.BORDER_REPLICATE)
    return bool(is_shared.any()) and is_recoloured(own, laid, is_shared)


def _are_other_shots(first: Look, second: Look) -> bool:
    """A copy keeps its original's time, or loses it. Shots from a tripod may differ in nothing else."""
    return any(one and other and one != other for one, other in zip(first.taken, second.taken, strict=True))


def _is_usable(transform: np.ndarray) -> bool:
    return bool(1e-4 < abs(np.linalg.det(transform)) < 1e4)


def closeness(first: Look, second: Look, transform: np.ndarray) -> float:
    """0 unless they are copies. It is highest for the picture that the first was most directly made from.

    `transform` roughly carries the first onto the second, with each taken as a unit square.
    """
    if _are_other_shots(first, second) or not _is_usable(transform):
        return 0
    first_in_second = abs(np.linalg.det(transform))
    if first_in_second > 1:
        first, second, transform = second, first, np.linalg.inv(transform)
    inner, outer = first.grey, second.grey
    transform = _refined(inner, outer, transform)
    agreement = _agreement(inner, outer, transform) if _is_usable(transform) else 0
    if not agreement or _differ_in_colour(first, second, transform):
        return 0
    if not (_is_within(inner, outer, transform) or _is_within(outer, inner, np.linalg.inv(transform))):
        return 0
    # One that lacks part of the first is a poorer source than one that has more.
    return agreement * first_in_second ** (-LACKING if first_in_second > 1 else SURPLUS)


def whole_closeness(first: Look, second: Look) -> float:
    """Without landmarks: as the same whole picture, at any size, turned by right angles or mirrored."""
    shape = (GLANCE_SIDE, GLANCE_SIDE)
    own, other = (
        cv2.resize(one.grey, shape, interpolation=cv2.INTER_AREA).astype(np.float32) for one in (first, second)
    )
    if not (own.std() and other.std()):
        return 0
    glances = [_laid_over(other, symmetry, shape, cv2.BORDER_REPLICATE).ravel() for symmetry in SYMMETRIES]
    correlations = np.corrcoef(own.ravel(), glances)[0, 1:]
    best = int(correlations.argmax())
    return closeness(first, second, SYMMETRIES[best]) if correlations[best] >= LEAST_AT_A_GLANCE else 0
