"""A method's settings: the parts that make an image's vector, and the classifier on top."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from rfbof.codebooks.codebook import CodebookKind
from rfbof.core.errors import RfbofError
from rfbof.core.schema import Settings, explained
from rfbof.descriptors.whole_image import GlobalSettings
from rfbof.models.forest_classifier import ForestSettings
from rfbof.models.linear import LinearSettings
from rfbof.models.svm import SVMSettings

Part = CodebookKind | GlobalSettings
ClassifierSettings = Annotated[ForestSettings | LinearSettings | SVMSettings, Field(discriminator="type")]
METHOD_KEYS = ("classifier", "mirror")


class Method(Settings):
    """One part, or several for a fusion, by name."""

    parts: Annotated[tuple[tuple[str, Annotated[Part, Field(discriminator="type")]], ...], Field(min_length=1)]
    classifier: ClassifierSettings
    mirror: bool = False

    def as_written(self) -> dict[str, Any]:
        """The complete settings, in the form that a config gives them."""
        parts = {name: part.model_dump(mode="json") for name, part in self.parts}
        features = {"type": "fusion", "parts": parts} if len(parts) > 1 else next(iter(parts.values()))
        return features | {"classifier": self.classifier.model_dump(mode="json"), "mirror": self.mirror}


class _Fusion(Settings):
    type: Literal["fusion"]
    parts: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]
    descriptors: dict[str, Any] = Field(default_factory=dict)


@cache
def _adapter() -> TypeAdapter[Part | _Fusion]:
    return TypeAdapter(Annotated[Part | _Fusion, Field(discriminator="type")])


def _inherit(defaults: Mapping[str, Any], own: Any) -> Any:
    return {**defaults, **own} if isinstance(own, Mapping) else own


def _parts(written: Mapping[str, Any], descriptors: Mapping[str, Any], path: tuple[str, ...]) -> list[tuple[str, Part]]:
    if written.get("type") != "global":
        written = {**written, "descriptors": _inherit(descriptors, written.get("descriptors", {}))}
    with explained(written, *path):
        part = _adapter().validate_python(written)
    if not isinstance(part, _Fusion):
        return [(part.type, part)]
    found = []
    for name, inner in part.parts.items():
        if inner.get("type") == "fusion":
            raise RfbofError(f"{'.'.join([*path, 'parts', name])}: a fusion cannot hold a fusion. List its parts here.")
        found.append((name, _parts(inner, part.descriptors, (*path, "parts", name))[0][1]))
    return found


def resolve_method(
    written: Mapping[str, Any],
    descriptors: Mapping[str, Any] | None = None,
    classifier: Mapping[str, Any] | None = None,
    path: tuple[str, ...] = (),
) -> Method:
    """Validate a method as a config writes it. Its own `descriptors` and `classifier` override those given, by key."""
    shared, own = {"type": "forest", **(classifier or {})}, written.get("classifier", {})
    same_type = isinstance(own, Mapping) and own.get("type", shared["type"]) == shared["type"]
    values = {
        "parts": _parts({k: v for k, v in written.items() if k not in METHOD_KEYS}, descriptors or {}, path),
        "classifier": _inherit(shared if same_type else {}, own),
        "mirror": written.get("mirror", False),
    }
    with explained(values, *path):
        return Method.model_validate(values)
