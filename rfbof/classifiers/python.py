"""Any classifier with scikit-learn's interface, for experiments."""

import json
from contextlib import suppress
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import field_serializer, field_validator

from rfbof.classifiers.classifier import Classifier, ClassifierSettings
from rfbof.classifiers.training_table import TrainingTable
from rfbof.core.threads import serial_libraries
from rfbof.core.user_code import NamesCode, blaming


class PythonFit(Classifier):
    """It lives for one split. No file can supply its `estimator`."""

    type: Literal["python"] = "python"
    estimator: Any
    call: str
    size: tuple[int, int]

    @field_validator("estimator")
    @classmethod
    def _is_live(cls, estimator: Any) -> Any:
        if not hasattr(estimator, "predict"):
            raise ValueError("a stored classifier cannot be code")
        return estimator

    @property
    def shape(self) -> tuple[int, int]:
        return self.size

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        """Half of the probability goes to its own `predict`, which `predict_proba` may contradict."""
        with blaming(self.call):
            chosen = np.eye(self.size[1])[np.ravel(self.estimator.predict(vectors))]
            if not hasattr(self.estimator, "predict_proba"):
                return chosen
            return (chosen + self.estimator.predict_proba(vectors)) / 2


def _typed(value: Any) -> Any:
    """A config's scalars are all text, and no setting of ours says which of these are numbers."""
    if isinstance(value, dict):
        return {key: _typed(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    if not isinstance(value, str):
        return value
    for number in (int, float):
        with suppress(ValueError):
            return number(value)
    return {"true": True, "True": True, "false": False, "False": False, "None": None}.get(value, value)


class PythonSettings(ClassifierSettings, NamesCode):
    record: ClassVar[type[Classifier]] = PythonFit

    type: Literal["python"] = "python"
    arguments: str = "{}"  # As JSON, since settings must be hashable.

    @field_validator("arguments", mode="before")
    @classmethod
    def _as_text(cls, arguments: Any) -> str:
        if arguments != "{}" and not isinstance(arguments, dict):
            raise ValueError("should be a mapping such as {C: 10}")
        return arguments if arguments == "{}" else json.dumps(_typed(arguments), sort_keys=True)

    @field_serializer("arguments")
    def _as_mapping(self, arguments: str) -> dict[str, Any]:
        return json.loads(arguments)

    def unread(self) -> dict[str, str]:
        return {"balanced": "on your own classifier"}

    def _unfitted(self, seed: int) -> Any:
        make = self.function()
        with blaming(self.call):
            estimator = make(**json.loads(self.arguments))
            parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
            unseeded = [key for key, value in parameters.items() if key.endswith("random_state") and value is None]
            return estimator.set_params(**dict.fromkeys(unseeded, seed % 2**32)) if unseeded else estimator

    def check_ready(self) -> None:
        self._unfitted(0)

    def fit(self, table: TrainingTable) -> PythonFit:
        estimator = self._unfitted(table.seed)
        with blaming(self.call), serial_libraries():
            estimator.fit(table.vectors.copy(), table.labels)
            return PythonFit(estimator=estimator, call=self.call, size=(table.vectors.shape[1], table.n_classes))
