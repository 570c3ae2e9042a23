"""The pictures that an update has described so far, kept beside the index so that a stopped update resumes."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from rfbof.core.errors import RfbofError
from rfbof.core.mapped_file import appending, writing
from rfbof.search.describer import Describer
from rfbof.search.index_file import IndexFile, Manifest, add_record, add_segment, commit
from rfbof.search.segments import RowKey, Segment, build_segment, rows_per_segment

CHECKPOINT_SECONDS = 15


class Draft:
    """Its rows are numbered in the order in which they were added. The file appears only once some are saved."""

    def __init__(self, index_path: Path) -> None:
        index_path = index_path.resolve()
        self.path = index_path.with_name(f".{index_path.name}.draft")
        self.file: IndexFile | None = None
        self._names: list[str] = []
        self._rows: dict[RowKey, list[np.ndarray]] = defaultdict(list)
        self._saved_at = time.monotonic()
        if self.path.is_file():
            with suppress(RfbofError):  # A damaged draft is simply begun again.
                file = IndexFile(self.path)
                file.mapped.check_whole()
                self.file = file

    def begin(self, root: str, describer: Describer, *, is_newly_learned: bool) -> None:
        """Saved rows stay if they were described alike."""
        self._root = root
        self._describer = describer
        self._is_newly_learned = is_newly_learned
        if self.file and self.file.describer.with_plan(describer.plan) != describer:
            self.discard()

    def __len__(self) -> int:
        return (len(self.file.segments) if self.file else 0) + len(self._names)

    def _unsaved(self) -> Segment:
        return build_segment(self._names, {key: np.concatenate(arrays) for key, arrays in self._rows.items()})

    def segments(self) -> list[Segment]:
        saved = self.file.segments.parts if self.file else []
        return [*saved, self._unsaved()] if self._names else list(saved)

    def add(self, names: Sequence[str], rows: Mapping[RowKey, np.ndarray]) -> None:
        if len(self._names) + len(names) > rows_per_segment(self._describer.encoder.width):
            self.save()
        self._names += names
        for key, values in rows.items():
            self._rows[key].append(values)
        if time.monotonic() - self._saved_at >= CHECKPOINT_SECONDS:
            self.save()

    def save(self) -> None:
        if not self._names:
            return
        with appending(self.file.mapped) if self.file else writing(self.path) as writer:
            if self.file:
                manifest = self.file.manifest
            else:
                describer = add_record(writer, self._describer)
                manifest = Manifest(root=self._root, describer=describer, is_newly_learned=self._is_newly_learned)
            commit(writer, manifest.replace(segments=(*manifest.segments, add_segment(writer, self._unsaved()))))
        self.file = IndexFile(self.path)
        self._names = []
        self._rows.clear()
        self._saved_at = time.monotonic()

    def discard(self) -> None:
        self.file = None
        self.path.unlink(missing_ok=True)
