"""A search index: an encoder, its images' vectors, and a classifier to filter with where they have labels."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from rfbof.core.errors import RfbofError, suggest, warn
from rfbof.core.schema import Floats2D, Ints1D, Record, require, within
from rfbof.core.storage import load_record, save_record
from rfbof.data.images import Source, UnreadableImage
from rfbof.descriptors.bags import as_images
from rfbof.models.encoding import Encoded, Encoder, encode, strictly
from rfbof.models.forest_classifier import ForestFit
from rfbof.models.method import Method
from rfbof.models.model import Fit, Model
from rfbof.models.ranking import FILTERS, Collection, Filter, Similarity
from rfbof.models.space import Space


class Match(NamedTuple):
    image: str
    label: str
    distance: float


class Answer(NamedTuple):
    query: str
    matches: list[Match]


class Index(Record):
    """Rows are sorted by class: class c has `starts[c]:starts[c + 1]`, and unlabelled pictures follow."""

    method: Method
    seed: int
    encoder: Encoder
    learned_from: int  # How many pictures the codebooks were learned from.
    root: str
    images: list[str]
    digests: list[str]
    classes: tuple[str, ...]
    starts: Ints1D
    vectors: Floats2D
    space: Space
    classifier: Annotated[Fit, Field(discriminator="type")] | None

    @model_validator(mode="after")
    def _check(self) -> Self:
        n_rows, width = self.vectors.shape
        require(
            len(self.images) == len(self.digests) == n_rows and width == self.encoder.width == len(self.space.scale),
            "vectors",
        )
        require(len(self.starts) == len(self.classes) + 1 and within(self.starts, n_rows + 1), "classes")
        require(self.starts[0] == 0 and (np.diff(self.starts) >= 0).all(), "classes")
        require(not self.classifier or self.classifier.shape == (width, len(self.classes)), "classifier")
        return self

    def __repr__(self) -> str:
        return f"Index({' + '.join(self.encoder.parts)}, {len(self.images)} images, {len(self.classes)} classes)"

    __str__ = __repr__

    def collection(self, similarity: Similarity = "euclidean") -> Collection:
        if similarity == "euclidean":
            return Collection(self.vectors, self.starts, self.space)
        if similarity != "proximity":
            raise RfbofError(f"Unknown similarity '{similarity}'. Choose euclidean or proximity.")
        if not isinstance(self.classifier, ForestFit):
            raise RfbofError("Proximity needs a forest: index a labelled folder, with a forest as the classifier.")
        return Collection(self.vectors, self.starts, self.space, self.classifier.trees)

    def matches(self, rows: np.ndarray, distances: np.ndarray) -> list[Match]:
        names, labels = (*self.classes, ""), np.searchsorted(self.starts, rows, side="right") - 1
        found = zip(rows, labels, distances.tolist(), strict=True)
        return [Match(str(Path(self.root, self.images[row])), names[label], distance) for row, label, distance in found]

    def stream(
        self,
        queries: Iterable[Source],
        top: int = 20,
        filter: Filter | None = None,
        similarity: Similarity = "euclidean",
    ) -> Iterator[Answer | UnreadableImage]:
        """Answer each query, or yield its error. The filter is `soft` by default, or `none` without labels."""
        by = filter or ("soft" if self.classifier else "none")
        if by not in FILTERS or top < 1:
            raise RfbofError(
                f"top is {top} and should be at least 1." if top < 1 else f"Unknown filter. {suggest(by, FILTERS)}"
            )
        if by != "none" and not self.classifier:
            raise RfbofError(
                f"The '{by}' filter needs 2 classes or more, and the index has {len(self.classes)}. Use --filter none."
            )
        collection = self.collection(similarity)
        if not Path(self.root).is_dir():
            warn(f"The indexed pictures are no longer in {self.root}. Run `rfbof index` on their new folder.")
        stream: Iterable[tuple[Encoded, np.ndarray | None]]
        if self.classifier and by != "none":
            stream = Model(classes=self.classes, encoder=self.encoder, classifier=self.classifier).classify_stream(
                queries
            )
        else:
            stream = ((encoded, None) for encoded in encode([self.encoder], queries, keep_going=True))
        for encoded, beliefs in stream:
            yield encoded.error or Answer(
                encoded.name, self.matches(*collection.rank(encoded.vectors[0], beliefs, by, top))
            )

    def search(
        self,
        queries: Iterable[Source],
        top: int = 20,
        filter: Filter | None = None,
        similarity: Similarity = "euclidean",
    ) -> list[list[Match]]:
        """The best matches for each path or array, best first."""
        return [answer.matches for answer in strictly(self.stream(as_images(queries), top, filter, similarity))]

    def save(self, path: str | os.PathLike[str]) -> None:
        save_record(self, Path(path))


def load_index(path: str | os.PathLike[str]) -> Index:
    """Open an index that `rfbof index` or `Index.save` wrote."""
    return load_record(Path(path), Index)
