"""The one picture reader: any source becomes the upright 8-bit picture that a viewer shows, at the size wanted."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Annotated, Literal, Self

import cv2
import numpy as np
from PIL import ExifTags, Image
from pydantic import Field, FiniteFloat, model_validator

from rfbof.core.errors import RfbofError
from rfbof.core.schema import Count, Settings, within
from rfbof.core.threads import parallel_map
from rfbof.data import appearance, decoding, depth
from rfbof.data.decoding import Decoded, Size
from rfbof.data.sources import Source, as_source, open_source, source_name

MAX_SIDE = 8192
CHECKING_SIDE = 16
MAX_ENLARGEMENT, LEAST_ENLARGED_SIDE = 3, 16
STRIP_ASPECT = 4  # A longer picture is shrunk only as much as one of this shape and the same height,
STRIP_SQUARES = 4  # as long as it then has no more pixels than this many squares.
RANGE_PICTURES = 500  # More would not move a range that is learned.
TIME_TAGS = ExifTags.Base.DateTimeOriginal, ExifTags.Base.SubsecTimeOriginal
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
Ranges = tuple[tuple[depth.ValueType, tuple[FiniteFloat, FiniteFloat]], ...]
Side = Annotated[Count, Field(le=MAX_SIDE)]


class UnreadableImage(RfbofError):
    """A source that is missing, damaged or not a picture."""


class PictureSettings(Settings):
    range: tuple[FiniteFloat, FiniteFloat] | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("'range' should be [lowest, highest]")
        return self


class Reading(Settings):
    """How one method reads pictures. It is stored with the method, so that new pictures are read as the old were.

    `side` is the longest that any part asks for, and decides how small a JPEG is decoded. Under `rules` 1, which files
    of format 1 were trained with, 16 bits span 0 to 65,535, the ground is white, RGB profiles and WhiteIsZero are
    ignored, and a strip is shrunk like any picture.
    """

    side: Side
    ranges: Ranges = ()
    rules: Literal[1, 2] = 2

    def long_side(self, size: Size, max_side: int) -> int:
        """What `max_side` comes to for a picture of this size."""
        long, short = max(size), min(size)
        if self.rules == 1 or long <= max(max_side, STRIP_ASPECT * short):
            return max_side
        keeping_height = max_side / (STRIP_ASPECT * short)
        keeping_area = max_side * math.sqrt(STRIP_SQUARES / (long * short))
        return round(long * min(keeping_height, keeping_area, 1))


def _colours(decoded: Decoded, reading: Reading) -> np.ndarray:
    """A deep picture's values without alpha, and with white the highest."""
    values = np.asarray(decoded.content)
    if values.ndim == 3:
        values = values[..., :3] if values.shape[2] >= 3 else values[..., 0]
    if decoded.is_inverted and reading.rules > 1:
        return -values if values.dtype.kind == "f" else ~values
    return values


def _value_range(decoded: Decoded, colours: np.ndarray, reading: Reading) -> depth.Range:
    kind = depth.value_type(colours)
    is_16_bit_file = kind == "integer" and not decoded.is_array
    if reading.rules == 1 and (kind == "uint16" or (is_16_bit_file and within(colours, 2**16))):
        return 0, 65535
    return dict(reading.ranges).get(kind) or depth.own_range(colours)


def _from_deep(decoded: Decoded, reading: Reading) -> Image.Image:
    values = np.asarray(decoded.content)
    colours = _colours(decoded, reading)
    image = Image.fromarray(depth.to_bytes(colours, _value_range(decoded, colours, reading)))
    if decoded.transparent_value is not None:
        image.putalpha(Image.fromarray(values != decoded.transparent_value))
    elif values.shape[2:] in ((2,), (4,)):
        opaque = depth.CONVENTIONAL_TOP[depth.value_type(values)]
        alpha = values[..., -1]
        # A sensor's alpha may stop short of its container's top, as its colours do.
        image.putalpha(Image.fromarray(depth.to_bytes(alpha, (0, min(opaque, float(alpha.max()) or opaque)))))
    return image


def _upright(decoded: Decoded, reading: Reading) -> Image.Image:
    if isinstance(decoded.content, np.ndarray):
        image = _from_deep(decoded, reading)
    else:
        image = appearance.plain(decoded.content, decoded.profile)
    return image.transpose(TURNS[decoded.orientation]) if decoded.orientation in TURNS else image


def _opaque(image: Image.Image, reading: Reading) -> np.ndarray:
    if image.mode.endswith("A"):
        level = appearance.contrasting_ground(image) if reading.rules > 1 else appearance.WHITE
        image = appearance.on_ground(image, level)
    return np.asarray(image)


def _resized(pixels: np.ndarray, long_side: int, enlarge: bool) -> np.ndarray:
    height, width = pixels.shape[:2]
    scale = min(long_side / max(height, width), MAX_ENLARGEMENT)
    may_enlarge = enlarge and min(height, width) >= LEAST_ENLARGED_SIDE
    if scale == 1 or (scale > 1 and not may_enlarge):
        return pixels
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)


class Reader:
    """One source, decoded on first use and then served at any size."""

    def __init__(self, source: Source, position: int | None = None) -> None:
        self.source = source
        self.name = source_name(source, position)
        self._decoded: Decoded | None = None
        self._upright: dict[Reading, Image.Image] = {}
        self._opaque: dict[tuple[Reading, int], np.ndarray] = {}

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:  # Decoders report a broken file as almost anything.
            reason = getattr(error, "strerror", None) or str(error)
            raise UnreadableImage(f"{self.name} cannot be read: {reason.strip().rstrip('.')}.") from error

    def _decode(self, reading: Reading) -> Decoded:
        def long_side(size: Size) -> int:
            return reading.long_side(size, reading.side)

        # A large JPEG is decoded again for a method that shrinks it by another factor. Its pixels differ at each
        # factor, and no method's answers may depend on its company.
        last = self._decoded
        if last and last.shrink in (None, decoding.jpeg_shrink(last.size, long_side(last.size))):
            return last
        if file := open_source(self.source):
            with file:
                self._decoded = decoding.from_file(file, self.name, long_side)
        elif isinstance(self.source, Image.Image):
            self._decoded = decoding.from_pillow(self.source)
        else:
            self._decoded = decoding.from_array(np.asarray(self.source))
        return self._decoded

    def pixels(self, reading: Reading, max_side: int, enlarge: bool = False) -> np.ndarray:
        """A (height, width) grey or (height, width, 3) RGB uint8 picture, no side longer than `max_side`.

        A strip may be longer. With `enlarge`, a smaller picture is scaled towards that side, by three times at most.
        """
        with self._naming_failures():
            if reading not in self._upright:
                self._upright[reading] = _upright(self._decode(reading), reading)
            image = self._upright[reading]
            assert self._decoded
            long_side = reading.long_side(self._decoded.size, max_side)
            factor = max(max(image.size) // (2 * long_side), 1)
            if (reading, factor) not in self._opaque:
                self._opaque[reading, factor] = _opaque(image.reduce(factor) if factor > 1 else image, reading)
            pixels = _resized(self._opaque[reading, factor], long_side, enlarge)
            return appearance.in_srgb(pixels, self._decoded.profile) if reading.rules > 1 else pixels

    def area(self) -> int:
        """The whole picture's number of pixels, once it has been read."""
        assert self._decoded
        return math.prod(self._decoded.size)

    def time_taken(self) -> tuple[str, str]:
        """Once it has been read: the camera's date and time, and the fraction of that second. Either may be empty."""
        assert self._decoded
        if isinstance(image := self._decoded.content, Image.Image):
            with suppress(Exception):  # EXIF may be damaged in whatever way.
                tags = image.getexif().get_ifd(ExifTags.IFD.Exif)
                second, fraction = (str(tags.get(tag, "")).strip("\0 ") for tag in TIME_TAGS)
                return second, fraction.rstrip("0") or fraction[:1]
        return "", ""

    def check(self, reading: Reading) -> None:
        """Raise what `pixels` would, with less work."""
        with self._naming_failures():
            _upright(self._decode(reading), reading)

    def may_be_deep(self) -> bool:
        """Without decoding. A source that cannot be read is not."""
        with suppress(UnreadableImage), self._naming_failures():
            if file := open_source(self.source):
                with file:
                    return decoding.may_be_deep(file)
            return getattr(self.source, "dtype", None) != np.uint8
        return False

    def deep_values(self) -> np.ndarray | None:
        reading = Reading(side=MAX_SIDE)
        with self._naming_failures():
            decoded = self._decode(reading)
            return _colours(decoded, reading) if isinstance(decoded.content, np.ndarray) else None


def read_image(source: Source, max_side: int, *, enlarge: bool = False) -> np.ndarray:
    """One picture by itself, outside any method."""
    return Reader(as_source(source)).pixels(Reading(side=max_side), max_side, enlarge)


def learn_ranges(images: Sequence[Source], settings: PictureSettings) -> Ranges:
    """`Reading.ranges` for these training pictures."""
    if settings.range:
        return tuple((kind, settings.range) for kind in depth.CONVENTIONAL_TOP)

    def measure(source: Source) -> tuple[depth.ValueType, depth.Range] | None:
        with suppress(ValueError):  # The pass that describes an unreadable picture names it.
            if (values := Reader(source).deep_values()) is not None:
                return depth.value_type(values), depth.extent(values)
        return None

    stride = max(1, math.ceil(len(images) / RANGE_PICTURES))
    suspects = [source for source in images[::stride] if Reader(source).may_be_deep()]
    extents = defaultdict(list)
    for kind, extent in filter(None, parallel_map(measure, suspects, "measuring")):
        extents[kind].append(extent)
    return tuple((kind, depth.learn_range(kind, extents[kind])) for kind in sorted(extents))


def unreadable_images(paths: Sequence[Source]) -> dict[int, str]:
    """Decode every file at a small size. Return the position of each that fails, with the reason."""

    reading = Reading(side=CHECKING_SIDE)

    def problem(path: Source) -> str:
        try:
            Reader(path).check(reading)
        except UnreadableImage as error:
            return str(error)
        return ""

    problems = parallel_map(problem, paths, "checking")
    return {position: text for position, text in enumerate(problems) if text}


def to_grey(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def to_rgb(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def is_flat(pixels: np.ndarray) -> bool:
    """Whether it has one colour. The first row settles that for nearly every picture."""
    return bool((pixels[0] == pixels[0, 0]).all() and (pixels == pixels[0]).all())
