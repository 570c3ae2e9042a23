"""Labelled pictures while parts learn from them: the subject of the stages that learn."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfbof.core.progress import timed
from rfbof.core.stages import Memory, Store, Subject, shared
from rfbof.core.threads import parallel_map
from rfbof.data.groups import number_groups
from rfbof.data.images import Reader, Reading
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

    def subset(self, rows: np.ndarray) -> "LabelledPictures":
        images = [self.images[row] for row in rows.tolist()]
        groups = number_groups(self.groups[rows].tolist())
        return LabelledPictures(images, self.labels[rows], groups, self.n_classes, self.seed, root=self.root)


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

    def _draw(self, number: int) -> dict[tuple[Sampling, int], Draw]:
        reader = Reader(self.images[number], number)
        draws = {}
        for row in rows_of(number, len(self.images), self.mirror):
            picture = Picture(reader, self.reading, self.memory, is_mirrored=row != number)
            for sampling in self.samplings:
                bag = bag_of(picture, sampling.extractor)
                draws[sampling, row] = draw_from(bag, self.quota(sampling), self.seed, row)
        return draws

    @shared
    def _samples(self) -> dict[Sampling, Sample]:
        with timed("sample"):
            by_picture = parallel_map(self._draw, range(len(self.images)), "sampling")
            samples = {}
            for sampling in self.samplings:
                draws = [by_picture[row % len(self.images)].pop((sampling, row)) for row in range(len(self.labels))]
                samples[sampling] = join_draws(draws)
            return samples


def with_mirrors(values: np.ndarray, mirror: bool) -> np.ndarray:
    """A value for each training row, from one for each picture."""
    return np.concatenate([values, values]) if mirror else values


def rows_of(number: int, n_pictures: int, mirror: bool) -> list[int]:
    """The training rows of one picture."""
    return [number, n_pictures + number] if mirror else [number]
