"""Scoring a method as a search engine: test images are the queries, and training images are what they search."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rfbof.classifiers.training_table import TrainingTable
from rfbof.core.schema import Floats1D, Floats2D, Ints2D, Record
from rfbof.core.stages import Memory
from rfbof.core.threads import parallel_map
from rfbof.data.images import PictureSettings, Reader, Reading, learn_ranges
from rfbof.experiment.tasks import Task
from rfbof.methods.method import Method
from rfbof.methods.model import Model
from rfbof.search.copies import Verifier
from rfbof.search.describer import LANDMARK_PICTURES
from rfbof.search.distances import Distances
from rfbof.search.filtering import try_filter
from rfbof.search.landmarks import STORED, detect, learn_landmark_codebook
from rfbof.search.matching import Matcher
from rfbof.search.ranking import Examined, Query, Ranker, examine
from rfbof.search.segments import in_memory
from rfbof.search.settings import FILTERS

RECALL_LEVELS = np.arange(1, 21) / 20
SHOWN_MATCHES = 8


class Searches(Record):
    """A row for each query, under one filter. An image is relevant if it has the query's class."""

    precision: Floats1D
    recall: Floats1D
    average_precision: Floats1D
    curve: Floats2D  # The precision where each of RECALL_LEVELS is first reached.
    matches: Ints2D  # The first few training images.


def score_ranking(relevant: np.ndarray, top: int) -> tuple[float, float, float, np.ndarray]:
    """Precision and recall at `top`, average precision, and the curve, from the relevance of a whole ranking."""
    ranks = np.flatnonzero(relevant) + 1
    precisions = np.arange(1, len(ranks) + 1) / ranks
    hits = np.count_nonzero(relevant[:top])
    curve = precisions[np.ceil(RECALL_LEVELS * len(ranks) - 1e-9).astype(int) - 1]
    return hits / min(top, len(relevant)), hits / len(ranks), precisions.mean(), curve


class CopySearch:
    """What the search for copies knows of a split's training pictures. It is the same for every method."""

    def __init__(self, task: Task, memory: Memory) -> None:
        assert task.retrieval
        paths = task.dataset.paths(task.split.train)
        self.reading = reading = Reading(side=STORED.side, ranges=learn_ranges(paths, PictureSettings()))
        self.memory = memory
        self.names = [example.image for example in task.split.train]
        self.labels = task.dataset.labels(task.split.train)
        self.matcher = None
        if task.retrieval.keypoints:
            found = parallel_map(lambda path: detect(Reader(path), reading, STORED, memory), paths, "finding keypoints")
            codebook = learn_landmark_codebook(found[:: max(1, len(found) // LANDMARK_PICTURES)])
            landmarks = np.stack(parallel_map(codebook.packed, found))
            self.matcher = Matcher(in_memory(self.names, {"labels": self.labels, "landmarks": landmarks}), codebook)
        self.verifier = Verifier(in_memory(self.names, {"labels": self.labels}), task.dataset.root, reading)

    def examine(self, reader: Reader) -> Examined:
        return examine(reader, self.reading, bool(self.matcher), self.memory)


class SearchScorer:
    """Searches the table's first rows, one for each training picture. Any after those are their mirror images."""

    def __init__(self, method: Method, model: Model, table: TrainingTable, task: Task, copies: CopySearch) -> None:
        assert task.retrieval
        self.labels = copies.labels
        self.top = task.retrieval.top
        own = slice(len(self.labels))
        pictures = replace(table, stored=table.vectors[own], labels=self.labels, groups=table.groups[own])
        # A codebook that learns from labels has seen them all, which leaves the trial nothing to hold out.
        may_hold_out = np.full(len(self.labels), not method.uses_labels)
        self.auto_filters = try_filter(pictures, method.classifier, may_hold_out).is_used
        segments = in_memory(copies.names, {"labels": self.labels, "vectors": pictures.vectors})
        trees = model.classifier.proximity_trees() if task.retrieval.similarity == "proximity" else None
        distances = Distances(segments, table.space, trees=trees)
        self.ranker = Ranker(distances, table.n_classes, copies.matcher, copies.verifier)
        self.scores: dict[str, list[tuple[float, float, float, np.ndarray]]] = {name: [] for name in FILTERS}
        self.matches: dict[str, list[np.ndarray]] = {name: [] for name in FILTERS}

    def add(self, queries: Sequence[Query], labels: np.ndarray) -> None:
        unfiltered = [query._replace(probabilities=None) for query in queries]
        for name in FILTERS:
            asked = unfiltered if name == "auto" and not self.auto_filters else queries
            for ranking, label in zip(self.ranker.rank(asked, name, len(self.labels)), labels, strict=True):
                self.scores[name].append(score_ranking(self.labels[ranking.rows] == label, self.top))
                self.matches[name].append(ranking.rows[:SHOWN_MATCHES].copy())

    def _searches(self, name: str) -> Searches:
        precision, recall, average_precision, curve = zip(*self.scores[name], strict=True)
        return Searches(
            precision=np.array(precision, np.float32),
            recall=np.array(recall, np.float32),
            average_precision=np.array(average_precision, np.float32),
            curve=np.array(curve, np.float32),
            matches=np.array(self.matches[name], np.int32),
        )

    def finish(self) -> dict[str, Searches]:
        return {name: self._searches(name) for name in FILTERS}
