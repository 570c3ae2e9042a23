"""Drawing evidence over a picture."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw

from rfbof.core.errors import RfbofError
from rfbof.core.files import replacing
from rfbof.data.images import to_grey
from rfbof.methods.explain import Explanation

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}
LEAST_WIDTH, SCALE_HEIGHT, BAR_HEIGHT, MARGIN = 128, 34, 10, 5


def _tinted(grey: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Dim grey, turning through red to yellow as the level rises from 0 to 1."""
    colours = cv2.applyColorMap((60 + 180 * level).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    opacity = 0.75 * level[..., None] ** 0.75
    return ((1 - opacity) * 0.7 * grey[..., None] + opacity * colours).astype(np.uint8)


def overlay(explanation: Explanation) -> np.ndarray:
    """The picture, tinted where there is evidence. Weak evidence stays faint, even where it is the strongest."""
    return _tinted(to_grey(explanation.picture), (explanation.heat / explanation.strong).clip(0, 1))


def with_scale(tinted: np.ndarray) -> Image.Image:
    """Below the picture, a bar of the tints from no evidence to strong."""
    height, width = tinted.shape[:2]
    page = Image.new("RGB", (max(width, LEAST_WIDTH), height + SCALE_HEIGHT), "white")
    page.paste(Image.fromarray(tinted), ((page.width - width) // 2, 0))
    levels = np.tile(np.linspace(0, 1, page.width - 2 * MARGIN), (BAR_HEIGHT, 1))
    page.paste(Image.fromarray(_tinted(np.full(levels.shape, 128), levels)), (MARGIN, height + MARGIN))
    pen = ImageDraw.Draw(page)
    baseline = page.height - MARGIN
    for text, x, anchor in (
        ("none", MARGIN, "ls"),
        ("evidence", page.width / 2, "ms"),
        ("strong", page.width - MARGIN, "rs"),
    ):
        pen.text((x, baseline), text, fill="black", anchor=anchor, font_size=11)
    return page


def save_heat_map(explanation: Explanation, path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise RfbofError(f"{path} should end in {', '.join(FORMATS)}.")
    encoded = io.BytesIO()
    with_scale(overlay(explanation)).save(encoded, FORMATS[path.suffix.lower()])
    with replacing(path) as file:
        file.write(encoded.getvalue())
