"""Checks before the long work: every picture can be read, and none appears twice."""

import hashlib
import os
from collections import defaultdict
from pathlib import Path

from rfbof.core.cache import Cache
from rfbof.core.errors import RfbofError, bullets, warn
from rfbof.core.schema import Record
from rfbof.core.threads import parallel_map, slices
from rfbof.data.datasets import Dataset, Example
from rfbof.data.images import unreadable_images

FILES_PER_TASK = 128


class Readable(Record):
    """Marks files that were all decoded without error."""


def file_digest(path: str | os.PathLike[str]) -> str:
    """A digest of the file's bytes, or nothing where it cannot be opened."""
    try:
        with Path(path).open("rb", buffering=0) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:24]
    except OSError:
        return ""


def with_digests(dataset: Dataset) -> Dataset:
    paths = dataset.paths()
    batches = parallel_map(lambda some: list(map(file_digest, paths[some])), slices(len(paths), FILES_PER_TASK))
    digests = [digest for batch in batches for digest in batch]
    return dataset.keep(e._replace(digest=digest) for e, digest in zip(dataset.examples, digests, strict=True))


def without_unreadable(dataset: Dataset, *, skip: bool) -> Dataset:
    problems = unreadable_images(dataset.paths())
    if problems:
        listing = f"{len(problems)} of {len(dataset.examples)} images cannot be read:{bullets(problems.values())}\n"
        if not skip:
            raise RfbofError(f"{listing}Repair or remove them, or pass --skip-unreadable.")
        warn(f"{listing}They are left out.")
    return dataset.keep(example for i, example in enumerate(dataset.examples) if i not in problems)


def without_duplicates(dataset: Dataset) -> Dataset:
    """Keep one copy of each file, so that none can be on both sides of a split.

    A copy marked for testing is the one kept, which leaves a given test set whole.
    """
    copies: dict[str, list[Example]] = defaultdict(list)
    for example in dataset.examples:
        copies[example.digest].append(example)
    kept = set()
    repeated = []
    contested = []
    for same in copies.values():
        names = " = ".join(example.image for example in same)
        if len({example.label for example in same}) > 1:
            contested.append(names)
            continue
        kept.add(min(same, key=lambda example: (example.role != "test", example.role != "train")))
        if len(same) > 1:
            repeated.append(names)
    if repeated:
        warn(f"Some files are identical, and each is used once:{bullets(repeated, 10)}")
    if contested:
        warn(f"Some files are identical, with different labels, and are left out:{bullets(contested, 10)}")
    return dataset.keep(example for example in dataset.examples if example in kept)


def screen(dataset: Dataset, cache: Cache, *, skip_unreadable: bool) -> Dataset:
    """The labelled, readable, distinct pictures, with their digests."""
    dataset = with_digests(dataset.labelled())
    digests = [example.digest for example in dataset.examples]
    if not cache.get(Readable, digests):
        dataset = without_unreadable(dataset, skip=skip_unreadable)
        if len(dataset.examples) == len(digests):
            cache.put(digests, Readable())
    dataset = without_duplicates(dataset)
    dataset.check_trainable()
    return dataset
