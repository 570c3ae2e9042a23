"""Building an index, or bringing one up to date. The old one stays whole and searchable until the new one is."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from rfbof.core.errors import RfbofError, bullets, counted
from rfbof.core.progress import announce
from rfbof.core.stages import Memory
from rfbof.data.datasets import Dataset, Example
from rfbof.search.changes import MISSING, Describing, Survey
from rfbof.search.describer import Describer, Plan, learn_describer
from rfbof.search.draft import Draft
from rfbof.search.index import Index, load_index
from rfbof.search.segments import UNKNOWN, Segments, as_keys
from rfbof.search.writing import Content, append, rewrite


@dataclass(frozen=True)
class Update:
    index: Index
    described: int
    reused: int
    removed: int
    unreadable: list[str]


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        announce(f"Waiting for another `rfbof index` to finish with {path}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


class _Loss:
    """Refuses an update that would drop most of an index. Pictures stay if they are edited in place, or only moved."""

    def __init__(self, path: Path, old: Index, root: str) -> None:
        self.path = path
        self.old = old
        self.root = root

    def _check(self, namesakes: np.ndarray, is_elsewhere: np.ndarray) -> None:
        stays = is_elsewhere & self.old.segments.is_present
        if Path(self.root) == Path(self.old.root).resolve():
            stays[namesakes[namesakes != MISSING]] = True
        lost = len(self.old) - np.count_nonzero(stays)
        if 2 * lost > len(self.old):
            raise RfbofError(
                f"{self.path} holds {counted(len(self.old), 'image')} from {self.old.root}, and most of them would be "
                f"dropped: they are not in {self.root}, or cannot be read. It is unchanged. To replace it, pass "
                "--fresh. To keep it, choose another name with -o."
            )

    def check_sizes(self, namesakes: np.ndarray, sizes: np.ndarray) -> None:
        """Before the long work. A moved file keeps its size."""
        old_sizes = self.old.segments.whole("stamps")[:, 0]
        is_elsewhere = np.isin(old_sizes, sizes) | (old_sizes == UNKNOWN)
        self._check(namesakes, is_elsewhere)

    def check_digests(self, namesakes: np.ndarray, digests: np.ndarray) -> None:
        kept = set(as_keys(digests))
        self._check(namesakes, np.array([one in kept for one in as_keys(self.old.segments.whole("digests"))]))


def _describer(
    dataset: Dataset, survey: Survey, plan: Plan, old: Index | None, draft: Draft, memory: Memory
) -> Describer:
    """The index's own if it still suits, or else a stopped update's, or else a new one."""
    if old and old.describer.suits(plan, dataset):
        return old.describer.with_plan(plan)
    if (stopped := draft.file) and stopped.describer.suits(plan, dataset):
        is_same_folder = stopped.manifest.root == str(dataset.root.resolve())
        if is_same_folder and (old or stopped.manifest.is_newly_learned):
            return stopped.describer.with_plan(plan)
    kept = old.describer if old and old.describer.has_encoder_for(plan, dataset) else None
    return learn_describer(dataset, survey.sizes, plan, memory, kept)


def _with_only(dataset: Dataset, examples: Iterable[Example]) -> Dataset:
    """Also without the classes that then have no picture."""
    examples = list(examples)
    classes = dict.fromkeys(example.label for example in examples if example.label)
    return replace(dataset.keep(examples), classes=tuple(classes))


def _resumed_rows(survey: Survey, draft: Draft) -> np.ndarray:
    if not draft.file:
        return np.full(len(survey.names), MISSING)
    announce(f"Resuming, with {counted(len(draft), 'image')} from a run that was stopped.")
    return survey.unchanged_rows(draft.file.segments, survey.rows_in(draft.file.segments))


def _complete_rows(
    survey: Survey, namesakes: np.ndarray, describer: Describer, reusable: Segments, draft: Draft, memory: Memory
) -> tuple[np.ndarray, Describing]:
    """Each picture's row, numbered through the reusable segments and then the draft, which gets what was lacking."""
    first_of_draft = len(reusable.is_present)
    rows = survey.unchanged_rows(reusable, namesakes) if reusable.parts else np.full(len(namesakes), MISSING)
    resumed = _resumed_rows(survey, draft)
    rows = np.where((rows == MISSING) & (resumed != MISSING), first_of_draft + resumed, rows)
    describing = Describing(survey, describer, Segments(reusable.parts + draft.segments()), draft, memory)
    changed = np.flatnonzero(rows == MISSING)
    try:
        added = describing.add(changed)
    except KeyboardInterrupt:
        draft.save()
        raise
    rows[changed] = np.where(added == MISSING, MISSING, first_of_draft + added)
    if draft.file:
        draft.save()
    return rows, describing


def update_index(path: Path, dataset: Dataset, plan: Plan, old: Index | None) -> Update:
    """The caller must be the `sole_writer`, and have opened `old` as such."""
    dataset = _with_only(dataset, dataset.by_class(dataset.examples))
    root = str(dataset.root.resolve())
    survey = Survey(dataset)
    namesakes = survey.rows_in(old.segments) if old else np.full(len(survey.names), MISSING)
    if old:
        _Loss(path, old, root).check_sizes(namesakes, survey.sizes)

    draft = Draft(path)
    memory = Memory()
    describer = _describer(dataset, survey, plan, old, draft, memory)
    keeps_encoder = bool(old and old.describer.has_encoder_for(plan, dataset))
    draft.begin(root, describer, is_newly_learned=not keeps_encoder)
    reusable = old.segments if old and old.describer.suits(plan, dataset) else Segments([])
    rows, describing = _complete_rows(survey, namesakes, describer, reusable, draft, memory)

    is_readable = rows != MISSING
    if not is_readable.any():
        raise RfbofError(f"None of the pictures can be read:{bullets(describing.unreadable, 20)}")
    sources = Segments(reusable.parts + draft.segments())
    readable = _with_only(dataset, compress(dataset.examples, is_readable.tolist()))
    content = Content(readable, root, describer, sources, rows[is_readable])
    if old:
        _Loss(path, old, root).check_digests(namesakes[is_readable], sources.take("digests", content.rows))
    if not (old and append(old, content)):
        rewrite(path, content)
    draft.discard()

    described = describing.described
    if old and keeps_encoder and not reusable.parts:  # Pictures that only gained keypoints are unchanged.
        had = set(as_keys(old.segments.whole("digests")))
        described = [digest for digest in described if digest not in had]
    removed = len(old) - np.count_nonzero(namesakes[is_readable] != MISSING) if old else 0
    reused = len(content.rows) - len(described)
    return Update(load_index(path), len(described), reused, int(removed), describing.unreadable)
