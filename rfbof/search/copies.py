"""What a query has to do with the pictures that its landmarks or its vector point to."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np

from rfbof.classifiers.space import Space
from rfbof.data.images import Reader, Reading, UnreadableImage
from rfbof.search import pixels
from rfbof.search.matching import Overlap
from rfbof.search.pixels import Look
from rfbof.search.segments import Segments

Relation = Literal["copy", "scene", ""]

NEIGHBOURS = 16
MOST_SUSPECTS, STANDING_OUT = 3, 0.75
VERY_NEAR = 0.2  # Among many copies none stands out. Two pictures taken at random are about 1.4 apart.
REMEMBERED_LOOKS = 256


def standing_out(rows: np.ndarray, distances: np.ndarray, space: Space) -> list[int]:
    """Of the nearest rows, nearest first, those so much nearer than the rest that they may be copies."""
    usual = distances[NEIGHBOURS - 1] if len(distances) >= NEIGHBOURS else np.inf
    limit = max(STANDING_OUT * usual, VERY_NEAR * sum(block.weight for block in space.layout))
    return rows[distances < limit][:MOST_SUSPECTS].tolist()


class Verifier:
    """Compares pixels, which it reads from the indexed files. A file that is gone is a copy of nothing."""

    def __init__(self, segments: Segments, root: Path, reading: Reading) -> None:
        self.segments = segments
        self.root = root
        self.reading = reading
        self.unreadable: dict[int, str] = {}
        self.look = lru_cache(REMEMBERED_LOOKS)(self._look)

    def _look(self, row: int) -> Look | None:
        (name,) = self.segments.names(np.array([row]))
        try:
            return pixels.look_at(Reader(self.root / name), self.reading)
        except UnreadableImage as error:
            self.unreadable[row] = str(error)
            return None

    def copies(self, query: Look, overlaps: Iterable[Overlap], suspects: Iterable[int]) -> list[int]:
        """Those that are copies, closest first."""
        found = {}
        for overlap in overlaps:
            if look := self.look(overlap.row):
                found[overlap.row] = pixels.closeness(query, look, overlap.transform)
        for row in suspects:
            if not found.get(row) and (look := self.look(row)):
                found[row] = pixels.whole_closeness(query, look)
        return sorted((row for row in found if found[row]), key=lambda row: -found[row])
