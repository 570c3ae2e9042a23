"""Finding a config, reading it, and applying `--set` to it, before anything is validated."""

import copy
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rfbof.core.errors import RfbofError, suggest
from rfbof.core.yaml_file import parse_yaml, read_yaml
from rfbof.methods.overrides import assign, rivals

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]

PACKAGE = Path(__file__).parent.parent
PATH_KEYS = ("dataset", "dataset.path", "sweep.dataset.path")
FILE_KEYS = ("model", "path", "call")


@dataclass(frozen=True)
class WrittenConfig:
    name: str
    folder: Path  # What `dataset.path` is relative to.
    keys: dict[str, Any]
    plain: dict[str, Any]  # The keys before any override.

    @property
    def own_methods(self) -> list[str]:
        methods = self.plain.get("methods")
        return list(methods) if isinstance(methods, dict) else []


def shipped_folder() -> Path:
    installed = PACKAGE / "configs"
    return installed if installed.is_dir() else PACKAGE.parent / "configs"


def find_config(name: str | os.PathLike[str]) -> Path:
    if Path(name).is_file():
        return Path(name)
    folder = shipped_folder()
    shipped = {path.relative_to(folder).with_suffix("").as_posix(): path for path in sorted(folder.rglob("*.yaml"))}
    if str(name) in shipped:
        return shipped[str(name)]
    raise RfbofError(f"'{name}' is neither a file nor a shipped config. {suggest(Path(name).stem, shipped)}")


def _parse_override(override: str) -> tuple[str, Any]:
    key, equals, text = map(str.strip, override.partition("="))
    if not equals or not key:
        raise RfbofError(f"--set {override}: write it as KEY=VALUE, such as splits.repeats=3.")
    return key, text if key == "dataset.path" else parse_yaml(text, f"--set {key}")


def _plain(value: Any) -> Any:
    """NumPy's values and paths, in a config given from Python."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _stop_sweeping(keys: dict[str, Any], key: str) -> None:
    """A key that was set by hand wins over the sweep."""
    sweep = keys.get("sweep")
    if not isinstance(sweep, dict):
        return
    for swept in list(sweep):
        if swept == key or swept in rivals(key):
            del sweep[swept]
        elif key.startswith(f"{swept}."):
            raise RfbofError(f"--set {key}: the sweep replaces all of '{swept}'. Set that too, or change the sweep.")


def _from_folder(value: Any, folder: Path, key: str = "") -> Any:
    """With each file that a method names looked for beside the config."""
    if isinstance(value, dict):
        return {name: _from_folder(inner, folder, str(name)) for name, inner in value.items()}
    if isinstance(value, list):
        return [_from_folder(inner, folder, key) for inner in value]
    if isinstance(value, str) and key.rpartition(".")[2] in FILE_KEYS and not key.startswith("dataset."):
        is_beside = os.path.exists(folder / value.rsplit(":", 1)[0])  # noqa: PTH110  # It may be any text.
        return str(folder.absolute() / value) if is_beside else value
    return value


def read_config(
    config: ConfigSource, overrides: Sequence[str] = (), dataset: Mapping[str, str] | None = None
) -> WrittenConfig:
    """Read a config file, a shipped config or a mapping, and apply `KEY=VALUE` overrides.

    `dataset` replaces the config's, unless both name the same one, whose choice of classes then still holds.
    """
    path = None if isinstance(config, Mapping) else find_config(config)
    keys = read_yaml(path) if path else json.loads(json.dumps(config, default=_plain))
    if not isinstance(keys, dict):
        raise RfbofError(f"{path} should hold keys such as 'dataset: {{name: sample}}'.")
    folder = path.parent if path else Path()
    for section in {"descriptors", "classifier", "methods", "sweep"} & set(keys):
        keys[section] = _from_folder(keys[section], folder)
    plain = copy.deepcopy(keys)

    own_name = keys["dataset"].get("name", "") if isinstance(keys.get("dataset"), dict) else ""
    if dataset and dataset.get("name") != own_name:
        keys["dataset"] = dict(dataset)
        folder = Path()

    changes = [_parse_override(override) for override in ([overrides] if isinstance(overrides, str) else overrides)]
    assign(keys, changes)
    for key, _ in changes:
        _stop_sweeping(keys, key)
        if key in PATH_KEYS:
            folder = Path()  # A path that was typed is relative to where it was typed.
    return WrittenConfig(path.stem if path else "experiment", folder, keys, plain)
