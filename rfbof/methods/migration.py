"""The content of a format 1 model or index, rewritten as today's format has it."""

from typing import Any

import numpy as np

from rfbof.methods.kinds import PARTS

Content = dict[str, Any]


def _part(part: Content) -> Content:
    if "settings" not in part:  # Whole-picture features were stored as their bare settings.
        return {"settings": part}
    return {key: value for key, value in part.items() if value is not None}  # Every codebook had `moments`.


def _encoder(encoder: Content) -> Content:
    parts = {name: _part(part) for name, part in encoder["parts"].items()}
    side = max(PARTS.parse(part["settings"]).side for part in parts.values())
    return {"reading": {"side": side, "rules": 1}, "parts": parts}


def _with_layout(holder: Content) -> Content:
    return holder | {"space": {"layout": holder["space"]["groups"], "scale": holder["space"]["scale"]}}


def _classifier(classifier: Content | None) -> Content | None:
    """Scores had their sharpness built in, and went through a plain softmax. A forest gave its shares of votes."""
    if not classifier or "intercept" not in classifier:
        return classifier
    ones = np.ones(len(classifier["intercept"]), np.float32)
    return _with_layout(classifier) | {"calibration": {"gains": ones, "offsets": 0 * ones}}


def from_format_1(content: Content) -> Content:
    content = content | {"encoder": _encoder(content["encoder"]), "classifier": _classifier(content["classifier"])}
    return _with_layout(content) if "space" in content else content
