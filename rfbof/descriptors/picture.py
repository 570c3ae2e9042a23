"""One picture during one pass: the subject of the stages that describe it."""

from typing import NamedTuple

import cv2
import numpy as np

from rfbof.core.stages import Memory, Subject, shared
from rfbof.data.images import Reader, Reading
from rfbof.data.sources import path_of


class PictureKey(NamedTuple):
    path: str | None
    is_mirrored: bool
    reading: Reading


class Picture(Subject):
    """`row` is its place among the pictures that the parts learned from, if it is one of them.

    A picture with no path is not kept in `memory`.
    """

    def __init__(
        self,
        reader: Reader,
        reading: Reading,
        memory: Memory | None = None,
        *,
        is_mirrored: bool = False,
        row: int | None = None,
    ) -> None:
        path = path_of(reader.source)
        super().__init__(PictureKey(path, is_mirrored, reading), [memory] if memory and path else [])
        self.reader = reader
        self.reading = reading
        self.is_mirrored = is_mirrored
        self.row = row
        self.fresh_since = memory.fresh_since if memory else 0

    @shared
    def pixels(self, max_side: int, enlarge: bool) -> np.ndarray:
        """Grey or RGB uint8, as `Reader.pixels` gives them. Other parts may be given the same array."""
        pixels = self.reader.pixels(self.reading, max_side, enlarge)
        return cv2.flip(pixels, 1) if self.is_mirrored else pixels
