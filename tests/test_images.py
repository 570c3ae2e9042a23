import io
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms, ImageDraw, JpegImagePlugin

from rfbof import RfbofWarning
from rfbof.data.folders import find_images
from rfbof.data.images import Reader, Reading, UnreadableImage, read_image, to_rgb

RGB = cv2.resize(np.uint8([[[200, 30, 30], [30, 200, 30]], [[30, 30, 200], [220, 220, 40]]]), (64, 48))
GREY = RGB[..., 0]


def save(image, name, form=None, **options):
    """Without registering a HEIF plugin, which would hide a reader that depends on one."""
    if name.endswith((".heic", ".hif")):
        pillow_heif.from_pillow(image).save(name, **options)
    else:
        image.save(name, form, **options)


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
        ("a.hif", "HEIF", "RGB", 4),
        ("a.mpo", "MPO", "RGB", 4),
        ("a.jpf", "JPEG2000", "RGB", 0),
        ("a.avif", "AVIF", "RGB", 4),
        ("a.ppm", "PPM", "RGB", 0),
        ("A.JPG", "JPEG", "RGB", 4),
        ("a.jpeg", "JPEG", "CMYK", 4),
        ("png.jpg", "PNG", "RGB", 0),
        ("a.tiff", "TIFF", "CMYK", 0),
        ("a.png", "PNG", "P", 20),
        ('é, "猫".png', "PNG", "RGBA", 0),
    ],
)
def test_formats(name, form, mode, tolerance):
    save(Image.fromarray(RGB).convert(mode), name, form)
    assert find_images(Path()) == [name]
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
    save(Image.fromarray(np.rot90(RGB)), name, exif=exif.tobytes())
    assert_shows(name, RGB, 4)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_laid_on_white(mode):
    pixels = np.zeros((20, 20, 4), np.uint8)
    pixels[:10, :, 3] = 255
    Image.fromarray(pixels).convert(mode).save("a.png")
    assert_shows("a.png", 255 - pixels[..., 3])


@pytest.mark.parametrize(
    "array", [RGB, RGB / 255, RGB * 1.0, RGB.astype(np.uint16) * 257, RGB.astype(int), Image.fromarray(RGB)]
)
def test_arrays(array):
    assert_shows(array, RGB)


@pytest.mark.parametrize("array", [np.full((5, 5), np.nan), np.zeros((3, 9, 9)), np.zeros(5), np.array([["a"]])])
def test_arrays_that_are_no_picture_are_refused(array):
    with pytest.raises(UnreadableImage, match=r"NaN|of shape"):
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
    ("shape", "expected"), [((100, 200), (150, 300)), ((20, 30), (60, 90)), ((4, 4), (4, 4)), ((1, 9000), (1, 9000))]
)
def test_enlarging_has_limits(shape, expected):
    assert read_image(np.zeros(shape, np.uint8), 300, enlarge=True).shape == expected


STORED = {
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize(
    "upright",
    [GREY, RGB, GREY * np.uint16(257), RGB * np.uint16(257), np.float32(GREY / 255)],
    ids=lambda a: f"{a.dtype}-{a.ndim}",
)
def test_an_uncompressed_tiff_is_turned_upright(upright, orientation):
    tifffile.imwrite("a.tif", STORED[orientation](upright), extratags=[(274, "H", 1, orientation)])
    assert_shows("a.tif", RGB if upright.ndim == 3 else GREY)
    if upright.dtype == np.uint8:
        assert_shows(Image.open("a.tif"), upright)


@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_of_other_formats(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(STORED[orientation](RGB)).save("a.png", exif=exif)
    assert_shows("a.png", RGB)


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.webp"])
@pytest.mark.parametrize("exif", [b"not a table", b"II*\0\xff\xff\xff\x7f", b"MM\0*\0\0\0\x08\0\x09\x01\x12"])
def test_damaged_exif_is_ignored(name, exif):
    Image.fromarray(RGB).save(name, exif=b"Exif\0\0" + exif)
    assert_shows(name, RGB, 4)


def swapped_profile():
    """sRGB with its red and green primaries exchanged, so the right colours are known without a colour library."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"swap").replace(b"gXYZ", b"rXYZ").replace(b"swap", b"gXYZ")


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.webp", "a.heic"])
def test_an_rgb_profile_is_applied(name):
    save(Image.fromarray(RGB), name, icc_profile=swapped_profile())
    assert_shows(name, RGB[..., [1, 0, 2]], 4)


@pytest.mark.parametrize(
    "profile", [b"broken", ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()], ids=len
)
def test_a_broken_profile_or_srgb_changes_nothing(profile):
    Image.fromarray(RGB).save("a.png", icc_profile=profile)
    assert_shows("a.png", RGB)


def test_a_tiffs_further_pages_are_mentioned_but_a_preview_is_not(recwarn):
    with tifffile.TiffWriter("preview.tif") as file:
        file.write(GREY)
        file.write(GREY[::2, ::2], subfiletype=1)
    assert_shows("preview.tif", GREY)
    assert not recwarn
    tifffile.imwrite("stack.tif", np.stack([GREY, 255 - GREY]))
    with pytest.warns(RfbofWarning, match="stack.tif has several pages, and only the first page is read"):
        assert_shows("stack.tif", GREY)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("inks", [(255, 255), (240, 240), (0, 0), (128, 128), (255, 0)], ids=str)
def test_what_is_drawn_on_a_transparent_ground_stays_visible(inks, mode):
    icon = Image.new("RGBA", (90, 40), (inks[0],) * 3 + (0,))
    for left, ink in zip((5, 50), inks, strict=True):
        ImageDraw.Draw(icon).rectangle((left, 5, left + 30, 35), outline=(ink,) * 3, width=3)
    icon.convert(mode).save("a.png")
    shown = to_rgb(read_image("a.png", 480)).astype(int)
    assert min(np.abs(shown[6, x] - shown[0, 0]).min() for x in (20, 65)) > 100


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((1000, 4000), (75, 300)), ((200, 5000), (75, 1875)), ((5000, 40), (5000, 40)), ((200, 180_000), (20, 18_000))],
)
@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_strip_keeps_its_height_within_a_bounded_area(name, shape, expected):
    if max(shape) < 65_000 or name == "a.png":
        Image.new("L", shape[::-1]).save(name)
        assert read_image(name, 300).shape == expected


def test_format_1_reads_pictures_as_it_was_trained_on_them():
    def old(source):
        return Reader(source).pixels(Reading(side=300, rules=1), 300)

    Image.fromarray(RGB).save("profile.png", icc_profile=swapped_profile())
    Image.fromarray(GREY.astype(np.int32) * 16).save("int32.tif")
    tifffile.imwrite("inverted.tif", GREY * np.uint16(257), photometric="miniswhite")
    assert old("profile.png").tolist() == RGB.tolist()
    assert old("inverted.tif").tolist() == old(GREY.astype(int)).tolist() == GREY.tolist()
    assert old("int32.tif").tolist() == old(GREY * np.uint16(16)).tolist() == np.rint(GREY * 16.0 / 257).tolist()
    assert old(np.zeros((200, 5000), np.uint8)).shape == (12, 300)
    assert old(np.dstack([GREY * 0 + 255] * 3 + [GREY])).min() == 255


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.jpg", "a.webp"])
def test_pillows_own_pixel_limit_does_not_apply(name, monkeypatch):
    Image.fromarray(RGB).save(name)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert_shows(name, RGB, 4)


def test_bytes_and_open_files_are_pictures():
    Image.fromarray(RGB).save("a.png")
    content = Path("a.png").read_bytes()
    with Path("a.png").open("rb") as file:
        for source in (content, bytearray(content), io.BytesIO(content), file, file):
            assert_shows(source, RGB)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("pixels", [GREY, GREY * np.uint16(16), RGB * np.uint16(16)], ids=["8", "grey", "colour"])
def test_a_cut_file_of_any_depth_is_named(name, pixels):
    cv2.imwrite(name, pixels)
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size // 2])
    with pytest.raises(UnreadableImage, match=name):
        read_image(name, 480)
