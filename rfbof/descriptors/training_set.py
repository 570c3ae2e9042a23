"""Labelled pictures while parts learn from them: the subject of the stages that learn."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfbof.core.limits import check_memory
from rfbof.core.progress import bar, timed
from rfbof.core.stages import Memory, Store, Subject, shared
from rfbof.core.user_code import are_self_contained
from rfbof.data.groups import number_groups
from rfbof.data.images import Reader, Reading
from rfbof.data.passes import map_pictures
from rfbof.data.sources import Source
from rfbof.descriptors.extractor import bag_of
from rfbof.descriptors.picture import Picture
from rfbof.descriptors.sampling import Draw, Sample, Sampling, draw_from, join_draws


@dataclass(frozen=True)
class LabelledPictures:
    """Each picture's class and group, both numbered from 0. The members of a group are never parted.

    `key` says which pictures, labels, groups and seed these are, to a store that outlives them. `root` is their
    dataset's folder, if they have one.
    """

    images: Sequence[Source]
    labels: np.ndarray
    groups: np.ndarray
    n_classes: int
    seed: int
    key: str = ""
    root: str = ""

    def subset(self, rows: np.ndarray, key: str = "") -> "LabelledPictures":
        images = [self.images[row] for row in rows.tolist()]
        groups = number_groups(self.groups[rows].tolist())
        return LabelledPictures(images, self.labels[rows], groups, self.n_classes, self.seed, key, self.root)


@dataclass(frozen=True)
class _Drawer:
    """Takes one picture's share of each sample, by its training rows."""

    reading: Reading
    memory: Memory | None
    seed: int
    n_pictures: int
    quotas: dict[Sampling, int]
    is_sampled: dict[Sampling, np.ndarray]

    def __call__(self, number: int, image: Source) -> dict[tuple[Sampling, int], Draw]:
        reader = Reader(image, number)
        views = [Picture(reader, self.reading, self.memory, is_mirrored=flag) for flag in (False, True)]
        draws = {}
        for sampling, mask in self.is_sampled.items():
            for row, view in zip(range(number, len(mask), self.n_pictures), views, strict=False):
                if mask[row]:
                    bag = bag_of(view, sampling.extractor)
                    draws[sampling, row] = draw_from(bag, self.quotas[sampling], self.seed, row)
        return draws


class TrainingSet(Subject):
    """A row for each picture and then, with `mirror`, one for each mirrored picture, in the original's group.

    `samplings` are all that its parts will ask for. They are drawn together, in one pass, when the first is needed.
    """

    def __init__(
        self,
        pictures: LabelledPictures,
        reading: Reading,
        mirror: bool,
        samplings: Sequence[Sampling],
        memory: Memory | None = None,
        stores: Sequence[Store] = (),
    ) -> None:
        super().__init__((pictures.key, reading, mirror), stores)
        self.images = pictures.images
        self.root = pictures.root
        self.reading = reading
        self.mirror = mirror
        self.samplings = samplings
        self.memory = memory
        self.labels = with_mirrors(pictures.labels, mirror)
        self.groups = with_mirrors(pictures.groups, mirror)
        self.n_classes = pictures.n_classes
        self.seed = pictures.seed

    def quota(self, sampling: Sampling) -> int:
        return sampling.quota(len(self.labels))

    def sample(self, sampling: Sampling) -> Sample:
        return self._samples()[sampling]

    @shared
    def _samples(self) -> dict[Sampling, Sample]:
        is_sampled = {one: one.is_sampled(len(self.labels), self.seed) for one in self.samplings}
        quotas = {one: self.quota(one) for one in self.samplings}
        numbers = np.unique(np.flatnonzero(np.any(list(is_sampled.values()), axis=0)) % len(self.images)).tolist()
        # A set so large that only some of it is sampled would gain little from remembering their descriptors.
        memory = self.memory if len(numbers) == len(self.images) else None
        drawer = _Drawer(self.reading, memory, self.seed, len(self.images), quotas, is_sampled)
        may_have_help = not memory and are_self_contained(one.extractor for one in self.samplings)
        batches = map_pictures(drawer, [self.images[one] for one in numbers], numbers, may_have_help=may_have_help)
        drawn: dict[tuple[Sampling, int], Draw] = {}
        done = size = 0
        with timed("sample"), bar("sampling", len(numbers), "image") as progress:
            for batch in batches:
                for draws in batch:
                    drawn |= draws
                    size += sum(draw.rows.nbytes for draw in draws.values())
                done += len(batch)
                # Joining copies it. Half of a forecast allows for first pictures that are larger than the rest.
                need = max(2 * size, size * len(numbers) / done)
                check_memory(need, "The sample of descriptors", "Lower descriptors.sample or descriptors.max_sample.")
                progress.update(len(batch))
            samples = {}
            for sampling, mask in is_sampled.items():
                own = [drawn.pop((sampling, row)) for row in np.flatnonzero(mask).tolist()]
                samples[sampling] = join_draws(own, mask)
            return samples


def with_mirrors(values: np.ndarray, mirror: bool) -> np.ndarray:
    """A value for each training row, from one for each picture."""
    return np.concatenate([values, values]) if mirror else values


def rows_of(number: int, n_pictures: int, mirror: bool) -> list[int]:
    """The training rows of one picture."""
    return [number, n_pictures + number] if mirror else [number]
