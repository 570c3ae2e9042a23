"""A model's answers for labelled pictures that it did not learn from: held out in training, or tested later."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfbof.data.datasets import Dataset


@dataclass(frozen=True)
class Answers:
    """One for each of the dataset's pictures. `predicted` is empty for a picture that could not be held out.

    `label_confidence` is the probability of the picture's own label.
    """

    dataset: Dataset
    predicted: np.ndarray
    confidence: np.ndarray
    label_confidence: np.ndarray

    @classmethod
    def of(cls, dataset: Dataset, classes: Sequence[str], probabilities: np.ndarray) -> "Answers":
        """A row of NaN stands for no answer."""
        is_answered = ~np.isnan(probabilities[:, 0])
        predicted = np.where(is_answered, np.array(classes)[probabilities.argmax(axis=1)], "")
        columns = {name: number for number, name in enumerate(classes)}
        own = [
            row[columns[e.label]] if e.label in columns else 0
            for e, row in zip(dataset.examples, probabilities, strict=True)
        ]
        return cls(dataset, predicted, probabilities.max(axis=1), np.array(own, float))

    @property
    def labels(self) -> np.ndarray:
        return np.array([example.label for example in self.dataset.examples])

    @property
    def is_answered(self) -> np.ndarray:
        return self.predicted != ""

    @property
    def is_wrong(self) -> np.ndarray:
        return self.is_answered & (self.predicted != self.labels)

    def surest_disagreements_first(self) -> np.ndarray:
        """The rows in that order, since those are the likeliest wrong labels. The least sure agreements follow."""
        sureness = np.where(self.is_wrong, -self.confidence, self.confidence)
        return np.lexsort((sureness, ~self.is_wrong))
