"""From a config file and `--set` to the validated points of a sweep."""

import copy
import itertools
import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import rfbof
from rfbof.core.errors import RfbofError, suggest
from rfbof.core.schema import explained
from rfbof.experiment.config import Config
from rfbof.experiment.overrides import assign, rivals
from rfbof.experiment.yaml_file import parse_yaml, read_yaml

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]

MAX_POINTS = 10_000


@dataclass(frozen=True)
class Plan:
    name: str
    folder: Path  # What `dataset.path` is relative to.
    base: Config
    points: list[tuple[dict[str, str], Config]]  # The swept values as text, and the config that they give.


def shipped_folder() -> Path:
    package = Path(rfbof.__file__).parent
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def find_config(name: str | os.PathLike[str]) -> Path:
    if Path(name).is_file():
        return Path(name)
    folder = shipped_folder()
    shipped = {path.relative_to(folder).with_suffix("").as_posix(): path for path in sorted(folder.rglob("*.yaml"))}
    if str(name) in shipped:
        return shipped[str(name)]
    raise RfbofError(f"'{name}' is neither a file nor a shipped config. {suggest(Path(name).stem, shipped)}")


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
    points, fixed = [], {key: value for key, value in written.items() if key != "sweep"}
    for chosen in itertools.product(*sweep.values()):
        point = copy.deepcopy(fixed)
        assign(point, zip(sweep, chosen, strict=True))
        points.append((dict(zip(sweep, map(_as_text, chosen), strict=True)), _validate(point)))
    return points


def _parse_override(override: str) -> tuple[str, Any]:
    key, equals, text = map(str.strip, override.partition("="))
    if not equals or not key:
        raise RfbofError(f"--set {override}: write it as KEY=VALUE, such as splits.repeats=3.")
    return key, text if key == "dataset.path" else parse_yaml(text, f"--set {key}")


def _plain(value: Any) -> Any:
    """NumPy's values and paths, in a config given from Python."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def load_plan(config: ConfigSource, overrides: Sequence[str] = (), dataset: dict[str, str] | None = None) -> Plan:
    """Read a config file, a shipped config or a mapping, and apply `KEY=VALUE` overrides.

    `dataset` replaces the config's, unless both name the same one, whose choice of classes then still holds.
    """
    overrides = [overrides] if isinstance(overrides, str) else overrides
    path = None if isinstance(config, Mapping) else find_config(config)
    written = read_yaml(path) if path else json.loads(json.dumps(config, default=_plain))
    if not isinstance(written, dict):
        raise RfbofError(f"{path} should hold keys such as 'dataset: {{name: sample}}'.")
    folder = path.parent if path else Path()
    own, methods = written.get("dataset"), written.get("methods")
    defined = list(methods) if isinstance(methods, dict) else []  # An override may remove one that has a reference.
    if dataset and not (isinstance(own, dict) and own.get("name", "") == dataset.get("name")):
        written["dataset"], folder = dataset, Path()
    changes = list(map(_parse_override, overrides))
    assign(written, changes)
    for key, _ in changes:
        if key in ("dataset", "dataset.path", "sweep.dataset.path"):
            folder = Path()  # A path that was typed is relative to where it was typed.
        for swept in list(written["sweep"]) if isinstance(written.get("sweep"), dict) else ():
            if swept == key or swept in rivals(key):
                del written["sweep"][swept]
            elif key.startswith(f"{swept}."):
                raise RfbofError(
                    f"--set {key}: the sweep replaces all of '{swept}'. Set that too, or change the sweep."
                )
    base = _validate(written)
    points = _expand(written, base.sweep)
    names = [*defined, *(name for _, point in points for name in point.methods)]
    for name in base.reference.keys() - set(names):
        raise RfbofError(f"reference: there is no method '{name}'. {suggest(name, names)}")
    return Plan(path.stem if path else "experiment", folder, base, points)
