"""Setting dotted keys in a config as it was written, for `--set` and for sweeps."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from rfbof.classifiers.kinds import CLASSIFIERS, DEFAULT_CLASSIFIER
from rfbof.core.errors import RfbofError, suggest
from rfbof.core.kinds import Registry
from rfbof.methods.kinds import PARTS
from rfbof.methods.method import Method, takes_descriptors
from rfbof.methods.recipe import default_methods

# Setting one of these keys replaces its rivals instead of clashing with them.
RIVALS = {
    "dataset.path": ("name",),
    "dataset.name": ("path",),
    "splits.folds": ("repeats", "train", "test"),
    **dict.fromkeys(("splits.train", "splits.test"), ("folds",)),
}
SWITCHES = (".type", ".over")  # They decide which other keys are read.


def rivals(key: str) -> list[str]:
    return [f"{key.partition('.')[0]}.{rival}" for rival in RIVALS.get(key, ())]


def _reads(registry: Registry[Any], written: Mapping[str, Any], key: str) -> bool:
    """True where it is not known, so that validation names the mistake."""
    kind = registry.kinds.get(str(written.get("type")))
    if kind is None or all(key not in other.model_fields for other in registry.kinds.values()):
        return True
    plain_values = {name: value for name, value in written.items() if isinstance(value, str | int | float)}
    try:
        return key in kind.model_fields and key not in kind.model_construct(**plain_values).unread()
    except AttributeError:  # It lacks a key that is required.
        return True


def _classifier_type(*holders: Mapping[str, Any]) -> Any:
    """The last that is given."""
    sections = [holder["classifier"] for holder in holders if isinstance(holder.get("classifier"), Mapping)]
    return [DEFAULT_CLASSIFIER, *(section["type"] for section in sections if "type" in section)][-1]


def _takers(method: Any, steps: list[str], config: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The method, or those of a fusion's parts, that would read the key at `steps`."""
    if not isinstance(method, dict):
        return []
    if steps[0] == "classifier" and steps[1:]:
        return [method] if _reads(CLASSIFIERS, {"type": _classifier_type(config, method)}, steps[1]) else []
    if steps[0] in (*Method.model_fields, "type"):
        return [method]
    if isinstance(parts := method.get("parts"), Mapping):
        return [taker for part in parts.values() for taker in _takers(part, steps, config)]
    return [method] if _reads(PARTS, method, steps[0]) else []


def _assign_method(written: dict[str, Any], steps: list[str], value: Any) -> None:
    methods = written.setdefault("methods", default_methods())
    name, *rest = steps
    if not isinstance(methods, dict):
        return  # Validation names this mistake.
    is_new = rest == ["type"] or (not rest and value is not None)
    if name not in ("*", *methods) and not is_new:
        raise RfbofError(f"methods.{name}: there is no such method. {suggest(name, methods)}")
    if name == "*" and rest:
        takers = [taker for method in methods.values() for taker in _takers(method, rest, written)]
        if not takers:
            raise RfbofError(f"methods.*.{'.'.join(rest)}: no method reads such a setting.")
        for taker in takers:
            _assign_path(taker, rest, copy.deepcopy(value), _classifier_type(written))
        return
    for one in list(methods) if name == "*" else [name]:
        if rest or value is not None:
            _assign_path(methods, [one, *rest], copy.deepcopy(value), _classifier_type(written))
        else:
            del methods[one]


def _assign_path(section: dict[str, Any], steps: list[str], value: Any, classifier: Any = DEFAULT_CLASSIFIER) -> None:
    """`classifier` is the type that a classifier has unless it gives its own."""
    for step in steps[:-1]:
        if not isinstance(section.get(step), dict):
            section[step] = {}
        section = section[step]
    if steps[-2:] == ["classifier", "type"] and section.get("type", classifier) != value:
        section.clear()  # One classifier's settings mean nothing to another.
    section[steps[-1]] = value


def _takes_shared(method: Any, section: str, key: str) -> list[bool]:
    """For each part that has such a setting, whether it takes the top level's value."""
    if not isinstance(method, Mapping) or (section == "descriptors" and not takes_descriptors(method)):
        return []
    if isinstance(method.get(section), Mapping) and key in method[section]:
        return [False]
    if section == "descriptors" and isinstance(parts := method.get("parts"), Mapping):
        return [takes for part in parts.values() for takes in _takes_shared(part, section, key)]
    return [True]


def _refuse_idle(written: dict[str, Any], key: str) -> None:
    section, _, name = key.partition(".")
    methods = written.get("methods")
    if section not in ("pictures", "descriptors", "classifier") or not isinstance(methods, Mapping):
        return
    takers = [takes for method in methods.values() for takes in _takes_shared(method, section, name)]
    if takers and not any(takers):
        first, method = next(iter(methods.items()))
        if section == "descriptors" and method.get("parts"):
            first += f".parts.{next(iter(method['parts']))}"
        raise RfbofError(
            f"{key} would change nothing, since every method sets its own. Use a key such as methods.{first}.{key}."
        )


def assign(written: dict[str, Any], changes: Iterable[tuple[str, Any]]) -> None:
    """Apply the changes: sections before the keys inside them, and a switch before the settings beside it."""
    changes = sorted(changes, key=lambda change: (change[0].count("."), not change[0].endswith(SWITCHES)))
    for key, value in changes:
        steps = key.split(".", 1) if key.startswith("sweep.") else key.split(".")
        if steps[0] == "dataset" and isinstance(written.get("dataset"), str):
            written["dataset"] = {"name": written["dataset"]}
        section = written.get(steps[0])
        is_switch = key in RIVALS and not (isinstance(section, Mapping) and section.get(steps[1]))
        if steps[0] == "methods" and steps[1:]:
            _assign_method(written, steps[1:], value)
        else:
            _assign_path(written, steps, copy.deepcopy(value))
        for rival in RIVALS[key] if is_switch else ():
            if f"{steps[0]}.{rival}" not in dict(changes):
                written[steps[0]].pop(rival, None)
    for key, _ in changes:
        _refuse_idle(written, key)
