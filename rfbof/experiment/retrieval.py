"""Scoring a method as a search engine: test images are the queries, and training images are what they search."""

import numpy as np

from rfbof.core.schema import Floats1D, Floats2D, Ints2D, Record
from rfbof.experiment.config import RetrievalSettings
from rfbof.models.forest_classifier import ForestFit
from rfbof.models.model import Model
from rfbof.models.ranking import FILTERS, Collection, class_starts
from rfbof.models.training_table import TrainingTable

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
    precisions, hits = np.arange(1, len(ranks) + 1) / ranks, np.count_nonzero(relevant[:top])
    curve = precisions[np.ceil(RECALL_LEVELS * len(ranks) - 1e-9).astype(int) - 1]
    return hits / min(top, len(relevant)), hits / len(ranks), precisions.mean(), curve


class SearchScorer:
    def __init__(self, model: Model, table: TrainingTable, settings: RetrievalSettings) -> None:
        self.labels, self.top = table.labels[: table.n_images], settings.top
        fit = model.classifier
        trees = fit.trees if settings.similarity == "proximity" and isinstance(fit, ForestFit) else None
        self.collection = Collection(
            table.vectors[: table.n_images], class_starts(self.labels, table.n_classes), table.space, trees
        )
        self.rows: dict[str, list[tuple[object, ...]]] = {name: [] for name in FILTERS}

    def add(self, vector: np.ndarray, probabilities: np.ndarray, label: int) -> None:
        distances = self.collection.distances(vector)
        for name in FILTERS:
            order, _ = self.collection.rank(vector, probabilities, name, len(distances), distances)
            self.rows[name].append(
                (*score_ranking(self.labels[order] == label, self.top), order[:SHOWN_MATCHES].copy())
            )

    def finish(self) -> dict[str, Searches]:
        types = dict.fromkeys(Searches.model_fields, np.float32) | {"matches": np.int32}
        return {
            name: Searches(
                **{
                    key: np.array(column, types[key])
                    for key, column in zip(types, zip(*rows, strict=True), strict=True)
                }
            )
            for name, rows in self.rows.items()
        }
