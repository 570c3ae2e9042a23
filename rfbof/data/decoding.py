"""Files, arrays and Pillow images, decoded to their stored values.

Pillow decodes what it can keep whole. It cuts deep colour to 8 bits and lacks many deep TIFFs, which go to tifffile
and OpenCV.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin

from rfbof.core.errors import FurtherPagesWarning, warn

MAX_PIXELS = 250_000_000
TOO_LARGE = f"it is over the limit of {MAX_PIXELS // 10**6} megapixels"
UNSUPPORTED = "it is not in a supported format (JPEG, PNG, TIFF, BMP, WebP, GIF, HEIC, AVIF, PNM, JPEG 2000)"
PLUGINS = ("Jpeg", "Png", "Tiff", "Bmp", "WebP", "Gif", "Ppm", "Jpeg2K", "Avif")
HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs", b"mif1", b"msf1")
HEAD_BYTES = 128
JPEG_SHRINKS = (8, 4, 2, 1)
WHITE_IS_ZERO, CMYK = 0, 5  # Photometric interpretations.
IN_PLANES = 2
ALPHA_SAMPLES = (1, 2)
Tag = ExifTags.Base
Size = tuple[int, int]
Tags = TiffImagePlugin.ImageFileDirectory_v2


@dataclass(frozen=True)
class Decoded:
    """A picture as it was stored: an 8-bit Pillow image, or an array of deep values with any alpha last."""

    content: Image.Image | np.ndarray
    size: Size  # Of the whole picture, even where a JPEG was decoded smaller.
    orientation: int = 1
    profile: bytes | None = None
    transparent_value: int | None = None
    is_inverted: bool = False
    is_array: bool = False
    shrink: int | None = None  # The factor at which a JPEG was decoded.


def jpeg_shrink(size: Size, long_side: int) -> int:
    """JPEG decodes straight to a half, a quarter or an eighth. Twice the final size keeps the resize smooth."""
    return next(factor for factor in JPEG_SHRINKS if factor == 1 or max(size) >= factor * 2 * long_side)


def _check_size(size: Size) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise ValueError(TOO_LARGE)


def _orientation(image: Image.Image) -> int:
    if image.format == "JPEG" and "exif" not in image.info and "xmp" not in image.info:
        return 1
    with suppress(Exception):  # Viewers show a picture whose EXIF is damaged, in whatever way.
        return int(image.getexif().get(Tag.Orientation, 1))
    return 1


def from_array(pixels: np.ndarray) -> Decoded:
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    has_picture_shape = pixels.ndim >= 2 and pixels.shape[2:] in ((), (3,), (4,))
    if pixels.dtype.kind not in "biuf" or not pixels.size or not has_picture_shape:
        raise ValueError(f"it is {pixels.dtype} of shape {pixels.shape}, not (height, width), RGB or RGBA numbers")
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    content = Image.fromarray(pixels) if pixels.dtype == np.uint8 else pixels
    return Decoded(content, (pixels.shape[1], pixels.shape[0]), is_array=True)


def from_pillow(image: Image.Image, size: Size | None = None, shrink: int | None = None) -> Decoded:
    image.load()
    orientation = _orientation(image)
    if not image.mode.startswith(("I", "F")):
        return Decoded(image, size or image.size, orientation, image.info.get("icc_profile"), shrink=shrink)
    values = np.asarray(image)
    if image.format == "PPM" and image.mode == "I":  # Pillow widens 16-bit PGM.
        values = values.astype(np.uint16)
    is_inverted = getattr(image, "tag_v2", {}).get(Tag.PhotometricInterpretation) == WHITE_IS_ZERO
    transparent = image.info.get("transparency")
    return Decoded(values, image.size, orientation, transparent_value=transparent, is_inverted=is_inverted)


def _with_opencv(file: BinaryIO) -> np.ndarray:
    file.seek(0)
    pixels = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("it is truncated, damaged, or of a kind that cannot be decoded")
    if pixels.ndim == 3 and pixels.shape[2] >= 3:
        pixels[..., :3] = pixels[..., 2::-1].copy()
    return pixels


def _from_values(pixels: np.ndarray, orientation: int, profile: bytes | None, is_inverted: bool = False) -> Decoded:
    size = pixels.shape[1], pixels.shape[0]
    _check_size(size)
    content = Image.fromarray(pixels) if pixels.dtype == np.uint8 else pixels
    return Decoded(content, size, orientation, profile, is_inverted=is_inverted)


def _tiff_pages(file: BinaryIO, head: bytes) -> list[Tags]:
    """The tags of the first page, and of the second if there is one."""
    header = head[:16] if head[2] == 43 else head[:8]  # 43 marks a BigTIFF.
    pages: list[Tags] = []
    offset = Tags(header).next
    while offset and len(pages) < 2:
        tags = Tags(header)
        file.seek(offset)
        tags.load(file)
        pages.append(tags)
        offset = tags.next
    return pages


def _is_deep(tags: Tags) -> bool:
    is_unsigned = set(tags.get(Tag.SampleFormat, (1,))) == {1}
    is_cmyk = tags.get(Tag.PhotometricInterpretation) == CMYK
    return not is_cmyk and (max(tags.get(Tag.BitsPerSample, (1,))) > 8 or not is_unsigned)


def _pillow_keeps_whole(tags: Tags) -> bool:
    if tags[Tag.ImageWidth] * tags[Tag.ImageLength] > (Image.MAX_IMAGE_PIXELS or MAX_PIXELS):
        return False  # Its limit belongs to the whole process, so it is not ours to raise.
    is_16_bit_grey = tags.get(Tag.BitsPerSample) == (16,) and tags.get(Tag.SampleFormat, (1,)) == (1,)
    return not _is_deep(tags) or (is_16_bit_grey and tags.get(Tag.SamplesPerPixel, 1) == 1)


def _colour_channels(values: np.ndarray, tags: Tags) -> np.ndarray:
    """A TIFF's further channels may be alpha, or other bands of light."""
    has_alpha = any(kind in ALPHA_SAMPLES for kind in tags.get(Tag.ExtraSamples, ()))
    n_channels = values.shape[2] if values.ndim == 3 else 1
    if n_channels == 2 and not has_alpha:
        return np.dstack([values, np.full_like(values[..., 0], values.min())])
    if n_channels > 4 or (n_channels == 4 and not has_alpha):
        raise ValueError(f"it has {n_channels} channels, and at most 3 can be described. Save the three that matter")
    return values


def _with_tifffile(file: BinaryIO, tags: Tags) -> np.ndarray | None:
    """None if it lacks the codec and OpenCV, which scrambles separate planes, can stand in."""
    import tifffile  # Slow to import, and seldom needed.

    is_in_planes = tags.get(Tag.PlanarConfiguration) == IN_PLANES and tags.get(Tag.SamplesPerPixel, 1) > 1
    file.seek(0)
    try:
        with tifffile.TiffFile(file) as tiff:
            values = tiff.pages.first.asarray(maxworkers=1)
    except (ValueError, NotImplementedError, ImportError) as error:
        if "imagecodecs" not in str(error) or is_in_planes:
            raise
        return None
    return _colour_channels(np.moveaxis(values, 0, -1) if is_in_planes else values, tags)


def _from_tiff(file: BinaryIO, head: bytes, name: str) -> Decoded:
    tags, *further = _tiff_pages(file, head) or [Tags()]
    if Tag.ImageWidth not in tags or Tag.ImageLength not in tags:
        raise ValueError("it is truncated or damaged")
    _check_size((tags[Tag.ImageWidth], tags[Tag.ImageLength]))
    is_preview = further and further[0].get(Tag.NewSubfileType, 0) & 1
    if further and not is_preview:
        warn(f"{name} has several pages, and only the first page is read.", FurtherPagesWarning)
    if _pillow_keeps_whole(tags):
        file.seek(0)
        with suppress(SyntaxError):  # A layout that Pillow has no mode for.
            return from_pillow(TiffImagePlugin.TiffImageFile(file))
    is_inverted = tags.get(Tag.PhotometricInterpretation) == WHITE_IS_ZERO
    profile = tags.get(Tag.InterColorProfile)
    if _is_deep(tags) and (values := _with_tifffile(file, tags)) is not None:
        return _from_values(values, tags.get(Tag.Orientation, 1), profile, is_inverted)
    return _from_values(_with_opencv(file), 1, profile, is_inverted)  # OpenCV turns a TIFF upright itself.


def _from_heif(file: BinaryIO) -> Decoded:
    import pillow_heif  # Only here, since it can clash with OpenCV's libraries, and is under the GPL.

    picture = pillow_heif.open_heif(file)
    _check_size(picture.size)
    return from_pillow(picture.to_pillow())


@cache
def _plugin(name: str) -> tuple[Any, Any]:
    """Pillow's opener for a format, and its test of a file's first bytes."""
    import_module(f"PIL.{name}ImagePlugin")
    return Image.OPEN[name.upper().replace("2K", "2000")]


def _open(file: BinaryIO, head: bytes) -> ImageFile.ImageFile | None:
    """Like `Image.open`, without Pillow's pixel limit. That belongs to the whole process, and ours is higher."""
    for plugin in PLUGINS:
        factory, accepts = _plugin(plugin)
        if accepts(head) is True:
            file.seek(0)
            with suppress(SyntaxError):
                return factory(file, "")
    file.seek(0)
    return None


def _has_deep_colour(image: ImageFile.ImageFile, head: bytes) -> bool:
    if image.mode not in ("RGB", "RGBA", "LA"):
        return False
    if image.format == "PNG":
        return head[24] == 16  # The header's bit depth.
    if image.format == "JPEG2000":
        box = head.find(b"ihdr")
        depth = head[box + 14] if box >= 0 else head[42]  # One less than the bits, in the header box or the stream.
        return depth & 0x7F >= 8
    if image.format == "PPM":
        decoder, _, _, arguments = image.tile[0]
        return decoder != "raw" and isinstance(arguments, tuple) and arguments[-1] > 255
    return False


def _is_tiff(head: bytes) -> bool:
    return head[:4] in TiffImagePlugin.PREFIXES


def may_be_deep(file: BinaryIO) -> bool:
    """From the header alone."""
    head = file.read(HEAD_BYTES)
    if _is_tiff(head):
        return any(map(_is_deep, _tiff_pages(file, head)))
    if head.startswith(b"\xff\xd8") or not (image := _open(file, head)):
        return False
    return image.mode.startswith(("I", "F")) or _has_deep_colour(image, head)


def from_file(file: BinaryIO, name: str, long_side: Callable[[Size], int]) -> Decoded:
    """`long_side` gives the longer side that a picture of some size will be shrunk to."""
    head = file.read(HEAD_BYTES)
    if not head:
        raise ValueError("the file is empty")
    if _is_tiff(head):
        return _from_tiff(file, head, name)
    is_heif = head[4:8] == b"ftyp" and head[8:12] in HEIF_BRANDS and b"avif" not in head[:40]
    if is_heif:
        file.seek(0)
        return _from_heif(file)
    try:
        image = _open(file, head)
    except Image.DecompressionBombError:  # WebP checks Pillow's limit as it opens.
        return _from_values(_with_opencv(file), 1, None)
    if image is None:
        raise ValueError(UNSUPPORTED)
    _check_size(size := image.size)
    if _has_deep_colour(image, head):
        return _from_values(_with_opencv(file), _orientation(image), image.info.get("icc_profile"))
    if image.format not in ("JPEG", "MPO"):
        return from_pillow(image)
    shrink = jpeg_shrink(size, long_side(size))
    image.draft(None, (max(1, size[0] // shrink), max(1, size[1] // shrink)))
    return from_pillow(image, size, shrink)
