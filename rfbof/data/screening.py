"""Checks before the long work: every picture can be read, and none appears twice."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from rfbof.core.errors import RfbofError, bullets, warn
from rfbof.core.progress import track
from rfbof.core.threads import blocks, parallel_map
from rfbof.data.datasets import Dataset, Example
from rfbof.data.images import UnreadableImage, read_image


def file_digest(path: str | os.PathLike[str]) -> str:
    """A digest of the file's bytes, or nothing where it cannot be opened."""
    try:
        with Path(path).open("rb", buffering=0) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:24]
    except OSError:
        return ""


def with_digests(dataset: Dataset) -> Dataset:
    paths = dataset.paths()
    batches = parallel_map(lambda block: [file_digest(path) for path in paths[block]], blocks(len(paths), 128))
    digests = (digest for batch in batches for digest in batch)
    return dataset.keep(e._replace(digest=digest) for e, digest in zip(dataset.examples, digests, strict=True))


def unreadable_images(paths: Sequence[str | os.PathLike[str]]) -> dict[int, str]:
    """Decode every file at a small size. Return the position of each that fails, with the reason."""

    def problem(path: str | os.PathLike[str]) -> str:
        try:
            read_image(path, 16)
        except UnreadableImage as error:
            return str(error)
        return ""

    return {i: text for i, text in enumerate(track(parallel_map(problem, paths), "checking", len(paths))) if text}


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
    kept, repeated, contested = set(), [], []
    for same in copies.values():
        names = " = ".join(example.image for example in same)
        if len({example.label for example in same}) > 1:
            contested.append(names)
            continue
        kept.add(min(same, key=lambda example: (example.role != "test", example.role != "train")))
        if len(same) > 1:
            repeated.append(names)
    for found, fate in ((repeated, "and each is used once"), (contested, "with different labels, and are left out")):
        if found:
            warn(f"Some files are identical, {fate}:{bullets(found[:10])}{bullets(['…'] * (len(found) > 10))}")
    return dataset.keep(example for example in dataset.examples if example in kept)
