"""A search index: an encoder, its images' vectors, and a classifier to filter with where they have labels."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from pydantic import model_validator

from rfbof.classifiers.kinds import AnyClassifier
from rfbof.classifiers.space import Space
from rfbof.core.errors import RfbofError, suggest, warn
from rfbof.core.schema import Floats2D, Ints1D, Record, require, within
from rfbof.core.storage import load_record, save_record
from rfbof.data.images import UnreadableImage
from rfbof.data.sources import Source, as_sources
from rfbof.methods.encoder import Encoder
from rfbof.methods.encoding import Encoded, encode_batches, strictly
from rfbof.methods.method import Method
from rfbof.methods.migration import from_format_1
from rfbof.methods.model import Model
from rfbof.search.ranking import FILTERS, Collection, Filter, Similarity


class Match(NamedTuple):
    image: str
    label: str
    distance: float


class Answer(NamedTuple):
    query: str
    matches: list[Match]


class Index(Record):
    """The vectors of a folder's pictures, as `build_index` writes them and `load_index` returns them.

    Attributes
    ----------
    root : str
        The folder that was indexed.
    images : list of str
        Each picture's path inside it. They are sorted by class, and those in no class come last.
    classes : tuple of str
        The classes' names. Class c has the pictures `starts[c]:starts[c + 1]`.

    Examples
    --------
    >>> import rfbof
    >>> from rfbof.data.sample import draw_sample
    >>> index = rfbof.build_index("sample", "shapes.index", preset="fast").index
    >>> (matches,) = index.search([draw_sample("star", 7)], top=2)
    >>> matches[0].image[-6:], matches[0].label, matches[0].distance
    ('07.png', 'star', 0.0)
    """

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
    classifier: AnyClassifier | None

    @model_validator(mode="after")
    def _check(self) -> Self:
        n_rows, width = self.vectors.shape
        require(len(self.images) == len(self.digests) == n_rows, "vectors")
        require(width == self.encoder.width == len(self.space.scale), "vectors")
        require(len(self.starts) == len(self.classes) + 1 and within(self.starts, n_rows + 1), "classes")
        require(self.starts[0] == 0 and (np.diff(self.starts) >= 0).all(), "classes")
        require(not self.classifier or self.classifier.shape == (width, len(self.classes)), "classifier")
        return self

    def __repr__(self) -> str:
        return f"Index({' + '.join(self.encoder.parts)}, {len(self.images)} images, {len(self.classes)} classes)"

    __str__ = __repr__

    def _collection(self, similarity: Similarity) -> Collection:
        if similarity == "euclidean":
            return Collection(self.vectors, self.starts, self.space)
        if similarity != "proximity":
            raise RfbofError(f"Unknown similarity '{similarity}'. Choose euclidean or proximity.")
        trees = self.classifier.proximity_trees() if self.classifier else None
        if not trees:
            raise RfbofError("Proximity needs a forest: index a labelled folder, with a forest as the classifier.")
        return Collection(self.vectors, self.starts, self.space, trees)

    def _matches(self, rows: np.ndarray, distances: np.ndarray) -> list[Match]:
        names = (*self.classes, "")
        labels = np.searchsorted(self.starts, rows, side="right") - 1
        found = zip(rows, labels, distances.tolist(), strict=True)
        return [Match(str(Path(self.root, self.images[row])), names[label], distance) for row, label, distance in found]

    def _encode(self, queries: Iterable[Source], by: Filter) -> Iterator[tuple[Encoded, np.ndarray | None]]:
        """Each query, with its classes' probabilities if the filter needs them."""
        if self.classifier and by != "none":
            model = Model(classes=self.classes, encoder=self.encoder, classifier=self.classifier)
            return model.classify_stream(queries)
        return ((encoded, None) for batch in encode_batches([self.encoder], queries) for encoded in batch)

    def stream(
        self,
        queries: Iterable[Source],
        top: int = 20,
        filter: Filter | None = None,
        similarity: Similarity = "euclidean",
    ) -> Iterator[Answer | UnreadableImage]:
        """Answer each query, or yield its error. The filter is `soft` by default, or `none` without labels."""
        by = filter or ("soft" if self.classifier else "none")
        if top < 1:
            raise RfbofError(f"top is {top} and should be at least 1.")
        if by not in FILTERS:
            raise RfbofError(f"Unknown filter. {suggest(by, FILTERS)}")
        if by != "none" and not self.classifier:
            raise RfbofError(
                f"The '{by}' filter needs 2 classes or more, and the index has {len(self.classes)}. Use --filter none."
            )
        collection = self._collection(similarity)
        if not Path(self.root).is_dir():
            warn(f"The indexed pictures are no longer in {self.root}. Run `rfbof index` on their new folder.")
        for encoded, probabilities in self._encode(queries, by):
            if encoded.error:
                yield encoded.error
            else:
                rows, distances = collection.rank(encoded.descriptions[0].vector, probabilities, by, top)
                yield Answer(encoded.name, self._matches(rows, distances))

    def search(
        self,
        queries: Iterable[Source],
        top: int = 20,
        filter: Filter | None = None,
        similarity: Similarity = "euclidean",
    ) -> list[list[Match]]:
        """The best matches for each picture, best first. Each has an `image`, a `label` and a `distance`."""
        return [answer.matches for answer in strictly(self.stream(as_sources(queries), top, filter, similarity))]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the index as one file."""
        save_record(self, Path(path))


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
    return load_record(Path(path), Index, from_format_1)
