"""The edits by which people and their tools make copies of a picture."""

import io

import numpy as np
from PIL import Image, ImageEnhance, ImageOps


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
