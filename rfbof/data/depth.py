"""Deep pictures, of more than 8 bits or of signed or float values, and the range that maps them to bytes.

A sensor seldom fills its container: 12 bits in a 16-bit file would keep 16 grey levels. So the range is learned from
the training pictures, once for each type of value.
"""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

Range = tuple[float, float]
ValueType = Literal["uint16", "integer", "float"]

CONVENTIONAL_TOP: dict[ValueType, float] = {"uint16": 65535, "integer": 255, "float": 1}
SENSOR_TOPS = (255, 1023, 4095, 16383, 65535)
OVERSHOOT = 1.001  # Resizing or rounding can leave floats just over 1.
NO_DATA = 1e30  # Maps mark missing values with the largest float.
OUTLIER_SPANS = 2


def value_type(values: np.ndarray) -> ValueType:
    if values.dtype.kind == "f":
        return "float"
    return "uint16" if values.dtype.kind == "u" and values.itemsize == 2 else "integer"


def _floats(values: np.ndarray) -> np.ndarray:
    """As float32, with the lowest value in place of any that is missing."""
    floats = values.astype(np.float32)
    if values.dtype.kind == "f":
        is_known = np.abs(floats) < NO_DATA
        if not is_known.any():
            raise ValueError("all its values are NaN or infinite")
        if not is_known.all():
            floats[~is_known] = floats[is_known].min()
    return floats


def extent(values: np.ndarray) -> Range:
    """The lowest and highest value, apart from lone hot or dead pixels."""
    floats = _floats(values)
    smoothed = cv2.medianBlur(floats, 3)
    low, high = float(smoothed.min()), float(smoothed.max())
    if low == high:
        return float(floats.min()), float(floats.max())
    # The filter also shaves true peaks. Those lie near the rest, and are put back.
    reach = (high - low) / 2
    is_near = (floats >= low - reach) & (floats <= high + reach)
    return float(floats.min(where=is_near, initial=low)), float(floats.max(where=is_near, initial=high))


def learn_range(kind: ValueType, extents: Sequence[Range]) -> Range:
    """The range of these pictures, apart from any few that lie far outside the others."""
    lows, highs = np.array(extents).T
    usual_low = np.quantile(lows, 0.1, method="higher")
    usual_high = np.quantile(highs, 0.9, method="lower")
    reach = OUTLIER_SPANS * (usual_high - usual_low) or np.inf
    low = float(lows[lows >= usual_low - abs(reach)].min())
    high = float(highs[highs <= usual_high + abs(reach)].max())
    # Pictures that fill most of their type's own range keep it, and so match their 8-bit copies.
    top = CONVENTIONAL_TOP[kind]
    if low >= 0 and high <= top * OVERSHOOT and high - low > top / 2:
        return 0, top
    return low, high


def own_range(values: np.ndarray) -> Range:
    """For a picture of a type that was not trained on: the smallest common range that holds it."""
    low, high = extent(values)
    tops = (1, *SENSOR_TOPS) if value_type(values) == "float" else SENSOR_TOPS
    for top in tops:
        if low >= 0 and high <= top * OVERSHOOT:
            return 0, top
    return low, high


def to_bytes(values: np.ndarray, value_range: Range) -> np.ndarray:
    low, high = value_range
    levels = _floats(values)
    levels -= low
    levels *= 255 / (high - low) if high > low else 0
    return np.rint(levels.clip(0, 255, out=levels), out=levels).astype(np.uint8)
