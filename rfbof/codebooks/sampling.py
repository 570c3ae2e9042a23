"""The first stage: the descriptors that a codebook learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from rfbof.core.errors import RfbofError
from rfbof.core.progress import track
from rfbof.core.schema import Count, Settings
from rfbof.core.seeds import generator
from rfbof.core.threads import parallel_map
from rfbof.descriptors.bags import as_bag

MAX_ROWS = 2**31 - 1


class Sampling(Settings):
    sample: Count | Literal["all"] = 1000
    max_sample: Count = 1_000_000

    def quota(self, n_bags: int) -> int:
        """Descriptors to take from each bag."""
        return MAX_ROWS if self.sample == "all" else max(1, min(self.sample, self.max_sample // n_bags))


@dataclass(frozen=True)
class Sample:
    rows: np.ndarray
    positions: np.ndarray | None
    counts: np.ndarray  # Rows from each bag, in order.


def pick_rows(n_rows: int, quota: int, seed: int, bag_number: int) -> np.ndarray:
    """The sampled rows of one training bag. Pooling calls this again to learn which rows the trees could draw."""
    if n_rows <= quota:
        return np.arange(n_rows)
    return np.sort(generator(seed, "sample", bag_number).choice(n_rows, quota, replace=False, shuffle=False))


def _stack(parts: list[np.ndarray]) -> np.ndarray:
    """Concatenate on a cache-line boundary, so that growing a tree reads two lines for a SIFT row and not three."""
    shape, dtype = (sum(map(len, parts)), parts[0].shape[1]), np.result_type(*{part.dtype for part in parts})
    size = shape[0] * shape[1] * dtype.itemsize
    memory = np.empty(size + 64, np.uint8)
    return np.concatenate(parts, out=memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape))


def draw_sample(bags: Sequence[Any], quota: int, seed: int, *, positions: bool) -> Sample:
    def take(number: int) -> tuple[np.ndarray, np.ndarray]:
        bag = as_bag(bags[number])
        rows = pick_rows(len(bag.descriptors), quota, seed, number) if len(bag.descriptors) > quota else slice(None)
        return bag.descriptors[rows], bag.positions()[rows] if positions else np.empty(0)

    parts, places = map(list, zip(*track(parallel_map(take, range(len(bags))), "sampling", len(bags)), strict=True))
    if len(widths := {part.shape[1] for part in parts}) > 1:
        raise RfbofError(f"The bags' descriptors have different lengths: {sorted(widths)}.")
    counts = np.array([len(part) for part in parts])
    if not counts.any():
        raise RfbofError(
            f"The {len(bags)} training images give 0 descriptors: they are blank, or too small for the patches. "
            "Use larger pictures, smaller descriptors.sizes, or the global method."
        )
    if counts.sum() > MAX_ROWS:
        raise RfbofError(
            f"The sample has {counts.sum():,} descriptors and the limit is {MAX_ROWS:,}. Lower descriptors.sample."
        )
    return Sample(_stack(parts), np.concatenate(places) if positions else None, counts)
