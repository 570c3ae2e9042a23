"""The keys of a config, and what they resolve to."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from rfbof.codebooks.base import DescriptorSettings
from rfbof.core.errors import RfbofError, suggest
from rfbof.core.schema import Count, Settings, Whole, explained
from rfbof.data.catalogue import NAMES
from rfbof.data.splits import SplitSettings
from rfbof.models.forest_classifier import ForestSettings
from rfbof.models.method import ClassifierSettings, Method, resolve_method
from rfbof.models.ranking import Similarity

Share = Annotated[float, Field(ge=0, le=1)]


class RandomClasses(Settings):
    random: Annotated[Count, Field(ge=2)]


class DatasetSettings(Settings):
    name: str | None = None
    path: str | None = None
    classes: Literal["all"] | Count | tuple[str, ...] | RandomClasses = "all"
    background: bool = False

    @field_validator("classes", mode="before")
    @classmethod
    def _known_form(cls, value: Any) -> Any:
        if isinstance(value, str) and value != "all" and not value.isdigit():
            raise ValueError("should be 'all', a count, a list of names such as [ant, bass], or {random: N}")
        if isinstance(value, list) and len(set(map(str, value))) < len(value):
            raise ValueError("a class is listed twice")
        return value

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.name is None) == (self.path is None):
            raise ValueError("give either 'name' or 'path'")
        if self.name is not None and self.name not in NAMES:
            raise ValueError(f"unknown name '{self.name}'. For a folder, use 'path'. {suggest(self.name, NAMES)}")
        return self


class RetrievalSettings(Settings):
    top: Count = 20
    similarity: Similarity = "euclidean"


class PublishedMatrix(Settings):
    """A paper's confusion matrix, with a row for each predicted class and a column for each true one."""

    classes: tuple[str, ...]
    rows: tuple[tuple[Annotated[Whole, Field(ge=0)], ...], ...]

    @model_validator(mode="after")
    def _square(self) -> Self:
        if {len(self.rows), *map(len, self.rows)} != {len(self.classes)}:
            raise ValueError("'rows' needs a row and a column for each class")
        return self


class _Shared(Settings):
    descriptors: DescriptorSettings
    classifier: ClassifierSettings


class Config(Settings):
    """One point of an experiment. A sweep is expanded before it gets here."""

    seed: Annotated[Whole, Field(ge=0)] = 0
    dataset: DatasetSettings | None = None
    splits: SplitSettings | None = None
    descriptors: dict[str, Any] = Field(default_factory=dict)
    classifier: dict[str, Any] = Field(default_factory=dict)
    methods: Annotated[dict[str, dict[str, Any]], Field(min_length=1)] = Field(
        default_factory=lambda: {name: {"type": name} for name in ("kmeans", "oob", "tn")}
    )
    retrieval: RetrievalSettings | None = None
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    reference: dict[str, Share] = Field(default_factory=dict)
    reference_matrix: PublishedMatrix | None = None

    @field_validator("dataset", mode="before")
    @classmethod
    def _name_alone(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @cached_property
    def resolved_methods(self) -> dict[str, Method]:
        shared = {"descriptors": self.descriptors, "classifier": {"type": "forest", **self.classifier}}
        with explained(shared):
            _Shared.model_validate(shared)
        return {
            name: resolve_method(written, self.descriptors, self.classifier, ("methods", name))
            for name, written in self.methods.items()
        }

    def check(self) -> Self:
        for name, method in self.resolved_methods.items():
            if (
                self.retrieval
                and self.retrieval.similarity == "proximity"
                and not isinstance(method.classifier, ForestSettings)
            ):
                raise RfbofError(f"retrieval.similarity: proximity needs a forest classifier, and '{name}' has none.")
        return self

    def as_written(self) -> dict[str, Any]:
        """A config that gives the same run, with every setting filled in that a sweep does not have to reach."""
        if self.sweep:
            return self.model_dump(mode="json", exclude_none=True)
        written = self.model_dump(mode="json", exclude={"descriptors", "classifier"}, exclude_none=True)
        return written | {"methods": {name: method.as_written() for name, method in self.resolved_methods.items()}}
