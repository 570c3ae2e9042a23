"""From a config file and `--set` to the validated points of a sweep."""

import copy
import itertools
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rfbof.core.errors import RfbofError, suggest
from rfbof.core.schema import explained
from rfbof.experiment.config import Config
from rfbof.methods.config_file import ConfigSource, read_config
from rfbof.methods.overrides import assign

MAX_POINTS = 10_000


@dataclass(frozen=True)
class Plan:
    name: str
    folder: Path  # What `dataset.path` is relative to.
    base: Config
    points: list[tuple[dict[str, str], Config]]  # The swept values as text, and the config that they give.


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


def load_plan(config: ConfigSource, overrides: Sequence[str] = ()) -> Plan:
    """Read a config file, a shipped config or a mapping, and apply `KEY=VALUE` overrides."""
    written = read_config(config, overrides)
    base = _validate(written.keys)
    points = _expand(written.keys, base.sweep)
    # An override may remove a method that has a reference.
    names = [*written.own_methods, *(name for _, point in points for name in point.methods)]
    for name in base.reference:
        if name not in names:
            raise RfbofError(f"reference: there is no method '{name}'. {suggest(name, names)}")
    return Plan(written.name, written.folder, base, points)
