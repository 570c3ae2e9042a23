"""Bags between two steps of a pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, overload

from rfbof.data.images import Reader, Reading
from rfbof.data.sources import Source
from rfbof.descriptors.bags import Bag, as_bag
from rfbof.descriptors.extractor import Extractor, bag_of
from rfbof.descriptors.picture import Picture


@dataclass(frozen=True, eq=False)
class _Place:
    bags: Sequence[Any]
    number: int


def as_pictures(bags: Sequence[Any]) -> list[Any]:
    """For `GivenBags`. A lazy sequence then computes each bag in the thread that uses it, and none is held."""
    return [_Place(bags, number) for number in range(len(bags))]


class GivenBags(Extractor):
    """For a codebook that is handed bags in place of pictures."""

    type: Literal["given"] = "given"

    def extract(self, picture: Picture) -> Bag:
        place = picture.reader.source
        assert isinstance(place, _Place)
        return as_bag(place.bags[place.number])


@dataclass(frozen=True, eq=False, repr=False)
class LazyBags(Sequence[Bag]):
    """A bag for each picture, computed on each access. `row_index` is that of the table that the paths came in."""

    images: Sequence[Source]
    extractor: Extractor
    reading: Reading
    row_index: Any = None

    def __len__(self) -> int:
        return len(self.images)

    @overload
    def __getitem__(self, index: int) -> Bag: ...
    @overload
    def __getitem__(self, index: slice) -> "LazyBags": ...
    def __getitem__(self, index: int | slice) -> "Bag | LazyBags":
        if isinstance(index, slice):
            return replace(self, images=self.images[index], row_index=None)
        return bag_of(Picture(Reader(self.images[index]), self.reading), self.extractor)


class IndexedBags(list[Bag]):
    """Bags in memory, with the `row_index` of the table that their series came in."""

    row_index: Any = None


def row_index_of(items: Any) -> Any:
    """The index of a pandas table or column."""
    return items.index if hasattr(items, "iloc") else None
