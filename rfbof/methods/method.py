"""A method's settings: how pictures are read, the parts that make each one's vector, and the classifier on top."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from rfbof.classifiers.kinds import DEFAULT_CLASSIFIER, AnyClassifierSettings
from rfbof.codebooks.learning import DescriptorSettings
from rfbof.core.errors import RfbofError
from rfbof.core.limits import check_memory
from rfbof.core.schema import Settings, explained
from rfbof.data.images import PictureSettings
from rfbof.descriptors.kinds import DEFAULT_EXTRACTOR, EXTRACTORS
from rfbof.descriptors.part import PartSettings
from rfbof.descriptors.sampling import Extraction
from rfbof.methods.kinds import PARTS, AnyPartSettings

Written = Mapping[str, Any]
FUSION = "fusion"


class Features(Settings):
    """All that decides a picture's vector: one part, or several for a fusion, by name."""

    parts: Annotated[tuple[tuple[str, AnyPartSettings], ...], Field(min_length=1)]
    mirror: bool = False
    pictures: PictureSettings = Field(default_factory=PictureSettings)

    @property
    def part_settings(self) -> list[PartSettings]:
        return [part for _, part in self.parts]

    @property
    def uses_labels(self) -> bool:
        return any(part.uses_labels for part in self.part_settings)

    @property
    def describes_any_picture(self) -> bool:
        return all(part.describes_any_picture for part in self.part_settings)

    @model_validator(mode="after")
    def _can_mirror(self) -> Self:
        if self.mirror and not self.describes_any_picture:
            raise ValueError("'mirror' needs vectors of mirrored pictures, and given ones have none")
        return self

    def check_ready(self) -> None:
        for part in self.part_settings:
            part.check_ready()


class Method(Features):
    classifier: AnyClassifierSettings

    @property
    def features(self) -> Features:
        return self.only(Features)

    def check_ready(self) -> None:
        super().check_ready()
        self.classifier.check_ready()

    def check_size(self, n_pictures: int, n_classes: int, width: int = 0) -> None:
        """Raise if fitting cannot succeed on this machine. Until the parts are learned, the `width` is not known."""
        n_rows = 2 * n_pictures if self.mirror else n_pictures
        for part in self.part_settings:
            part.check_size(n_rows)
        self.classifier.check_size(n_rows)
        check_memory(
            self.classifier.memory_need(n_rows, width, n_classes),
            f"The {self.classifier.type} classifier, on {n_rows:,} images of {n_classes:,} classes,",
            "Use fewer images or a smaller codebook, or the classifier type: linear, which needs the least.",
        )

    def as_written(self) -> dict[str, Any]:
        """The complete settings, in the form that a config gives them."""
        written = self.model_dump(mode="json")
        parts = dict(written.pop("parts"))
        if len(parts) > 1:
            return {"type": FUSION, "parts": parts, **written}
        (only,) = parts.values()
        return only | written


class _Fusion(Settings):
    type: Literal["fusion"]
    parts: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]
    descriptors: dict[str, Any] = Field(default_factory=dict)


def takes_descriptors(written: Written) -> bool:
    """A fusion does, and so does any part with a `descriptors` setting."""
    kind = PARTS.kinds.get(str(written.get("type")))
    return kind is None or "descriptors" in kind.model_fields


def _inherit(defaults: Written, own: Any) -> Any:
    return {**defaults, **own} if isinstance(own, Mapping) else own


def _inherit_descriptors(defaults: Written, own: Any, holder: type[Extraction]) -> Any:
    """A part inherits only the settings that it and its type of extractor have."""
    own_type = {"type": DEFAULT_EXTRACTOR, **defaults, **(own if isinstance(own, Mapping) else {})}["type"]
    default_kind = EXTRACTORS.kinds.get(str(defaults.get("type", DEFAULT_EXTRACTOR)))
    if default_kind and (own_kind := EXTRACTORS.kinds.get(str(own_type))):
        foreign = set(DescriptorSettings.written_keys(default_kind)) - set(holder.written_keys(own_kind))
        defaults = {key: value for key, value in defaults.items() if key not in foreign}
    return _inherit(defaults, own)


def _inherit_classifier(defaults: Written, own: Any) -> Any:
    """A classifier of another type inherits nothing."""
    defaults = {"type": DEFAULT_CLASSIFIER, **defaults}
    is_same_type = isinstance(own, Mapping) and own.get("type", defaults["type"]) == defaults["type"]
    return _inherit(defaults, own) if is_same_type else own


def _with_descriptors(written: Written, defaults: Written) -> Written:
    if not takes_descriptors(written):
        return written
    kind = PARTS.kinds.get(str(written.get("type")))
    holder: Any = kind.model_fields["descriptors"].annotation if kind else DescriptorSettings
    return {**written, "descriptors": _inherit_descriptors(defaults, written.get("descriptors", {}), holder)}


def _part(written: Written, path: tuple[str, ...]) -> PartSettings:
    try:
        kind = PARTS.kind_of(written, [FUSION])
    except ValueError as error:
        raise RfbofError(f"{'.'.join(path) or 'method'}: {error}") from None
    with explained(written, *path):
        return kind.model_validate(written)


def _parts(written: Written, path: tuple[str, ...]) -> dict[str, PartSettings]:
    if written.get("type") != FUSION:
        part = _part(written, path)
        return {part.type: part}
    with explained(written, *path):
        fusion = _Fusion.model_validate(written)
    parts = {}
    for name, inner in fusion.parts.items():
        inner_path = (*path, "parts", name)
        if inner.get("type") == FUSION:
            raise RfbofError(f"{'.'.join(inner_path)}: a fusion cannot hold a fusion. List its parts here.")
        parts[name] = _part(_with_descriptors(inner, fusion.descriptors), inner_path)
    return parts


def resolve_method(written: Written, shared: Written | None = None, path: tuple[str, ...] = ()) -> Method:
    """Validate a method as a config writes it.

    Its own `pictures`, `descriptors` and `classifier` override those in `shared`, key by key.
    """
    shared = shared or {}
    of_parts = {key: value for key, value in written.items() if key == "parts" or key not in Method.model_fields}
    parts = _parts(_with_descriptors(of_parts, shared.get("descriptors", {})), path)
    values = {
        "parts": list(parts.items()),
        "mirror": written.get("mirror", False),
        "pictures": _inherit(shared.get("pictures", {}), written.get("pictures", {})),
        "classifier": _inherit_classifier(shared.get("classifier", {}), written.get("classifier", {})),
    }
    with explained(values, *path):
        return Method.model_validate(values)
