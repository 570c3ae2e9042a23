"""An experiment's config: a recipe, and how it is split, scored and swept."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from rfbof.core.errors import RfbofError
from rfbof.core.schema import Settings, Whole
from rfbof.data.splits import SplitSettings
from rfbof.methods.recipe import Recipe
from rfbof.search.settings import RetrievalSettings

Share = Annotated[float, Field(ge=0, le=1)]


class PublishedMatrix(Settings):
    """A paper's confusion matrix, with a row for each predicted class and a column for each true one."""

    classes: tuple[str, ...]
    rows: tuple[tuple[Annotated[Whole, Field(ge=0)], ...], ...]

    @model_validator(mode="after")
    def _square(self) -> Self:
        if {len(self.rows), *map(len, self.rows)} != {len(self.classes)}:
            raise ValueError("'rows' needs a row and a column for each class")
        return self


class Config(Recipe):
    """One point of an experiment. A sweep is expanded before it gets here."""

    splits: SplitSettings | None = None
    retrieval: RetrievalSettings | None = None
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    reference: dict[str, Share] = Field(default_factory=dict)
    reference_matrix: PublishedMatrix | None = None

    def check(self) -> Self:
        needs_proximity = self.retrieval and self.retrieval.similarity == "proximity"
        for name, method in self.resolved_methods.items():
            if needs_proximity and not method.classifier.has_proximity:
                raise RfbofError(f"retrieval.similarity: proximity needs a forest classifier, and '{name}' has none.")
        return self

    def as_written(self) -> dict[str, Any]:
        """A config that gives the same run, with every setting filled in that a sweep does not have to reach."""
        if self.sweep:
            return self.model_dump(mode="json", exclude_none=True)
        written = self.model_dump(mode="json", exclude={"pictures", "descriptors", "classifier"}, exclude_none=True)
        return written | {"methods": {name: method.as_written() for name, method in self.resolved_methods.items()}}
