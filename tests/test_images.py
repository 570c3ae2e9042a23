import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, JpegImagePlugin

from rfbof.data.images import UnreadableImage, read_image, to_rgb

RGB = cv2.resize(np.uint8([[[200, 30, 30], [30, 200, 30]], [[30, 30, 200], [220, 220, 40]]]), (64, 48))
GREY = RGB[..., 0]


def assert_shows(source, expected, tolerance=0):
    assert np.abs(to_rgb(read_image(source, 480)).astype(int) - to_rgb(expected)).mean() <= tolerance


@pytest.mark.parametrize(
    ("name", "form", "mode", "tolerance"),
    [
        ("a.png", "PNG", "RGB", 0),
        ("a.tif", "TIFF", "RGB", 0),
        ("a.bmp", "BMP", "RGB", 0),
        ("a.webp", "WEBP", "RGB", 4),
        ("a.gif", "GIF", "RGB", 4),
        ("a.heic", "HEIF", "RGB", 4),
        ("A.JPG", "JPEG", "RGB", 4),
        ("a.jpeg", "JPEG", "CMYK", 4),
        ("png.jpg", "PNG", "RGB", 0),
        ("a.tiff", "TIFF", "CMYK", 0),
        ("a.png", "PNG", "P", 20),
        ('é, "猫".png', "PNG", "RGBA", 0),
    ],
)
def test_formats(name, form, mode, tolerance):
    Image.fromarray(RGB).convert(mode).save(name, form)
    assert_shows(name, RGB, tolerance)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
def test_sixteen_bits_are_rescaled(name):
    cv2.imwrite(name, GREY.astype(np.uint16) * 257)
    assert_shows(name, GREY)


def test_a_cameras_jpeg_with_a_second_frame():
    Image.fromarray(RGB).save("a.jpg", "MPO", save_all=True, append_images=[Image.new("RGB", (9, 9))])
    assert_shows("a.jpg", RGB, 4)


def test_sixteen_bit_colour():
    cv2.imwrite("a.png", RGB[..., ::-1].astype(np.uint16) * 257)
    assert_shows("a.png", RGB)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.heic"])
def test_exif_rotation(name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(RGB)).save(name, exif=exif.tobytes())
    assert_shows(name, RGB, 4)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_laid_on_white(mode):
    pixels = np.zeros((20, 20, 4), np.uint8)
    pixels[:10, :, 3] = 255
    Image.fromarray(pixels).convert(mode).save("a.png")
    assert_shows("a.png", 255 - pixels[..., 3])


@pytest.mark.parametrize("array", [RGB, RGB / 255, RGB.astype(np.uint16) * 257, RGB.astype(int), Image.fromarray(RGB)])
def test_arrays(array):
    assert_shows(array, RGB)


@pytest.mark.parametrize("array", [RGB * 1.0, RGB - 100.0, np.full((5, 5), np.nan), np.zeros((3, 9, 9)), np.zeros(5)])
def test_ambiguous_arrays_are_refused(array):
    with pytest.raises(UnreadableImage, match=r"values run from|of shape"):
        read_image(array, 480)


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda data: data[:-200], "truncated"),
        (lambda _: b"", "empty"),
        (lambda _: b"<html>", "not in a supported format"),
    ],
)
def test_broken_files_are_named(damage, reason):
    Image.fromarray(RGB).save("a.jpg", quality=98)
    Path("a.jpg").write_bytes(damage(Path("a.jpg").read_bytes()))
    with pytest.raises(UnreadableImage, match=rf"a\.jpg.*{reason}"):
        read_image("a.jpg", 16)


def test_a_50_megapixel_photo_is_decoded_at_reduced_size(monkeypatch):
    Image.new("L", (8660, 5774), 90).save("large.jpg")
    decoded, load = [], JpegImagePlugin.JpegImageFile.load
    monkeypatch.setattr(JpegImagePlugin.JpegImageFile, "load", lambda self: decoded.append(self.size) or load(self))
    assert read_image("large.jpg", 480).shape == (320, 480)
    assert max(decoded) == (1083, 722)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [16_000, 60_000])
def test_over_250_megapixels_is_refused_from_the_header(side):
    Image.new("1", (8, 8)).save("a.png")
    data = bytearray(Path("a.png").read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    Path("a.png").write_bytes(data)
    with pytest.raises(UnreadableImage, match="250 megapixels"):
        read_image("a.png", 480)


@pytest.mark.parametrize(
    ("shape", "expected"), [((100, 200), (150, 300)), ((20, 30), (60, 90)), ((4, 4), (4, 4)), ((1, 9000), (1, 300))]
)
def test_enlarging_has_limits(shape, expected):
    assert read_image(np.zeros(shape, np.uint8), 300, enlarge=True).shape == expected
