"""Scoring a method as a search engine: test images are the queries, and training images are what they search."""

import numpy as np

from rfbof.classifiers.training_table import TrainingTable
from rfbof.core.schema import Floats1D, Floats2D, Ints2D, Record
from rfbof.experiment.config import RetrievalSettings
from rfbof.methods.model import Model
from rfbof.search.ranking import FILTERS, Collection, class_starts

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


class SearchScorer:
    """Searches the first `n_pictures` rows of the table. Any after those are their mirror images."""

    def __init__(self, model: Model, table: TrainingTable, n_pictures: int, settings: RetrievalSettings) -> None:
        self.labels = table.labels[:n_pictures]
        self.top = settings.top
        trees = model.classifier.proximity_trees() if settings.similarity == "proximity" else None
        starts = class_starts(self.labels, table.n_classes)
        self.collection = Collection(table.vectors[:n_pictures], starts, table.space, trees)
        self.scores: dict[str, list[tuple[float, float, float, np.ndarray]]] = {name: [] for name in FILTERS}
        self.matches: dict[str, list[np.ndarray]] = {name: [] for name in FILTERS}

    def add(self, vector: np.ndarray, probabilities: np.ndarray, label: int) -> None:
        distances = self.collection.distances(vector)
        for name in FILTERS:
            order, _ = self.collection.rank(vector, probabilities, name, len(distances), distances)
            self.scores[name].append(score_ranking(self.labels[order] == label, self.top))
            self.matches[name].append(order[:SHOWN_MATCHES].copy())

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
