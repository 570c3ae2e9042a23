"""Drawing evidence over a picture."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from rfbof.core.errors import RfbofError
from rfbof.core.files import replacing
from rfbof.data.images import to_grey
from rfbof.methods.explain import Explanation

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}


def overlay(explanation: Explanation) -> np.ndarray:
    """The picture in dim grey, turning through red to yellow as the evidence for the class rises to its peak."""
    level = (explanation.heat / max(explanation.heat.max(), 1e-12)).clip(0, 1)
    colours = cv2.applyColorMap((60 + 180 * level).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    opacity = 0.7 * np.sqrt(level)[..., None]
    return ((1 - opacity) * 0.7 * to_grey(explanation.picture)[..., None] + opacity * colours).astype(np.uint8)


def save_heat_map(explanation: Explanation, path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise RfbofError(f"{path} should end in {', '.join(FORMATS)}.")
    encoded = io.BytesIO()
    Image.fromarray(overlay(explanation)).save(encoded, FORMATS[path.suffix.lower()])
    with replacing(path) as file:
        file.write(encoded.getvalue())
