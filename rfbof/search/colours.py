"""Whether two pictures that agree in grey differ in colour as no edit would make them, like one product in two paints.

A picture's colour is taken in three ways: *whole*; as *paint*, less the cast that a white balance gives; and as its
*own*, less whatever its brightness foretells. An edit may strengthen or weaken these, but leaves their pattern alone.
Or it makes a *print*, in grey or in one dye such as sepia, which has no colour of its own.
"""

import math

import cv2
import numpy as np

TONES = 32
SPOT_SIDE, PATTERN_SIDE = 4, 7  # Of blurs. JPEG keeps colour coarsely, so fine detail in it means nothing.
NEARLY_ALL = 0.97
# Patterns differ if they correlate by less than this, and the rest is over so many levels of Cr and Cb.
OTHER_PATTERNS = (0.75, 2.5), (0.95, 12)
FAINT, STRONGEST_CAST = 7, 40  # In those levels.
PRINT_NOISE, PRINT_SHARE = 4, 0.3  # At a print's edges the dye is off by some levels, and by a share of its strength.


def _own_colour(pixels: np.ndarray) -> np.ndarray:
    tones = (pixels[:, 0] * (TONES / 256)).astype(np.intp)
    counts = np.bincount(tones)
    brightness, *tints = (np.bincount(tones, plane)[counts > 0] / counts[counts > 0] for plane in pixels.T)
    return pixels[:, 1:] - np.column_stack([np.interp(pixels[:, 0], brightness, tint) for tint in tints])


def _blurred(colours: list[np.ndarray], is_shared: np.ndarray, side: int) -> list[np.ndarray]:
    """Each picture's (n, 2) colours, which lie where it `is_shared`."""
    planes = np.zeros((*is_shared.shape, 2 * len(colours)), np.float32)
    planes[is_shared] = np.hstack(colours)
    return np.hsplit(cv2.blur(planes, (side, side))[is_shared], len(colours))


def _strength(colours: np.ndarray, share: float = NEARLY_ALL) -> float:
    return float(np.quantile(np.hypot(*colours.T), share))


def _paint(pixels: np.ndarray) -> np.ndarray:
    """A cast grows with brightness."""
    brightness, whole = pixels[:, :1] / max(float(np.linalg.norm(pixels[:, 0])), 1), pixels[:, 1:] - 128
    return whole - brightness @ (brightness.T @ whole)


def _is_print(own: np.ndarray, whole: np.ndarray) -> bool:
    """A plain product on a plain ground looks like one too."""
    return _strength(own, 1) < PRINT_NOISE + PRINT_SHARE * _strength(whole)


def _is_other_pattern(pair: list[np.ndarray], least_strength: float = 0) -> bool:
    lengths = [float(np.linalg.norm(one)) for one in pair]
    correlation = max(float(np.vdot(*pair)), 0) / max(math.prod(lengths), 1)
    unexplained = max(lengths) * math.sqrt(max(1 - correlation**2, 0) / len(pair[0]))
    differs = any(correlation < most and unexplained > noise for most, noise in OTHER_PATTERNS)
    return differs and min(map(_strength, pair)) >= least_strength


def is_recoloured(first: np.ndarray, second: np.ndarray, is_shared: np.ndarray) -> bool:
    """Of two float pictures in Y, Cr and Cb, laid over each other."""
    shared = [one[is_shared] for one in (first, second)]
    whole = [one[:, 1:] - 128 for one in shared]
    own = list(map(_own_colour, shared))
    paint = _blurred(list(map(_paint, shared)), is_shared, PATTERN_SIDE)
    match sum(map(_is_print, _blurred(own, is_shared, SPOT_SIDE), whole)):
        case 0:
            return _is_other_pattern(_blurred(own, is_shared, PATTERN_SIDE)) or _is_other_pattern(paint)
        case 1:
            return False
        case _:  # Plain products in two paints, unless one is only a copy in grey, or under a cast.
            return _is_other_pattern(paint, FAINT) or _is_other_pattern(whole, STRONGEST_CAST)
