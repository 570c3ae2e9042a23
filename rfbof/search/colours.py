"""Whether two pictures that agree in grey differ in colour as no edit would make them, like one product in two paints.

A tint, a white balance or a sepia print gives each brightness a colour. What is left over is a picture's *own* colour.
An edit may strengthen, weaken or remove that, but leaves its pattern alone.
"""

import cv2
import numpy as np

TONES = 32
BLUR_SIDE = 4  # JPEG keeps colour coarsely, so fine detail in it means nothing.
NEARLY_ALL = 0.97
LEAST_CORRELATION = 0.75
NOISE, FAINT = 2.5, 7  # In levels of Cr and Cb.
PRINT_NOISE, PRINT_SHARE = 4, 0.3  # At a print's edges the dye is off by some levels, and by a share of its strength.


def _own_colour(pixels: np.ndarray, is_shared: np.ndarray) -> np.ndarray:
    """Of the shared pixels, as (n, 2)."""
    shared = pixels[is_shared]
    tones = (shared[:, 0] * (TONES / 256)).astype(np.intp)
    counts = np.bincount(tones)
    brightness, *tints = (np.bincount(tones, plane)[counts > 0] / counts[counts > 0] for plane in shared.T)
    own = np.zeros((*is_shared.shape, 2), np.float32)
    own[is_shared] = shared[:, 1:] - np.column_stack([np.interp(shared[:, 0], brightness, tint) for tint in tints])
    return cv2.blur(own, (BLUR_SIDE, BLUR_SIDE))[is_shared]


def _strength(colours: np.ndarray, share: float = NEARLY_ALL) -> float:
    return float(np.quantile(np.hypot(*colours.T), share))


def _is_print(own: np.ndarray, whole: np.ndarray) -> bool:
    """In grey or in one dye, with not even a spot of another colour."""
    return _strength(own, 1) < PRINT_NOISE + PRINT_SHARE * _strength(whole)


def _is_other_pattern(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the two are poorly correlated, and by more than noise."""
    lengths = float(np.linalg.norm(first)), float(np.linalg.norm(second))
    correlation = max(float(np.vdot(first, second)), 0) / max(lengths[0] * lengths[1], 1)
    unexplained = max(lengths) * np.sqrt(max(1 - correlation**2, 0) / len(first))
    return bool(correlation < LEAST_CORRELATION and unexplained > NOISE)


def is_recoloured(first: np.ndarray, second: np.ndarray, is_shared: np.ndarray) -> bool:
    """Of two float pictures in Y, Cr and Cb, laid over each other."""
    own = [_own_colour(one, is_shared) for one in (first, second)]
    whole = [one[is_shared][:, 1:] - 128 for one in (first, second)]
    are_prints = list(map(_is_print, own, whole))
    if all(are_prints):  # A plain product in two paints looks like this, and a copy in grey is still a copy.
        return min(map(_strength, whole)) > FAINT and _is_other_pattern(*whole)
    return not any(are_prints) and _is_other_pattern(*own)
