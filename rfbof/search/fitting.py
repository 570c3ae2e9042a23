"""What an index fits to its vectors: scales, codes and the filter. Each takes a bounded sample."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import model_validator

from rfbof.classifiers.classifier import Classifier
from rfbof.classifiers.space import Space, fit_space
from rfbof.classifiers.training_table import TrainingTable
from rfbof.core.errors import RfbofError
from rfbof.core.schema import Count, Record, require
from rfbof.core.seeds import generator
from rfbof.data.groups import number_groups, place_in_class
from rfbof.search.codes import Coder, fit_coder, needs_codes
from rfbof.search.describer import Describer
from rfbof.search.filtering import Verdict, try_filter
from rfbof.search.segments import Segments, as_keys

MOST_ROWS, MOST_VALUES = 12_000, 2**27
CODER_ROWS = 4000
TRIAL_ROWS, TRIAL_ROWS_PER_CLASS = 4000, 8
MOST_CLASSES = 4000


class Scales(Record):
    space: Space
    coder: Coder | None
    fitted_among: Count  # How many pictures the index had then.

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(not self.coder or len(self.coder.mean) == len(self.space.scale), "codes")
        return self


@dataclass(frozen=True)
class Fitter:
    """Fits to these `rows` of the segments. Every class has some, and pictures in none have the label -1."""

    describer: Describer
    segments: Segments
    rows: np.ndarray
    labels: np.ndarray
    n_classes: int
    groups: np.ndarray | None = None

    def _shuffled(self) -> np.ndarray:
        return generator(self.describer.plan.seed, "index rows").permutation(len(self.rows))

    def _vectors(self, places: np.ndarray) -> np.ndarray:
        vectors = self.segments.take("vectors", self.rows[places], np.float32)
        self.segments.release()
        return vectors

    def _bounded(self, count: int) -> int:
        return min(count, MOST_ROWS, MOST_VALUES // self.describer.encoder.width)

    def scales(self) -> Scales:
        vectors = self._vectors(np.sort(self._shuffled()[: self._bounded(MOST_ROWS)]))
        space = fit_space(vectors, self.describer.encoder.layout())
        coder = None
        if needs_codes(len(self.rows), vectors.shape[1]):
            coder = fit_coder(vectors[:: max(1, len(vectors) // CODER_ROWS)], space)
        return Scales(space=space, coder=coder, fitted_among=len(self.rows))

    def _table(self, count: int) -> tuple[TrainingTable, np.ndarray]:
        """Labelled rows, with the large classes cut first, and which of them no codebook knows the label of."""
        shuffled = self._shuffled()
        shuffled = shuffled[self.labels[shuffled] >= 0]
        in_turns = shuffled[np.argsort(place_in_class(self.labels[shuffled]), kind="stable")]
        places = np.sort(in_turns[: max(self._bounded(count), self.n_classes)])
        vectors = self._vectors(places)
        is_unseen = np.ones(len(places), bool)
        if teaching := self.describer.teaching:
            taught = {digest: number for number, digest in enumerate(as_keys(teaching.digests))}
            digests = as_keys(self.segments.take("digests", self.rows[places]))
            numbers = np.array([taught.get(digest, -1) for digest in digests])
            is_unseen = numbers < 0
            if teaching.vectors is not None:
                vectors[~is_unseen] = teaching.vectors[numbers[~is_unseen]]
        groups = np.arange(len(places)) if self.groups is None else number_groups(self.groups[places].tolist())
        labels = self.labels[places].astype(np.intp)
        layout = self.describer.encoder.layout()
        return TrainingTable(vectors, labels, groups, self.n_classes, layout, self.describer.plan.seed), is_unseen

    def verdict(self) -> Verdict:
        if self.n_classes < 2:
            return Verdict(is_used=False, reason="there are no class folders to filter by")
        if self.n_classes > MOST_CLASSES:
            return Verdict(is_used=False, reason=f"a filter takes at most {MOST_CLASSES:,} folders")
        table, is_unseen = self._table(max(TRIAL_ROWS, TRIAL_ROWS_PER_CLASS * self.n_classes))
        return try_filter(table, self.describer.plan.method.classifier, is_unseen)

    def classifier(self) -> Classifier:
        if self.n_classes > MOST_CLASSES:
            raise RfbofError(f"A filter takes at most {MOST_CLASSES:,} classes, and the index has {self.n_classes:,}.")
        return self.describer.plan.method.classifier.fit(self._table(MOST_ROWS)[0])
