"""Putting a dataset's copies and repeat shots into groups, in the pass that checks that its pictures can be read."""

from dataclasses import dataclass

import numpy as np

from rfbof.core.cache import Cache, size_limit
from rfbof.core.errors import counted
from rfbof.core.progress import announce, timed
from rfbof.core.schema import Ints2D, Record
from rfbof.core.seeds import generator
from rfbof.core.threads import parallel_map
from rfbof.data.datasets import Dataset
from rfbof.data.groups import join_linked, members_of
from rfbof.data.images import PictureSettings, Reader, Reading, UnreadableImage, learn_ranges
from rfbof.data.screening import check_unchanged, readable, without_unreadable
from rfbof.methods.fingerprints import SIDE, Fingerprint, Sketch, learn_fingerprinter, sketch
from rfbof.methods.likeness import Gallery, link_pictures

# Pictures that the fingerprints' words are learned from. A large dataset needs more words to tell its pictures apart.
LEAST_SAMPLE, MOST_SAMPLE, SAMPLED_SHARE = 80, 330, 0.08


class Links(Record):
    gallery: Gallery
    pairs: Ints2D


@dataclass(frozen=True)
class Grouped:
    """`dataset` has its look-alikes in groups, joined with any that it had. `found` lists their places in it."""

    dataset: Dataset
    gallery: Gallery | None
    found: list[np.ndarray]


def _link(dataset: Dataset, settings: PictureSettings, skip_unreadable: bool) -> tuple[Dataset, Links]:
    paths = dataset.paths()
    reading = Reading(side=SIDE, ranges=learn_ranges(paths, settings))
    problems: dict[int, str] = {}

    def read(number: int) -> Sketch | None:
        try:
            return sketch(Reader(paths[number]), reading)
        except UnreadableImage as error:
            problems[number] = str(error)
            return None

    size = int(np.clip(SAMPLED_SHARE * len(paths), LEAST_SAMPLE, MOST_SAMPLE))
    sampled = generator(0, "fingerprints").permutation(len(paths))[:size].tolist()
    sketches = dict(zip(sampled, parallel_map(read, sampled), strict=True))
    fingerprinter = learn_fingerprinter([one for one in sketches.values() if one])

    def fingerprint(number: int) -> Fingerprint | None:
        sketched = sketches[number] if number in sketches else read(number)
        return fingerprinter.take(sketched) if sketched else None

    fingerprints = parallel_map(fingerprint, range(len(paths)), "finding look-alikes")
    dataset = without_unreadable(dataset, problems, skip=skip_unreadable)
    dataset.check_trainable()
    gallery, pairs = link_pictures(fingerprinter, list(filter(None, fingerprints)), dataset.labels(dataset.examples))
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
