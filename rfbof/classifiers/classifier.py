"""The interface of a classifier: settings that fit a training table, and the record that they return."""

from typing import Any, ClassVar, Self

import numpy as np
from pydantic import model_validator

from rfbof.classifiers.calibration import Calibration, class_sizes
from rfbof.classifiers.training_table import TrainingTable
from rfbof.core.schema import Record, Settings, require
from rfbof.forest.trees import Trees


class Classifier(Record):
    """What was learned. Its `type` is that of its settings."""

    type: Any
    calibration: Calibration | None = None

    @model_validator(mode="after")
    def _check_calibration(self) -> Self:
        require(not self.calibration or len(self.calibration.gains) == self.shape[1], "calibration")
        return self

    @property
    def shape(self) -> tuple[int, int]:
        """The number of columns and of classes."""
        raise NotImplementedError

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        """A (rows, classes) array, in which no row depends on the others. With no calibration, the probabilities."""
        raise NotImplementedError

    def remoteness(self, vectors: np.ndarray) -> np.ndarray | None:
        """The log of each row's squared distance from the mean training picture, if it knows that."""
        return None

    def probabilities(self, vectors: np.ndarray) -> np.ndarray:
        scores = self.scores(vectors)
        return self.calibration.probabilities(scores, self.remoteness(vectors)) if self.calibration else scores

    def terms(self, vector: np.ndarray, label: int) -> tuple[np.ndarray, np.ndarray] | None:
        """If a class's logit is a sum over the columns: what each adds, and its slope in any that is not rooted."""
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
    balanced: bool = True

    def class_sizes(self, table: TrainingTable) -> np.ndarray | None:
        """What `calibrate` needs to make the classes count equally, if they are to."""
        return class_sizes(table.labels, table.groups, table.n_classes) if self.balanced else None

    def check_ready(self) -> None:
        """Raise now, before any long work, if something that it needs is missing."""

    def check_size(self, n_rows: int) -> None:
        """Raise now if it cannot learn from so many rows."""

    def memory_need(self, n_rows: int, width: int, n_classes: int) -> int:
        """The least number of bytes that fitting takes. By default that is `table.vectors`."""
        return 4 * n_rows * width

    def fit(self, table: TrainingTable) -> Classifier:
        raise NotImplementedError
