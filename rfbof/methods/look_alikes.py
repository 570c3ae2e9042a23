"""Putting a dataset's copies and repeat shots into groups, in the pass that checks that its pictures can be read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import itemgetter

import numpy as np

from rfbof.core.cache import Cache, digest, size_limit
from rfbof.core.checkpoints import Checkpoints, Shelf
from rfbof.core.cluster import current_cluster
from rfbof.core.errors import counted
from rfbof.core.progress import announce, timed, track
from rfbof.core.schema import Bytes2D, Ints1D, Ints2D, Record
from rfbof.core.seeds import generator
from rfbof.data.datasets import Dataset
from rfbof.data.groups import join_linked, members_of
from rfbof.data.images import PictureSettings, Reader, Reading, UnreadableImage, learn_ranges
from rfbof.data.passes import map_pictures, resumable_runs
from rfbof.data.screening import check_unchanged, content_key, readable, without_unreadable
from rfbof.data.sources import Source
from rfbof.methods.fingerprints import (
    SIDE,
    SIGNATURE_WIDTH,
    Fingerprint,
    Fingerprinter,
    Sketch,
    View,
    learn_fingerprinter,
    sketch,
)
from rfbof.methods.likeness import Gallery, link_pictures

# Pictures that the fingerprints' words are learned from. A large dataset needs more words to tell its pictures apart.
LEAST_SAMPLE, MOST_SAMPLE, SAMPLED_SHARE = 80, 330, 0.08
RUN_PICTURES = 256


class Links(Record):
    gallery: Gallery
    pairs: Ints2D


@dataclass(frozen=True)
class Grouped:
    """`dataset` has its look-alikes in groups, joined with any that it had. `found` lists their places in it."""

    dataset: Dataset
    gallery: Gallery | None
    found: list[np.ndarray]


class Taken(Record):
    """The fingerprints of a run of pictures, as one row for each view, and why any have none."""

    signatures: Bytes2D
    ends: Ints1D  # Of each view's keypoints.
    words: Ints1D
    frames: Bytes2D
    problems: tuple[str, ...]  # By picture.

    @classmethod
    def of(cls, taken: list[Fingerprint | str]) -> "Taken":
        views = [view for one in taken if not isinstance(one, str) for view in one]
        return cls(
            signatures=np.array([view.signature for view in views], np.uint8).reshape(-1, SIGNATURE_WIDTH),
            ends=np.cumsum([len(view.words) for view in views], dtype=np.int32),
            words=np.concatenate([np.empty(0, np.int32), *(view.words for view in views)]),
            frames=np.concatenate([np.empty((0, 4), np.uint8), *(view.frames for view in views)]),
            problems=tuple(one if isinstance(one, str) else "" for one in taken),
        )

    def fingerprints(self) -> list[Fingerprint]:
        views = list(map(View, self.signatures, np.split(self.words, self.ends), np.split(self.frames, self.ends)))
        return list(map(Fingerprint, views[::2], views[1::2]))


def _sketch(reading: Reading, number: int, image: Source) -> Sketch | str:
    try:
        return sketch(Reader(image), reading)
    except UnreadableImage as error:
        return str(error)


def _fingerprint(
    fingerprinter: Fingerprinter, reading: Reading, known: Mapping[int, Sketch | str], number: int, image: Source
) -> Fingerprint | str:
    sketched = known.get(number) or _sketch(reading, number, image)
    return sketched if isinstance(sketched, str) else fingerprinter.take(sketched)


def _link(dataset: Dataset, settings: PictureSettings, skip_unreadable: bool) -> tuple[Dataset, Links]:
    paths = dataset.paths()
    reading = Reading(side=SIDE, ranges=learn_ranges(paths, settings))
    size = int(np.clip(SAMPLED_SHARE * len(paths), LEAST_SAMPLE, MOST_SAMPLE))
    sampled = generator(0, "fingerprints").permutation(len(paths))[:size].tolist()
    batches = map_pictures(partial(_sketch, reading), [paths[number] for number in sampled])
    sketches = dict(zip(sampled, track(chain.from_iterable(batches), "sketching", len(sampled)), strict=True))
    fingerprinter = learn_fingerprinter([one for one in sketches.values() if isinstance(one, Sketch)])

    known = {} if current_cluster() else sketches  # They would travel with every task.
    work = partial(_fingerprint, fingerprinter, reading, known)

    def work_on(numbers: list[int]) -> Iterator[list[Fingerprint | str]]:
        return map_pictures(work, [paths[number] for number in numbers], numbers, may_have_help=True)

    # A picture that cannot be read now may be back for the next try, as when a drive was unplugged.
    learned_from = [number for number, one in sketches.items() if isinstance(one, Sketch)]
    checkpoints = Checkpoints(digest(content_key(dataset), reading, learned_from))
    with checkpoints.until_done():
        shelf = Shelf(checkpoints, Taken, "fingerprints", is_final=lambda run: not any(run.problems))
        runs = resumable_runs(len(paths), RUN_PICTURES, work_on, Taken.of, shelf, "finding look-alikes")
        taken = [one for _, one in sorted(runs, key=lambda run: run[0].start)]
    problems = dict(filter(itemgetter(1), enumerate(problem for one in taken for problem in one.problems)))
    fingerprints = [fingerprint for one in taken for fingerprint in one.fingerprints()]
    dataset = without_unreadable(dataset, problems, skip=skip_unreadable)
    dataset.check_trainable()
    gallery, pairs = link_pictures(fingerprinter, fingerprints, dataset.labels(dataset.examples))
    return dataset, Links(gallery=gallery, pairs=pairs)


def _group(dataset: Dataset, settings: PictureSettings, cache: Cache, *, skip_unreadable: bool) -> Grouped:
    """The dataset must have its digests. Unreadable pictures stop it, or are left out."""
    dataset.check_trainable()
    key = dataset.classes, [(example.digest, example.label) for example in dataset.examples], settings
    if not (links := cache.get(Links, key)):
        count = len(dataset.examples)
        with timed("look-alikes"):
            dataset, links = _link(dataset, settings, skip_unreadable)
        if len(dataset.examples) == count:
            check_unchanged(dataset, dataset.examples)
            cache.put(key, links)
            cache.trim(size_limit())

    alone = np.arange(len(dataset.examples))
    found = [members for members in members_of(join_linked(alone, links.pairs)) if len(members) > 1]
    if found:
        images, groups = counted(sum(map(len, found)), "image"), counted(len(found), "group")
        promise = "" if dataset.is_split else " Each group stays together."
        announce(f"  Look-alikes: {images} in {groups}, the largest of {max(map(len, found))}.{promise}")
    else:
        announce("  Look-alikes: none")
    groups_joined = join_linked(dataset.groups(dataset.examples), links.pairs).tolist()
    examples = (e._replace(group=str(group)) for e, group in zip(dataset.examples, groups_joined, strict=True))
    return Grouped(dataset.keep(examples), links.gallery, found)


def prepare(
    dataset: Dataset, look_alikes: bool, settings: PictureSettings, cache: Cache, *, skip_unreadable: bool
) -> Grouped:
    """Check a dataset's distinct pictures before the long work and, if wanted, group them."""
    if look_alikes:
        return _group(dataset, settings, cache, skip_unreadable=skip_unreadable)
    return Grouped(readable(dataset, cache, skip_unreadable=skip_unreadable), None, [])
