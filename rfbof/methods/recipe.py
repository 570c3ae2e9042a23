"""The keys of a config that say what to fit, and on which pictures. An experiment adds how it is scored."""

from functools import cached_property
from typing import Annotated, Any

from pydantic import Field, field_validator

from rfbof.classifiers.kinds import DEFAULT_CLASSIFIER, AnyClassifierSettings
from rfbof.codebooks.learning import DescriptorSettings
from rfbof.core.schema import Settings, Whole, explained
from rfbof.data.images import PictureSettings
from rfbof.data.opening import DatasetSettings
from rfbof.methods.method import Method, resolve_method

EXPERIMENT_KEYS = ("splits", "retrieval", "sweep", "reference", "reference_matrix")


def default_methods() -> dict[str, dict[str, Any]]:
    return {name: {"type": name} for name in ("kmeans", "oob", "tn")}


class _Shared(Settings):
    pictures: PictureSettings
    descriptors: DescriptorSettings
    classifier: AnyClassifierSettings


class Recipe(Settings):
    seed: Annotated[Whole, Field(ge=0)] = 0
    dataset: DatasetSettings | None = None
    pictures: dict[str, Any] = Field(default_factory=dict)
    descriptors: dict[str, Any] = Field(default_factory=dict)
    classifier: dict[str, Any] = Field(default_factory=dict)
    methods: Annotated[dict[str, dict[str, Any]], Field(min_length=1)] = Field(default_factory=default_methods)

    @field_validator("dataset", mode="before")
    @classmethod
    def _name_alone(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @cached_property
    def resolved_methods(self) -> dict[str, Method]:
        shared = {
            "pictures": self.pictures,
            "descriptors": self.descriptors,
            "classifier": {"type": DEFAULT_CLASSIFIER, **self.classifier},
        }
        # Checked by themselves first, so that a mistake in one is not blamed on the method that inherits it.
        with explained(shared):
            _Shared.model_validate(shared)
        return {name: resolve_method(written, shared, ("methods", name)) for name, written in self.methods.items()}
