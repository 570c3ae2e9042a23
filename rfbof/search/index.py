"""A search index, as it is opened and searched."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rfbof.classifiers.classifier import Classifier
from rfbof.core.errors import RfbofError, suggest, warn
from rfbof.core.storage import check_kind, is_mapped, load_record, reporting_damage
from rfbof.data.images import UnreadableImage
from rfbof.data.sources import Source, as_sources
from rfbof.methods.encoder import Encoder
from rfbof.methods.encoding import Encoded, encode_batches, strictly
from rfbof.methods.migration import from_format_1
from rfbof.methods.model import classify
from rfbof.search.copies import Relation, Verifier
from rfbof.search.describer import Describer
from rfbof.search.distances import Distances
from rfbof.search.filtering import Verdict
from rfbof.search.fitting import Fitter, Scales
from rfbof.search.format_1 import Format1Index
from rfbof.search.index_file import IndexFile, write_index
from rfbof.search.matching import Matcher
from rfbof.search.ranking import Query, Ranker, Ranking, examine
from rfbof.search.segments import NO_CLASS, Segments
from rfbof.search.settings import FILTERS, Filter, Similarity


class Match(NamedTuple):
    image: str
    label: str
    distance: float
    relation: Relation = ""


class Answer(NamedTuple):
    query: str
    matches: list[Match]


@dataclass(frozen=True, repr=False, eq=False)
class Index:
    """A folder's pictures made searchable, as `build_index` writes them and `load_index` returns them.

    Attributes
    ----------
    root : str
        The folder that was indexed.
    images : list of str
        Each picture's path inside it. `len(index)` counts them.
    classes : tuple of str
        The classes' names.
    verdict : Verdict
        Whether the filter `is_used` by default, and the `reason`.

    Examples
    --------
    >>> import rfbof
    >>> from rfbof.data.sample import draw_sample
    >>> index = rfbof.build_index("sample", "shapes.index", preset="fast").index
    >>> (matches,) = index.search([draw_sample("star", 7)], top=2)
    >>> matches[0].image[-6:], matches[0].label, matches[0].distance, matches[0].relation
    ('07.png', 'star', 0.0, 'copy')
    """

    root: str
    label_names: tuple[str, ...]  # With any class that has lost all its pictures since the last rewrite.
    describer: Describer
    scales: Scales
    segments: Segments
    read_classifier: Callable[[], Classifier | None]
    file: IndexFile | None = None  # None for format 1, which is read whole.

    def __len__(self) -> int:
        return len(self.segments)

    def __repr__(self) -> str:
        return f"Index({' + '.join(self.encoder.parts)}, {len(self)} images, {len(self.classes)} classes)"

    @property
    def encoder(self) -> Encoder:
        """How a picture becomes a vector."""
        return self.describer.encoder

    @cached_property
    def _used_labels(self) -> np.ndarray:
        counts = np.bincount(self.segments.labels[self.segments.present] + 1)
        return np.flatnonzero(counts[1:])

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """The classes' names."""
        return tuple(self.label_names[label] for label in self._used_labels)

    @cached_property
    def images(self) -> list[str]:
        """Each picture's path inside `root`."""
        return self.segments.names(self.segments.present)

    @property
    def vectors(self) -> np.ndarray:
        """A float32 row for each of `images`."""
        return self.segments.take("vectors", self.segments.present, np.float32)

    def _fitter(self) -> Fitter:
        rows = self.segments.present
        labels = self.segments.labels[rows]
        places = np.where(labels == NO_CLASS, NO_CLASS, np.searchsorted(self._used_labels, labels))
        return Fitter(self.describer, self.segments, rows, places, len(self.classes))

    @cached_property
    def verdict(self) -> Verdict:
        """Whether the filter `is_used` by default, and the `reason`."""
        return (self.file and self.file.manifest.verdict) or self._fitter().verdict()

    @cached_property
    def _stored_classifier(self) -> Classifier | None:
        return self.read_classifier()

    @cached_property
    def classifier(self) -> Classifier | None:
        """A filter with a column for each of `classes`. It is fitted now if the file has none."""
        stored = self._stored_classifier
        if stored and stored.shape[1] == len(self.classes) == len(self.label_names):
            return stored
        return self._fitter().classifier() if len(self.classes) > 1 else None

    def _filter(self, by: Filter) -> Classifier | None:
        if by not in FILTERS:
            raise RfbofError(f"Unknown filter. {suggest(by, FILTERS)}")
        if by in ("none", "auto"):
            return self._stored_classifier if by == "auto" and self.verdict.is_used else None
        if len(self.classes) < 2:
            raise RfbofError(
                f"The '{by}' filter needs 2 classes or more, and the index has {len(self.classes)}. Use --filter none."
            )
        return self.classifier

    @cached_property
    def _distances(self) -> Distances:
        return Distances(self.segments, self.scales.space, self.scales.coder)

    @cached_property
    def _proximities(self) -> Distances:
        has_forest = self.describer.plan.method.classifier.has_proximity
        if not (has_forest and self.classifier):
            raise RfbofError("Proximity needs a forest: index a labelled folder, with a forest as the classifier.")
        return Distances(self.segments, self.scales.space, trees=self.classifier.proximity_trees())

    @cached_property
    def _matcher(self) -> Matcher | None:
        return Matcher(self.segments, self.describer.codebook) if self.describer.codebook else None

    def ranker(self, similarity: Similarity = "euclidean") -> Ranker:
        """What ranks the rows for pictures that are already described."""
        if similarity not in ("euclidean", "proximity"):
            raise RfbofError(f"Unknown similarity '{similarity}'. Choose euclidean or proximity.")
        distances = self._distances if similarity == "euclidean" else self._proximities
        verifier = Verifier(self.segments, Path(self.root), self.encoder.reading)
        return Ranker(distances, len(self.label_names), self._matcher, verifier)

    def _matches(self, ranking: Ranking) -> list[Match]:
        labels = (*self.label_names, "")
        found = zip(ranking.rows.tolist(), self.segments.names(ranking.rows), ranking.distances.tolist(), strict=True)
        return [
            Match(
                str(Path(self.root, name)), labels[self.segments.labels[row]], distance, ranking.relations.get(row, "")
            )
            for row, name, distance in found
        ]

    def _queries(self, pictures: Sequence[Encoded], classifier: Classifier | None, by: Filter) -> list[Query]:
        descriptions = [picture.descriptions[0] for picture in pictures]
        probabilities: Any = classify(classifier, descriptions) if classifier else [None] * len(pictures)
        if by in ("hard", "soft"):
            by_label = np.zeros((len(pictures), len(self.label_names)))
            by_label[:, self._used_labels] = probabilities
            probabilities = by_label
        found = zip(descriptions, probabilities, pictures, strict=True)
        return [Query(description.vector, own, picture.extra) for description, own, picture in found]

    def stream(
        self,
        queries: Iterable[Source],
        top: int = 20,
        filter: Filter | None = "auto",
        similarity: Similarity = "euclidean",
    ) -> Iterator[Answer | UnreadableImage]:
        """Answer each query, or yield its error."""
        by = filter or "auto"
        if top < 1:
            raise RfbofError(f"top is {top} and should be at least 1.")
        classifier = self._filter(by)
        ranker = self.ranker(similarity)
        if not Path(self.root).is_dir():
            warn(f"The indexed pictures are no longer in {self.root}. Run `rfbof index` on their new folder.")
        extra = partial(examine, reading=self.encoder.reading, with_keypoints=bool(self._matcher))
        for batch in encode_batches([self.encoder], queries, extra=extra if by == "auto" else None):
            readable = [picture for picture in batch if not picture.error]
            rankings = iter(ranker.rank(self._queries(readable, classifier, by), by, top) if readable else ())
            for picture in batch:
                yield picture.error or Answer(picture.name, self._matches(next(rankings)))

    def search(
        self,
        queries: Iterable[Source],
        top: int = 20,
        filter: Filter | None = "auto",
        similarity: Similarity = "euclidean",
    ) -> list[list[Match]]:
        """The best matches for each picture, best first.

        Each has an `image`, a `label` and a `distance`. Its `relation` is "copy" where the pixels agree, "scene" where
        only the keypoints do, and otherwise empty. Only the filter "auto" looks for either.
        """
        return [answer.matches for answer in strictly(self.stream(as_sources(queries), top, filter, similarity))]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the index as one file."""
        fitted = self.describer, self.scales, self.verdict, self._stored_classifier
        write_index(Path(path), self.root, self.label_names, *fitted, self.segments.parts, self.segments.gone)


def load_index(path: str | os.PathLike[str]) -> Index:
    """Open an index that `rfbof index` or `build_index` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        The index's file.

    Returns
    -------
    Index

    Examples
    --------
    >>> import rfbof
    >>> update = rfbof.build_index("sample", "shapes.index", preset="fast")
    >>> rfbof.load_index("shapes.index")
    Index(global, 200 images, 5 classes)
    """
    path = Path(path)
    check_kind(path, "index")
    with reporting_damage(path, "index"):
        if not is_mapped(path):
            old = load_record(path, Format1Index, from_format_1, "index")
            return Index(old.root, old.classes, old.describer(), old.scales(), old.segments(), lambda: old.classifier)
        file = IndexFile(path)
        assert file.scales
        manifest = file.manifest
        return Index(manifest.root, manifest.classes, file.describer, file.scales, file.segments, file.classifier, file)
