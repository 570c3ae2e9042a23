"""A bag: the local descriptors of one picture or series."""

from typing import Any, NamedTuple

import numpy as np

from rfbof.core.errors import RfbofError
from rfbof.core.simd import kernel

NEEDS_KEYPOINTS = "'pyramid' and 'position' need keypoints. Pass Bag(descriptors, frames, shape), not a bare array."


@kernel
def _positions(frames: np.ndarray, height: float, width: float) -> np.ndarray:
    positions = np.empty((len(frames), 2), np.float32)
    for i in range(len(frames)):
        positions[i, 0] = (frames[i, 0] + np.float32(0.5)) / np.float32(width)
        positions[i, 1] = (frames[i, 1] + np.float32(0.5)) / np.float32(height)
    return positions


class Bag(NamedTuple):
    """The local descriptors of one picture or series, and where each lies.

    A codebook also takes a bare array of descriptors, unless it uses `position` or a `pyramid`.

    Parameters
    ----------
    descriptors : ndarray of shape (n, d)
        uint8 or floats.
    frames : ndarray of shape (n, 3), optional
        Each descriptor's zero-based centre x and y, and its size.
    shape : (int, int), optional
        The height and width that the frames lie in.

    Examples
    --------
    >>> import numpy as np
    >>> from rfbof import Bag
    >>> bag = Bag(np.ones((1, 8)), frames=np.array([[49.5, 9.5, 4]]), shape=(40, 100))
    >>> bag.positions().tolist()
    [[0.5, 0.25]]
    """

    descriptors: np.ndarray
    frames: np.ndarray | None = None
    shape: tuple[int, int] | None = None

    @property
    def nbytes(self) -> int:
        """The memory that the arrays take."""
        return self.descriptors.nbytes + (0 if self.frames is None else self.frames.nbytes)

    def positions(self) -> np.ndarray:
        """Each descriptor's x and y as a share of the width and height."""
        if self.frames is None or self.shape is None:
            raise RfbofError(NEEDS_KEYPOINTS)
        return _positions(np.ascontiguousarray(self.frames, np.float32), float(self.shape[0]), float(self.shape[1]))


def as_bag(item: Any) -> Bag:
    """Check a Bag or a bare (n, d) array. Descriptors come back as uint8 or float32."""
    bag = item if isinstance(item, Bag) else Bag(item)
    descriptors = np.asarray(bag.descriptors)
    if descriptors.ndim != 2 or descriptors.dtype.kind not in "biuf" or not descriptors.shape[1]:
        raise RfbofError(
            f"A bag is an (n, d) array of numbers, not {descriptors.dtype} of shape {descriptors.shape}. "
            "For pictures, put DenseSIFT() before the codebook."
        )
    if descriptors.dtype != np.uint8:
        descriptors = descriptors.astype(np.float32, copy=False)
        if not np.isfinite(descriptors).all():
            raise RfbofError("A bag holds NaN or infinity. Remove or fill those descriptors.")
    frames = None if bag.frames is None else np.asarray(bag.frames)
    if frames is not None and (frames.ndim != 2 or frames.shape[1] < 2 or len(frames) != len(descriptors)):
        raise RfbofError(f"A bag of {len(descriptors)} descriptors has frames of shape {frames.shape}, not (n, 3).")
    return Bag(descriptors, frames, bag.shape)
