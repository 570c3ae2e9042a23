"""The one image reader: any supported file or array becomes the upright 8-bit picture that a viewer shows."""

import io
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from rfbof.core.errors import RfbofError

MAX_PIXELS = 250_000_000
MAX_ENLARGEMENT, LEAST_ENLARGED_SIDE = 3, 16
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "HEIF", "PPM", "JPEG2000", "AVIF")

pillow_heif.register_heif_opener(thumbnails=False)
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


@dataclass(frozen=True)
class Mirrored:
    """Another source, flipped left to right."""

    original: "Source"


Source = str | os.PathLike[str] | np.ndarray | Image.Image | Mirrored


class UnreadableImage(RfbofError):
    pass


def image_name(source: Source, position: int) -> str:
    if isinstance(source, Mirrored):
        return image_name(source.original, position)
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"image {position}"


def _eight_bits(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    low, high = pixels.min(), pixels.max()
    full = 1 if pixels.dtype.kind in "fb" else 65535 if pixels.dtype.kind == "u" and pixels.itemsize == 2 else 255
    if not 0 <= low <= high <= full * 1.001:
        raise ValueError(f"its {pixels.dtype} values run from {low} to {high}, not within 0 to {full}")
    return cv2.convertScaleAbs(pixels.astype(np.uint16 if full > 1 else np.float32), alpha=255 / full)


def _from_array(pixels: np.ndarray) -> Image.Image:
    pixels = pixels[..., 0] if pixels.ndim == 3 and pixels.shape[2] == 1 else pixels
    if (
        pixels.dtype.kind not in "biuf"
        or not pixels.size
        or pixels.shape[2:] not in ((), (3,), (4,))
        or pixels.ndim < 2
    ):
        raise ValueError(f"it is {pixels.dtype} of shape {pixels.shape}, not (height, width), RGB or RGBA numbers")
    return Image.fromarray(_eight_bits(pixels))


def _plain(image: Image.Image) -> Image.Image:
    """Convert to grey or RGB, with alpha where there is transparency."""
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips at 255. It opens some 16-bit files as 32-bit.
        deep = np.asarray(image)
        wide = image.mode == "I" and 0 <= deep.min() <= deep.max() <= 65535
        pixels = _eight_bits(deep.astype(np.uint16) if wide else deep)
        if "transparency" in image.info:
            pixels[deep == image.info["transparency"]] = 255
        return Image.fromarray(pixels)
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        with suppress(ImageCms.PyCMSError):  # Viewers ignore a broken profile too.
            screen = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), screen, outputMode="RGB") or image
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * image.has_transparency_data
    return image if image.mode == mode else image.convert(mode)


def _pixels(image: Image.Image, max_side: int) -> np.ndarray:
    image = _plain(image)
    if (factor := max(image.size) // (2 * max_side)) > 1:
        image = image.reduce(factor)
    if image.mode.endswith("A"):
        white = Image.new(image.mode[:-1], image.size, "white")
        white.paste(image, mask=image)
        image = white
    return np.asarray(image)


def _decode(path: Path, max_side: int) -> np.ndarray:
    if not path.is_file():
        raise ValueError("it is a folder" if path.is_dir() else "there is no such file")
    if not path.stat().st_size:
        raise ValueError("the file is empty")
    with Image.open(path, formats=FORMATS) as image:
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        # JPEG decodes straight to a half, a quarter or an eighth. Twice the final size keeps the resize smooth.
        scale = 2 * max_side / max(image.size)
        image.draft(None, (max(1, int(image.width * scale)), max(1, int(image.height * scale))))
        ImageOps.exif_transpose(image, in_place=True)
        return _pixels(image, max_side)


def read_image(source: Source, max_side: int, *, enlarge: bool = False) -> np.ndarray:
    """Return a (height, width) grey or (height, width, 3) RGB uint8 picture, no side longer than `max_side`.

    With `enlarge`, a smaller picture is scaled towards that side, by three times at most. Arrays are grey, RGB or
    RGBA, and hold uint8, uint16, or floats from 0 to 1.
    """
    if isinstance(source, Mirrored):
        return cv2.flip(read_image(source.original, max_side, enlarge=enlarge), 1)
    try:
        if isinstance(source, str | os.PathLike):
            pixels = _decode(Path(source), max_side)
        elif isinstance(source, Image.Image):
            pixels = _pixels(ImageOps.exif_transpose(source), max_side)
        else:
            pixels = _pixels(_from_array(np.asarray(source)), max_side)
    except MemoryError:
        raise
    except Exception as error:  # Decoders report a broken file as almost anything.
        reason = str(error)
        if isinstance(error, Image.DecompressionBombError | Image.DecompressionBombWarning):
            reason = f"it is over the limit of {MAX_PIXELS // 10**6} megapixels"
        elif isinstance(error, UnidentifiedImageError):
            reason = "it is not in a supported format (JPEG, PNG, TIFF, BMP, WebP, GIF, HEIC, AVIF, PNM, JPEG 2000)"
        name = os.fspath(source) if isinstance(source, str | os.PathLike) else "An image"
        raise UnreadableImage(f"{name} cannot be read: {reason.rstrip('.')}.") from error
    height, width = pixels.shape[:2]
    scale = max_side / max(height, width)
    if scale < 1 or (enlarge and scale > 1 and min(height, width) >= LEAST_ENLARGED_SIDE):
        scale = min(scale, MAX_ENLARGEMENT)
        size = max(1, round(width * scale)), max(1, round(height * scale))
        return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    return pixels


def to_grey(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def to_rgb(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
