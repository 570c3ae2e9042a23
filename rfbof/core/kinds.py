"""Registries of the kinds of extractor, part and classifier. A config or a file names a kind by its `type`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar

from rfbof.core.errors import suggest
from rfbof.core.schema import Settings, UnknownKind

Kind = TypeVar("Kind", bound=Settings)

_registries: list["Registry[Any]"] = []


class Registry(Generic[Kind]):
    """The subclasses of `base` that may be named."""

    def __init__(self, base: type[Kind], *kinds: type[Kind]) -> None:
        self.base = base
        self.kinds: dict[str, type[Kind]] = {}
        for kind in kinds:
            self.register(kind)
        _registries.append(self)

    def register(self, kind: type[Kind]) -> type[Kind]:
        """Add a kind, under the default of its `type` field."""
        self.kinds[kind.model_fields["type"].default] = kind
        return kind

    def kind_of(self, written: Any, others: Iterable[str] = ()) -> type[Kind]:
        """The kind that a mapping names. `others` are further names to offer after a mistake."""
        if not isinstance(written, Mapping):
            raise ValueError("should be a mapping such as {key: value}")
        if "type" not in written:
            raise ValueError("the key 'type' is required")
        name = str(written["type"])
        if name not in self.kinds:
            raise UnknownKind(f"unknown type '{name}'. {suggest(name, [*self.kinds, *others])}")
        return self.kinds[name]

    def parse(self, written: Any) -> Kind:
        if isinstance(written, self.base):
            return written
        return self.kind_of(written).model_validate(written)


def registered_kinds() -> Iterator[type[Settings]]:
    for registry in _registries:
        yield from registry.kinds.values()
