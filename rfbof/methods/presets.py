"""Choosing the one method that `train`, `index` or an estimator fits: a preset, a config's, or a type's defaults."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rfbof.core.errors import RfbofError, suggest
from rfbof.core.schema import explained, refuse_unknown_keys
from rfbof.data.opening import DatasetSettings, RandomClasses
from rfbof.methods.config_file import ConfigSource, read_config, shipped_folder
from rfbof.methods.kinds import PARTS
from rfbof.methods.method import FUSION, Method
from rfbof.methods.recipe import EXPERIMENT_KEYS, Recipe
from rfbof.methods.unread import refuse_unread

PRESETS = ("fast", "default", "best", "pretrained")
MANY_PICTURES = 20_000
# So many can fill more of the default's words.
FOR_MANY_PICTURES = "descriptors.max_sample=200000", "methods.default.parts.shape.words=256"


class Choice(NamedTuple):
    method: Method
    seed: int
    dataset: DatasetSettings | None
    folder: Path  # What the dataset's path is relative to.
    retrieval: Any  # As it was written.


def preset_path(command: str, preset: str) -> Path:
    if preset not in PRESETS:
        raise RfbofError(f"Unknown preset '{preset}'. {suggest(preset, PRESETS)}")
    return shipped_folder() / "presets" / f"{command}-{preset}.yaml"


def _only_method(methods: Mapping[str, Method], name: str | None) -> Method:
    if name is None and len(methods) > 1:
        raise RfbofError(f"The config has several methods. Choose one with --method: {', '.join(methods)}.")
    if name is not None and name not in methods:
        raise RfbofError(f"The config has no method '{name}'. {suggest(name, methods)}")
    return methods[name or next(iter(methods))]


def choose(
    command: str,
    preset: str | None = None,
    config: ConfigSource | None = None,
    method: str | None = None,
    overrides: Sequence[str] = (),
    dataset: Mapping[str, str] | None = None,
    n_pictures: int = 0,
) -> Choice:
    """`method` names one of the config's methods or, without a config, a type with its default settings.

    `n_pictures` is the size of the training set, once that is known.
    """
    if preset and (config or method):
        raise RfbofError("Give a preset, or a config and method, but not both.")
    if config is None:
        if method in PARTS.kinds:
            config = {"methods": {method: {"type": method}}}
        elif method in (None, FUSION):
            preset, method = preset or "default", None
            config = preset_path(command, preset)
            if (command, preset) == ("train", "default") and n_pictures >= MANY_PICTURES:
                overrides = [*FOR_MANY_PICTURES, *overrides]
        else:
            raise RfbofError(f"Unknown method '{method}'. {suggest(str(method), [*PARTS.kinds, FUSION])}")

    written = read_config(config, overrides, dataset)
    try:
        refuse_unknown_keys(written.keys, [*Recipe.model_fields, *EXPERIMENT_KEYS])
    except ValueError as error:
        raise RfbofError(str(error)) from None
    keys = {key: value for key, value in written.keys.items() if value is not None and key not in EXPERIMENT_KEYS}
    has_sweep = bool(written.keys.get("sweep"))
    retrieval = written.keys.get("retrieval") or {}
    if isinstance(keys.get("methods"), dict) and method in keys["methods"]:
        keys["methods"] = {method: keys["methods"][method]}  # The others may need code, or a network.
    with explained(keys):
        recipe = Recipe.model_validate(keys)
    if has_sweep or (recipe.dataset and isinstance(recipe.dataset.classes, RandomClasses)):
        raise RfbofError(
            f"`{command}` fits one model, so it cannot use a sweep or random classes. Fix each with --set."
        )
    chosen = _only_method(recipe.resolved_methods, method)
    refuse_unread([recipe])
    if not chosen.describes_any_picture:
        raise RfbofError(f"`{command}` is for new pictures, which given vectors cannot describe. Use `rfbof run`.")
    return Choice(chosen, recipe.seed, recipe.dataset, written.folder, retrieval)
