"""Refusing a setting that nothing reads, which would let a researcher believe that it had been tried."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rfbof.core.errors import RfbofError
from rfbof.core.schema import Settings
from rfbof.methods.recipe import Recipe

Section = tuple[str, Any]  # Its dotted key, and what is written there.


class Use(NamedTuple):
    key: str  # Where it is written.
    why_unread: str  # Empty if it is read.
    is_default: bool = False


def _uses(settings: Settings, sections: Sequence[Section]) -> Iterator[Use]:
    """What one object makes of each key that reaches it. A later section's key hides an earlier one's."""
    places = {key: place for place, written in sections if isinstance(written, Mapping) for key in written}
    unread = settings.unread()
    for key in places.keys() & type(settings).model_fields:
        is_default = getattr(settings, key) == type(settings).model_fields[key].default
        yield Use(f"{places[key]}.{key}", unread.get(key, ""), is_default)


def _recipe_uses(recipe: Recipe) -> Iterator[Use]:
    if recipe.dataset:
        yield from _uses(recipe.dataset, [("dataset", dict.fromkeys(recipe.dataset.model_fields_set))])
    for name, method in recipe.resolved_methods.items():
        place, written = f"methods.{name}", recipe.methods[name]
        classifiers = [("classifier", recipe.classifier), (f"{place}.classifier", written.get("classifier"))]
        yield from _uses(method.classifier, classifiers)
        shared = [("descriptors", recipe.descriptors), (f"{place}.descriptors", written.get("descriptors"))]
        for part_name, part in method.parts:
            own = (
                (f"{place}.parts.{part_name}", written["parts"][part_name]) if "parts" in written else (place, written)
            )
            yield from _uses(part, [own])
            if descriptors := getattr(part, "descriptors", None):
                yield Use("descriptors", "")
                yield from _uses(descriptors, [*shared, (f"{own[0]}.descriptors", own[1].get("descriptors"))])


def refuse_unread(points: Sequence[Recipe]) -> None:
    """A key passes if any method reads it at any point of a sweep, or if it only repeats its default."""
    uses = [use for recipe in points for use in _recipe_uses(recipe)]
    read = {use.key for use in uses if not use.why_unread}
    # The shared section holds defaults for whichever methods there are. Only varying it claims that it matters.
    if any(recipe.descriptors != points[0].descriptors for recipe in points):
        uses.append(Use("descriptors", "when no method has local descriptors"))
    for use in sorted(uses):
        if use.key not in read and not use.is_default:
            raise RfbofError(f"{use.key} has no effect {use.why_unread}. Remove it, or change that.")
