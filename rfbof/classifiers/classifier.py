"""The interface of a classifier: settings that fit a training table, and the record that they return."""

from typing import Any, ClassVar

import numpy as np

from rfbof.classifiers.training_table import TrainingTable
from rfbof.core.schema import Record, Settings
from rfbof.forest.trees import Trees


class Classifier(Record):
    """What was learned. Its `type` is that of its settings."""

    type: Any

    @property
    def shape(self) -> tuple[int, int]:
        """The number of columns and of classes."""
        raise NotImplementedError

    def probabilities(self, vectors: np.ndarray) -> np.ndarray:
        """A (rows, classes) array. No row's values may depend on the other rows."""
        raise NotImplementedError

    def terms(self, vector: np.ndarray, label: int) -> np.ndarray | None:
        """What each column adds to one class's score, if that score is a sum over the columns."""
        return None

    def proximity_trees(self) -> Trees | None:
        """Trees whose shared leaves say how alike two vectors are, if it has any."""
        return None

    def diagnostics(self) -> dict[str, float]:
        """Figures for an experiment's diagnostics.csv."""
        return {}


class ClassifierSettings(Settings):
    """A kind gives `type` a default, adds its own settings, and fits a `record`."""

    record: ClassVar[type[Classifier]]
    has_proximity: ClassVar[bool] = False

    type: Any

    def fit(self, table: TrainingTable) -> Classifier:
        raise NotImplementedError
