"""The edits by which people and their tools make copies of a picture."""

import io
import string
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps


def crop(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    kept = rng.uniform(0.65, 0.9)
    left, top = rng.uniform(0, 1 - kept, 2)
    box = np.array([left, top, left + kept, top + kept]) * (2 * picture.size)
    return picture.crop(box.astype(int).tolist())


def turn(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    return picture.rotate(rng.choice([-1, 1]) * rng.uniform(3, 30), Image.Resampling.BILINEAR)


def mirror(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    return ImageOps.mirror(picture)


def expose(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    return ImageEnhance.Brightness(picture).enhance(rng.choice([0.5, 0.7, 1.3, 1.6]))


def recompress(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    file = io.BytesIO()
    picture.resize((picture.width * 3 // 4, picture.height * 3 // 4)).save(file, "JPEG", quality=30)
    return Image.open(file)


EDITS = (crop, turn, mirror, expose, recompress)


def crop_to_quarter(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    left, top = rng.uniform(0, 0.5, 2)
    box = np.array([left, top, left + 0.5, top + 0.5]) * (2 * picture.size)
    return picture.crop(box.astype(int).tolist())


def turn_right_angle(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    return picture.rotate(rng.choice([90, 270]), expand=True)


def turn_30_degrees(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    return picture.rotate(rng.choice([-30, 30]), Image.Resampling.BILINEAR, expand=bool(rng.integers(2)))


def halve_and_recompress(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    file = io.BytesIO()
    picture.reduce(2).save(file, "JPEG", quality=30)
    return Image.open(file)


def screenshot(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    """A 1280×800 window of text, in which the picture is 320 to 640 pixels long."""
    window = Image.new("RGB", (1280, 800), "white")
    draw = ImageDraw.Draw(window)
    draw.rectangle((0, 0, 1280, 60), fill=(50, 54, 60))
    draw.rectangle((0, 60, 200, 800), fill=(228, 232, 238))
    for top in range(80, 780, 26):
        words = ("".join(rng.choice(list(string.ascii_lowercase), size)) for size in rng.integers(2, 9, 24))
        draw.text((220, top), " ".join(words)[: rng.integers(40, 130)], fill="black", font_size=15)
    shown = ImageOps.contain(picture, (int(rng.integers(320, 641)),) * 2)
    window.paste(shown, (int(rng.integers(210, 1270 - shown.width)), int(rng.integers(70, 790 - shown.height))))
    return window


# What `search` and `duplicates` are measured on.
HARD_EDITS = (crop_to_quarter, turn_right_angle, turn_30_degrees, mirror, halve_and_recompress, screenshot)


def _scaled(gains: tuple[float, ...]) -> Callable[[Image.Image], Image.Image]:
    return lambda picture: Image.fromarray((np.asarray(picture) * gains).clip(0, 255).astype(np.uint8))


def _repainted(factor: complex) -> Callable[[Image.Image], Image.Image]:
    """Multiplies Cb + i Cr in the most colourful eighth of a picture."""

    def repaint(picture: Image.Image) -> Image.Image:
        planes = np.array(picture.convert("YCbCr"), float)
        colour = (planes[..., 1:] - 128) @ [1, 1j]
        colour[abs(colour) >= np.quantile(abs(colour), 7 / 8)] *= factor
        planes[..., 1], planes[..., 2] = 128 + colour.real, 128 + colour.imag
        return Image.frombytes("YCbCr", picture.size, planes.clip(0, 255).astype(np.uint8).tobytes()).convert("RGB")

    return repaint


# These make copies, and the others do not.
TONES = {
    "grey": ImageOps.grayscale,
    "sepia": lambda picture: ImageOps.colorize(picture.convert("L"), "black", "white", mid=(180, 110, 40)),
    "saturated": lambda picture: ImageEnhance.Color(picture).enhance(1.6),
    "darker": _scaled((0.6, 0.6, 0.6)),
    "warmer": _scaled((1, 0.9, 0.7)),
}
REPAINTS = {"a part in another hue": _repainted(np.exp(2j * np.pi / 3)), "a part in no colour": _repainted(0)}
