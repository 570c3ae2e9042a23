"""An index's file: which records and arrays it holds. docs/formats.md describes each."""

import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

import numpy as np

from rfbof.classifiers.classifier import Classifier
from rfbof.classifiers.kinds import AnyClassifier
from rfbof.core.mapped_file import Column, Extent, MappedFile, Writer, writing
from rfbof.core.schema import Record, Settings, require, within
from rfbof.core.storage import read_manifest, write_record
from rfbof.search.describer import Describer
from rfbof.search.filtering import Verdict
from rfbof.search.fitting import Scales
from rfbof.search.segments import Segment, Segments, check_segment

Stored = TypeVar("Stored", bound=Record)


class StoredFilter(Record):
    classifier: AnyClassifier


class Manifest(Settings):
    """A draft has no `scales` and no `verdict`."""

    root: str
    classes: tuple[str, ...] = ()
    describer: Extent
    scales: Extent | None = None
    verdict: Verdict | None = None
    filter: Extent | None = None
    segments: tuple[dict[str, Extent], ...] = ()
    gone: Extent | None = None
    updates: int = 0  # Since the file was last written whole,
    changes: int = 0  # and the pictures that they added or removed.
    is_newly_learned: bool = False  # Of a draft: its describer is not the index's.


def add_record(writer: Writer, record: Record) -> Extent:
    content = io.BytesIO()
    write_record(record, content)
    return writer.add(np.frombuffer(content.getbuffer(), np.uint8))


def add_segment(writer: Writer, segment: Segment) -> dict[str, Extent]:
    return {key: writer.add(column.whole()) for key, column in segment.items()}


def commit(writer: Writer, manifest: Manifest) -> None:
    writer.commit(json.dumps(manifest.model_dump()).encode())


def write_index(
    path: Path,
    root: str,
    classes: tuple[str, ...],
    describer: Describer,
    scales: Scales,
    verdict: Verdict,
    classifier: Classifier | None,
    segments: Iterable[Segment],
    gone: np.ndarray | None = None,
) -> None:
    with writing(path) as writer:
        manifest = Manifest(
            root=root,
            classes=classes,
            describer=add_record(writer, describer),
            scales=add_record(writer, scales),
            verdict=verdict,
            filter=add_record(writer, StoredFilter(classifier=classifier)) if classifier else None,
            segments=tuple(add_segment(writer, segment) for segment in segments),
            gone=None if gone is None else writer.add(gone),
        )
        commit(writer, manifest)


class IndexFile:
    """Opening one reads its small records and its labels. The rest is read, and checked, as it is used."""

    def __init__(self, path: Path) -> None:
        self.mapped = MappedFile(path)
        with self.mapped.reporting_damage():
            self.manifest = Manifest.model_validate(json.loads(self.mapped.manifest))
            self.describer = self._record(self.mapped.column(self.manifest.describer), Describer)
            self.scales = self.manifest.scales and self._record(self.mapped.column(self.manifest.scales), Scales)
            self._filter = self.manifest.filter and self.mapped.column(self.manifest.filter)
            self.segments = self._segments()

    def _record(self, column: Column, kind: type[Stored]) -> Stored:
        return kind.model_validate(read_manifest(io.BytesIO(column.whole().data))["content"])

    def _segments(self) -> Segments:
        width = self.describer.encoder.width
        require(not self.scales or len(self.scales.space.scale) == width, "scales")
        code_width = self.scales.coder.axes.shape[1] if self.scales and self.scales.coder else 0
        parts = [{key: self.mapped.column(extent) for key, extent in one.items()} for one in self.manifest.segments]
        for part in parts:
            check_segment(part, width, code_width, has_landmarks=bool(self.describer.codebook))
        gone = self.mapped.column(self.manifest.gone).whole() if self.manifest.gone else None
        segments = Segments(parts, gone, self.mapped.reporting_damage)
        require(len(segments) and within(segments.labels + 1, len(self.manifest.classes) + 1), "labels")
        return segments

    def classifier(self) -> Classifier | None:
        """It knows the first of the classes. Any others were added since it was fitted."""
        if not self._filter:
            return None
        with self.mapped.reporting_damage():
            classifier = self._record(self._filter, StoredFilter).classifier
            width, n_classes = classifier.shape
            require(width == self.describer.encoder.width and 0 < n_classes <= len(self.manifest.classes), "filter")
        return classifier
