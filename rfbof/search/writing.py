"""Putting an update into the index: a small one is appended, and a large one refits and rewrites the file."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rfbof.core.mapped_file import appending
from rfbof.core.threads import slices
from rfbof.data.datasets import Dataset
from rfbof.search.describer import Describer
from rfbof.search.fitting import Fitter, Scales
from rfbof.search.index import Index
from rfbof.search.index_file import add_segment, commit, write_index
from rfbof.search.segments import (
    NO_CLASS,
    VECTOR_TYPE,
    RowKey,
    Segment,
    Segments,
    build_segment,
    rows_per_segment,
    shrunk,
)

REFIT_SHARE = 0.1
MOST_UPDATES = 64  # Each may add a segment, and every search reads a little of each.
ALWAYS_REFITTED = 500  # Pictures.
FEW_CLASSES = 256  # With more, a filter that `auto` does not use is fitted only if a search asks for it.


@dataclass(frozen=True)
class Content:
    """What the index is to hold: the dataset's pictures, each at its row of `sources`."""

    dataset: Dataset
    root: str
    describer: Describer
    sources: Segments
    rows: np.ndarray

    def labels(self, classes: tuple[str, ...]) -> np.ndarray:
        places = {name: number for number, name in enumerate(classes)}
        return np.array([places.get(example.label, NO_CLASS) for example in self.dataset.examples], np.int32)

    def segments(self, numbers: np.ndarray, labels: np.ndarray, scales: Scales) -> Iterator[Segment]:
        """Of these pictures."""
        keys: list[RowKey] = ["digests", "stamps", "landmarks"] if self.describer.codebook else ["digests", "stamps"]
        for run in slices(len(numbers), rows_per_segment(self.describer.encoder.width)):
            rows = self.rows[numbers[run]]
            content = {key: self.sources.take(key, rows) for key in keys}
            content["labels"] = labels[numbers[run]]
            content["vectors"] = shrunk(self.sources.take("vectors", rows), VECTOR_TYPE)
            if scales.coder:
                content["codes"] = scales.coder.codes(content["vectors"], scales.space)
            self.sources.release()
            yield build_segment([self.dataset.examples[number].image for number in numbers[run]], content)


def rewrite(path: Path, content: Content) -> None:
    dataset = content.dataset
    labels = content.labels(dataset.classes)
    groups = dataset.groups(dataset.examples)
    fitter = Fitter(content.describer, content.sources, content.rows, labels, len(dataset.classes), groups)
    scales = fitter.scales()
    verdict = fitter.verdict()
    classifier = fitter.classifier() if verdict.is_used or 2 <= len(dataset.classes) <= FEW_CLASSES else None
    segments = content.segments(np.arange(len(labels)), labels, scales)
    write_index(path, content.root, dataset.classes, content.describer, scales, verdict, classifier, segments)


def append(old: Index, content: Content) -> bool:
    """False, with nothing written, if the index is due to be rewritten. `sources` must begin with its rows."""
    if not old.file or old.describer != content.describer or old.segments.parts[0]["vectors"].dtype != VECTOR_TYPE:
        return False
    manifest = old.file.manifest
    classes = tuple(dict.fromkeys(old.label_names + content.dataset.classes))
    labels = content.labels(classes)
    n_old = len(old.segments.is_present)
    stays = (content.rows < n_old) & (old.segments.labels[np.minimum(content.rows, n_old - 1)] == labels)
    is_gone = np.ones(n_old, bool)
    is_gone[content.rows[stays]] = False
    added = np.flatnonzero(~stays)
    changes = max(len(added), len(old) - int(stays.sum()))
    if not changes and content.root == old.root:
        return True
    manifest = manifest.replace(updates=manifest.updates + 1, changes=manifest.changes + changes)
    fitted_among = old.scales.fitted_among
    is_stale = fitted_among <= ALWAYS_REFITTED or manifest.changes >= REFIT_SHARE * fitted_among
    if is_stale or manifest.updates > MOST_UPDATES:
        return False
    with appending(old.file.mapped) as writer:
        new = [add_segment(writer, segment) for segment in content.segments(added, labels, old.scales)]
        gone = writer.add(np.flatnonzero(is_gone).astype(np.int64))
        segments = (*manifest.segments, *new)
        commit(writer, manifest.replace(root=content.root, classes=classes, segments=segments, gone=gone))
    return True
