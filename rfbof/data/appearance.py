"""What a viewer does to stored pixels: colour profiles, and a ground behind what is transparent."""

import io
from contextlib import suppress
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageCms

WHITE, BLACK, GREY = 255, 0, 128
LEAST_CONTRAST = 32
MOST_HIDDEN = 0.25  # Of a drawing's outline.


def plain(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Convert to grey or RGB, with alpha where there is transparency."""
    if image.mode == "CMYK" and profile:
        with suppress(ImageCms.PyCMSError):  # Viewers ignore a broken profile too.
            screen = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), screen, outputMode="RGB") or image
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        mode += "A"
    return image if image.mode == mode else image.convert(mode)


@lru_cache(maxsize=32)
def _to_srgb(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    """Nothing for a profile that is broken, is not for RGB, or is sRGB under another name."""
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), "RGB", "RGB")
    except ImageCms.PyCMSError:
        return None
    colours = (51 * np.indices((6, 6, 6), np.uint8)).reshape(3, 1, -1).T
    change = cv2.absdiff(np.asarray(transform.apply(Image.fromarray(colours))), colours)
    return transform if change.mean() > 0.5 else None


def in_srgb(pixels: np.ndarray, profile: bytes | None) -> np.ndarray:
    if profile and pixels.ndim == 3 and (transform := _to_srgb(profile)):
        return np.asarray(transform.apply(Image.fromarray(pixels)))
    return pixels


def contrasting_ground(image: Image.Image) -> int:
    """White, unless much of the outline of what is drawn would vanish on it."""
    pixels = np.asarray(image)
    alpha = np.ascontiguousarray(pixels[..., -1])
    edge = alpha - cv2.erode(alpha, np.ones((3, 3), np.uint8))
    colours = pixels[edge > 0, :-1].astype(int)
    weights = edge[edge > 0]
    hidden = {}
    for ground in (WHITE, BLACK, GREY):
        vanishes = np.abs(colours - ground).max(axis=1) < LEAST_CONTRAST
        hidden[ground] = weights[vanishes].sum()
        if hidden[ground] <= MOST_HIDDEN * weights.sum():
            return ground
    return min(hidden, key=hidden.__getitem__)


def on_ground(image: Image.Image, level: int) -> Image.Image:
    mode = image.mode.removesuffix("A")
    ground = Image.new(mode, image.size, (level,) * len(mode))
    ground.paste(image, mask=image)
    return ground
