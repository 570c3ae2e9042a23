"""From a config file and `--set` to the validated points of a sweep."""

import copy
import itertools
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rfbof.core.errors import RfbofError, suggest
from rfbof.core.schema import explained
from rfbof.core.user_code import allowing_code
from rfbof.experiment.config import Config
from rfbof.methods.config_file import ConfigSource, WrittenConfig, read_config
from rfbof.methods.overrides import assign
from rfbof.methods.unread import refuse_unread

MAX_POINTS = 10_000
PROTOCOL_KEYS = ("dataset", "splits", "pictures", "descriptors", "classifier", "sweep")


@dataclass(frozen=True)
class Plan:
    name: str
    folder: Path  # What `dataset.path` is relative to.
    base: Config
    points: list[tuple[dict[str, str], Config]]  # The swept values as text, and the config that they give.
    departures: list[str]  # Methods whose published figure no longer applies, since an override changed their protocol.

    @cached_property
    def most_train(self) -> int:
        """The largest training set of a sweep over the splits, or 0."""
        if not {"splits", "splits.train"} & set(self.base.sweep):
            return 0
        return max((one.splits.train for _, one in self.points if one.splits and not one.splits.folds), default=0)


def _validate(written: Mapping[str, Any]) -> Config:
    written = {key: value for key, value in written.items() if value is not None}
    with explained(written):
        return Config.model_validate(written).check()


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_as_text, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_as_text(inner)}" for key, inner in value.items()) + "}"
    return value if isinstance(value, str) else json.dumps(value)


def _expand(written: dict[str, Any], sweep: dict[str, list[Any]]) -> list[tuple[dict[str, str], Config]]:
    if (count := math.prod(map(len, sweep.values()))) > MAX_POINTS:
        raise RfbofError(f"sweep: it has {count:,} points and the limit is {MAX_POINTS:,}.")
    for key, values in sweep.items():
        if key.split(".")[0] in ("sweep", "reference", "reference_matrix"):
            raise RfbofError(f"sweep: '{key}' cannot be swept.")
        if len(set(map(_as_text, values))) < len(values):
            raise RfbofError(f"sweep: '{key}' lists a value twice.")
    points = []
    fixed = {key: value for key, value in written.items() if key != "sweep"}
    for chosen in itertools.product(*sweep.values()):
        point = copy.deepcopy(fixed)
        assign(point, zip(sweep, chosen, strict=True))
        points.append((dict(zip(sweep, map(_as_text, chosen), strict=True)), _validate(point)))
    return points


def _departures(written: WrittenConfig, names: Iterable[str]) -> list[str]:
    def is_changed(*path: str) -> bool:
        before, after = written.plain, written.keys
        for key in path:
            before, after = (one.get(key, {}) if isinstance(one, dict) else one for one in (before, after))
        return before != after

    shared = any(map(is_changed, PROTOCOL_KEYS))
    return [name for name in names if (shared or is_changed("methods", name)) and not is_changed("reference", name)]


def load_plan(config: ConfigSource, overrides: Sequence[str] = (), *, allow_code: bool = False) -> Plan:
    """Read a config file, a shipped config or a mapping, and apply `KEY=VALUE` overrides."""
    written = read_config(config, overrides)
    with allowing_code(allow_code):
        base = _validate(written.keys)
        points = _expand(written.keys, base.sweep)
    refuse_unread([point for _, point in points])
    # An override may remove a method that has a reference.
    names = [*written.own_methods, *(name for _, point in points for name in point.methods)]
    for name in base.reference:
        if name not in names:
            raise RfbofError(f"reference: there is no method '{name}'. {suggest(name, names)}")
    return Plan(written.name, written.folder, base, points, _departures(written, base.reference))
