"""Checks before the long work: every picture can be read, and none appears twice."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TypeVar

from rfbof.core.cache import Cache, digest
from rfbof.core.errors import RfbofError, bullets, warn
from rfbof.core.schema import Record
from rfbof.core.threads import parallel_map, slices
from rfbof.data.datasets import Dataset, Example
from rfbof.data.images import UnreadableImage, unreadable_images

Result = TypeVar("Result")

FILES_PER_TASK = 128


class Readable(Record):
    """Marks files that were all decoded without error."""


def file_digest(path: str | os.PathLike[str]) -> str:
    """A digest of the file's bytes, or nothing where it has none."""
    try:
        with Path(path).open("rb", buffering=0) as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()[:24]
            return found if file.tell() else ""
    except (OSError, ValueError):
        return ""


def file_stamp(path: str) -> tuple[int, int, int]:
    """The size, and the times of the last write and change. No edit keeps all three. A missing file has (0, -1, -1)."""
    with suppress(OSError, ValueError):
        status = os.stat(path)  # noqa: PTH116  # A Path for each would take as long as all else in a small update.
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return 0, -1, -1


def with_digests(dataset: Dataset) -> Dataset:
    paths = dataset.paths()

    def identify(some: slice) -> list[Example]:
        pairs = zip(dataset.examples[some], paths[some], strict=True)
        return [example._replace(stamp=file_stamp(path), digest=file_digest(path)) for example, path in pairs]

    runs = slices(len(paths), FILES_PER_TASK)
    return dataset.keep(chain.from_iterable(parallel_map(identify, runs, "reading", "part")))


def check_unchanged(dataset: Dataset, examples: Sequence[Example]) -> None:
    """Before work is kept under the pictures' digests. They may no longer be what it was made from."""
    for example, path in zip(examples, dataset.paths(examples), strict=True):
        if file_stamp(path) != example.stamp:
            if not os.path.lexists(path):
                raise UnreadableImage(f"{path} cannot be read: there is no such file.")
            raise RfbofError(f"{path} changed while it was in use. Run the command again; earlier work is kept.")


def content_key(dataset: Dataset) -> str:
    """For checkpoints. With the stamps in it, work on a file that changed meanwhile is never found again."""
    return digest(dataset.classes, dataset.examples)


def despite_vanishing(job: Callable[[], Result], *, skip_unreadable: bool) -> Result:
    """`job` checks its pictures first. If one becomes unreadable later, starting again leaves it out of everything."""
    reasons: set[str] = set()
    while True:
        try:
            return job()
        except UnreadableImage as error:
            if not skip_unreadable:
                raise UnreadableImage(
                    f"{error} It could at the start. Restore it, or pass --skip-unreadable."
                ) from error
            if str(error) in reasons:  # It passes the check and then fails, every time.
                raise
            reasons.add(str(error))
            warn(f"{error} Starting again without it.")


def without_unreadable(dataset: Dataset, problems: Mapping[int, str], *, skip: bool) -> Dataset:
    """`problems` has the reason for each picture that could not be read, by its place."""
    if problems:
        reasons = [problems[place] for place in sorted(problems)]
        listing = f"{len(problems)} of {len(dataset.examples)} images cannot be read:{bullets(reasons)}\n"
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
        # Missing and empty files are not copies of each other. They are reported as unreadable.
        copies[example.digest or example.image].append(example)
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


def distinct(dataset: Dataset) -> Dataset:
    return without_duplicates(with_digests(dataset))


def readable(dataset: Dataset, cache: Cache, *, skip_unreadable: bool) -> Dataset:
    """The dataset must have its digests. Unreadable pictures stop it, or are left out."""
    digests = [example.digest for example in dataset.examples]
    if not cache.get(Readable, digests):
        dataset = without_unreadable(dataset, unreadable_images(dataset.paths()), skip=skip_unreadable)
        if len(dataset.examples) == len(digests):
            check_unchanged(dataset, dataset.examples)
            cache.put(digests, Readable())
    dataset.check_trainable()
    return dataset
