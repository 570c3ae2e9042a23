"""Importing the libraries of the extra `pretrained`, with their telemetry off."""

import os
from importlib import import_module
from typing import Any

from rfbof.core.errors import RfbofError

# Each library reads its own once, as it is imported. ONNX Runtime's function for this acts too late.
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def library(name: str) -> Any:
    for variable, value in NO_TELEMETRY.items():
        os.environ.setdefault(variable, value)
    try:
        return import_module(name)
    except ImportError as error:
        raise RfbofError(
            f"A pretrained network needs {name.partition('.')[0]}. Install rfbof's 'pretrained' extra: in its folder, "
            "run pip install '.[pretrained]'."
        ) from error
