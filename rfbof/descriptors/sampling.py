"""Samples of local descriptors, which is what a codebook learns from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import SerializeAsAny, SerializerFunctionWrapHandler, model_serializer, model_validator

from rfbof.core.errors import RfbofError
from rfbof.core.schema import Count, Settings, refuse_unknown_keys
from rfbof.core.seeds import generator
from rfbof.core.simd import aligned_empty
from rfbof.descriptors.bags import Bag
from rfbof.descriptors.extractor import Extractor
from rfbof.descriptors.kinds import DEFAULT_EXTRACTOR, EXTRACTORS

MAX_ROWS = 2**31 - 1
LEAST_BAGS, LEAST_QUOTA = 2000, 16


class Extraction(Settings):
    """Settings around an extractor. Configs and files write its keys beside the others."""

    extractor: SerializeAsAny[Extractor]

    @classmethod
    def written_keys(cls, extractor: type[Extractor]) -> list[str]:
        return [key for key in (*extractor.model_fields, *cls.model_fields) if key != "extractor"]

    @model_validator(mode="before")
    @classmethod
    def _gather_extractor(cls, data: Any) -> Any:
        if not isinstance(data, Mapping) or isinstance(data.get("extractor"), Extractor):
            return data
        kind = EXTRACTORS.kind_of({"type": DEFAULT_EXTRACTOR, **data})
        refuse_unknown_keys(data, cls.written_keys(kind))
        extractor = kind.model_validate({key: data[key] for key in data if key in kind.model_fields})
        return {"extractor": extractor} | {key: data[key] for key in data if key not in kind.model_fields}

    @model_serializer(mode="wrap")
    def _spread_extractor(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        written = serialise(self)
        return written.pop("extractor") | written


class Sampling(Extraction):
    """Which descriptors to sample, and how many."""

    sample: Count | Literal["all"] = 1000
    max_sample: Count = 1_000_000

    def unread(self) -> dict[str, str]:
        return {"max_sample": "with `sample: all`"} if self.sample == "all" else {}

    def _n_sampled(self, n_bags: int) -> int:
        """Describing a picture for the sake of a few descriptors is a waste, so a large set gives only some bags."""
        if self.sample == "all":
            return n_bags
        return min(n_bags, max(LEAST_BAGS, self.max_sample // min(self.sample, LEAST_QUOTA)))

    def quota(self, n_bags: int) -> int:
        """Descriptors to take from each bag that is sampled."""
        if self.sample == "all":
            return MAX_ROWS
        return max(1, min(self.sample, self.max_sample // self._n_sampled(n_bags)))

    def is_sampled(self, n_bags: int, seed: int) -> np.ndarray:
        return generator(seed, "bags").permutation(n_bags) < self._n_sampled(n_bags)


class Draw(NamedTuple):
    """One bag's share of a sample."""

    rows: np.ndarray
    positions: np.ndarray | None


@dataclass(frozen=True)
class Sample:
    rows: np.ndarray
    positions: np.ndarray | None  # None if any bag has no keypoints.
    counts: np.ndarray  # Rows from each bag, in order.


def pick_rows(n_rows: int, quota: int, seed: int, bag_number: int) -> np.ndarray:
    """The sampled rows of one training bag. Pooling calls this again to learn which rows the trees could draw."""
    if n_rows <= quota:
        return np.arange(n_rows)
    return np.sort(generator(seed, "sample", bag_number).choice(n_rows, quota, replace=False, shuffle=False))


def draw_from(bag: Bag, quota: int, seed: int, bag_number: int) -> Draw:
    if len(bag.descriptors) > quota:
        rows = pick_rows(len(bag.descriptors), quota, seed, bag_number)
        bag = Bag(bag.descriptors[rows], None if bag.frames is None else bag.frames[rows], bag.shape)
    has_keypoints = bag.frames is not None and bag.shape is not None
    return Draw(bag.descriptors, bag.positions() if has_keypoints else None)


def _stack(parts: list[np.ndarray]) -> np.ndarray:
    """Concatenate on a cache-line boundary, so that growing a tree reads two lines for a SIFT row and not three."""
    shape = sum(map(len, parts)), parts[0].shape[1]
    dtype = np.result_type(*{part.dtype for part in parts})
    return np.concatenate(parts, out=aligned_empty(shape, dtype))


def join_draws(draws: Sequence[Draw], is_sampled: np.ndarray) -> Sample:
    """There is a draw for each bag that `is_sampled`."""
    widths = {draw.rows.shape[1] for draw in draws}
    if len(widths) > 1:
        raise RfbofError(f"The bags' descriptors have different lengths: {sorted(widths)}.")
    counts = np.zeros(len(is_sampled), np.intp)
    counts[is_sampled] = [len(draw.rows) for draw in draws]
    if not counts.any():
        raise RfbofError(
            f"The {len(draws)} training images give 0 descriptors: they are blank, or too small for the patches. "
            "Use larger pictures, smaller descriptors.sizes, or the global method."
        )
    if counts.sum() > MAX_ROWS:
        raise RfbofError(
            f"The sample has {counts.sum():,} descriptors and the limit is {MAX_ROWS:,}. Lower descriptors.sample."
        )
    known = [draw.positions for draw in draws if draw.positions is not None]
    positions = np.concatenate(known) if len(known) == len(draws) else None
    return Sample(_stack([draw.rows for draw in draws]), positions, counts)
