"""Choosing the one method and the dataset that `train` or `index` uses."""

import os
from collections.abc import Sequence
from typing import NamedTuple, get_args

from rfbof.core.errors import RfbofError, suggest
from rfbof.data.datasets import Dataset, locate
from rfbof.experiment.config import RandomClasses
from rfbof.experiment.plan import ConfigSource, load_plan, shipped_folder
from rfbof.experiment.tasks import open_dataset
from rfbof.models.method import Method, Part

PRESETS = ("fast", "default", "best")
TYPES = [kind.model_fields["type"].default for kind in get_args(Part)]


class Recipe(NamedTuple):
    dataset: Dataset
    method: Method
    seed: int


def preset_path(command: str, preset: str) -> os.PathLike[str]:
    if preset not in PRESETS:
        raise RfbofError(f"Unknown preset '{preset}'. {suggest(preset, PRESETS)}")
    return shipped_folder() / "presets" / f"{command}-{preset}.yaml"


def choose(
    command: str,
    dataset: str | os.PathLike[str],
    preset: str | None,
    config: ConfigSource | None,
    method: str | None,
    overrides: Sequence[str],
) -> Recipe:
    """`method` names one of the config's methods or, without a config, a type with its default settings."""
    if preset and (config or method):
        raise RfbofError("Give a preset, or a config and method, but not both.")
    if config is None and method in TYPES:
        config = {"methods": {method: {"type": method}}}
    elif config is None and method not in (None, "fusion"):
        raise RfbofError(f"Unknown method '{method}'. {suggest(str(method), [*TYPES, 'fusion'])}")
    elif config is None:
        config, method = preset_path(command, preset or "default"), None
    plan = load_plan(config, overrides, locate(dataset))
    settings, methods = plan.base, plan.base.resolved_methods
    if settings.sweep or (settings.dataset and isinstance(settings.dataset.classes, RandomClasses)):
        raise RfbofError(
            f"`{command}` fits one model, so it cannot use a sweep or random classes. Fix each with --set."
        )
    if method is None and len(methods) > 1:
        raise RfbofError(f"The config has several methods. Choose one with --method: {', '.join(methods)}.")
    if method is not None and method not in methods:
        raise RfbofError(f"The config has no method '{method}'. {suggest(method, methods)}")
    return Recipe(open_dataset(settings.dataset, plan.folder), methods[method or next(iter(methods))], settings.seed)
