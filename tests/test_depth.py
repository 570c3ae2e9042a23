"""Deep pictures give what the same pictures give at 8 bits."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from sklearn.pipeline import make_pipeline

import rfbof as package
from rfbof.data.depth import extent, learn_range
from rfbof.data.images import PictureSettings, Reader, Reading, learn_ranges
from rfbof.data.sample import draw_sample
from tests.helpers import SMALL, labelled, refusal, rfbof, rows, write_config

DEPTHS = {
    "10 bits": lambda a: a * np.uint16(4),
    "12 bits": lambda a: a * np.uint16(16),
    "14 bits and an offset": lambda a: a * np.uint16(64) + np.uint16(2000),
    "16 bits": lambda a: a * np.uint16(257),
    "dim": lambda a: a + np.uint16(100),
    "int8": lambda a: (a - np.int16(128)).astype(np.int8),
    "int16": lambda a: a * np.int16(12) - np.int16(1024),
    "int32": lambda a: a.astype(np.int32),
    "uint32": lambda a: a * np.uint32(2**24),
    "float32": lambda a: a * np.float32(3) - 200,
    "faint float64": lambda a: a * 1e-7,
}


def picture(shape, number, in_colour=False):
    """With black and white in it, so that the range of any few is the whole range."""
    pixels = draw_sample(shape, number)
    pixels[:3, :3], pixels[:3, -3:] = 0, 255
    return pixels if in_colour else pixels[..., 1].copy()


def read_together(sources):
    reading = Reading(side=480, ranges=learn_ranges(sources, PictureSettings()))
    return np.array([Reader(source).pixels(reading, 480) for source in sources])


@pytest.mark.parametrize("form", ["array", "grey", "colour", "planes", "big-endian", "deflated"])
@pytest.mark.parametrize("depth", DEPTHS)
def test_every_depth_and_form_reads_as_8_bits_do(depth, form):
    originals = [picture("star", number, in_colour=form in ("colour", "planes")) for number in range(3)]
    sources = [DEPTHS[depth](original) for original in originals]
    options = {
        "colour": {"photometric": "rgb"},
        "planes": {"photometric": "rgb", "planarconfig": "separate"},
        "big-endian": {"byteorder": ">"},
        "deflated": {"compression": "zlib"},
    }
    if form != "array":
        for number, values in enumerate(sources):
            stored = values.transpose(2, 0, 1) if form == "planes" else values
            tifffile.imwrite(f"{number}.tif", stored, **options.get(form, {}))
        sources = ["0.tif", "1.tif", "2.tif"]
    assert np.array_equal(read_together(sources), originals)


@pytest.mark.parametrize("name", ["a.png", "a.pnm", "a.jp2"])
@pytest.mark.parametrize("in_colour", [False, True])
def test_12_bits_in_other_formats(name, in_colour):
    original = picture("star", 0, in_colour)
    stored = original[..., ::-1] if in_colour else original
    cv2.imwrite(name, stored * np.uint16(16), [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000] if "jp2" in name else [])
    assert np.array_equal(read_together([name])[0], original)


@pytest.mark.parametrize(
    "stored", [lambda a: ~a, lambda a: 4080 - a * np.uint16(16), lambda a: 1 - a / np.float32(255)]
)
def test_white_is_zero(stored):
    tifffile.imwrite("a.tif", stored(picture("star", 0)), photometric="miniswhite")
    assert np.array_equal(read_together(["a.tif"])[0], picture("star", 0))


def test_hot_pixels_missing_values_and_one_wild_picture_do_not_set_the_range():
    values = picture("star", 0) * np.float32(16)
    values[10::9, 10::9] = 65535
    values[40:50, 40:50], values[60:70, 60:70] = np.nan, np.finfo(np.float32).min
    assert extent(values) == (0, 4080)
    assert learn_range("uint16", [(100, 3000)] * 9 + [(50, 4000), (0, 65535)]) == (0, 4000)


def test_pictures_that_fill_their_type_keep_its_range():
    assert learn_range("float", [(0.1, 0.8)]) == (0, 1)
    assert learn_range("uint16", [(900, 60_000)]) == (0, 65535)


def dataset(name, convert):
    for part, numbers in (("train", range(6)), ("test", range(6, 10))):
        for shape in ("grid", "rings", "star"):
            Path(name, part, shape).mkdir(parents=True)
            for number in numbers:
                tifffile.imwrite(Path(name, part, shape, f"{number}.tif"), convert(picture(shape, number)))
    return name


def test_train_run_index_and_pipelines_give_what_8_bits_give():
    def answers(name):
        queries = labelled(f"{name}/test")[0]
        rfbof("train", name, "-o", "model", "--preset", "fast", "--no-estimate")
        rfbof("run", write_config(dataset={"path": name}, splits=None), "--out", "out")
        rfbof("index", f"{name}/train", "-o", "index", "--fresh")
        pipeline = make_pipeline(package.DenseSIFT(8), package.KMeansCodebook(9)).fit(*labelled(f"{name}/train"))
        return (
            package.load("model").predict_proba(queries).tolist(),
            rows(Path("out/predictions.csv")),
            [row["distance"] for row in rows(rfbof("search", "index", *queries).stdout)],
            pipeline.transform(queries).tolist(),
            package.GlobalFeatures(32).fit_transform(iter(queries)).tolist(),
        )

    assert answers(dataset("deep", DEPTHS["dim"])) == answers(dataset("plain", lambda a: a))


def test_an_answer_does_not_depend_on_what_is_predicted_beside_it():
    model = package.train(dataset("deep", DEPTHS["12 bits"]), preset="fast", estimate=False)
    dim, glaring = picture("star", 20) * np.uint16(4), picture("grid", 20) * np.uint16(257)
    assert model.transform([dim, glaring])[0].tolist() == model.transform([dim])[0].tolist()
    assert model.transform([dim]).tolist() == model.transform([np.rint(dim / 16).astype(np.uint8)]).tolist()


def test_a_setting_fixes_the_range():
    options = (
        "train",
        dataset("deep", DEPTHS["12 bits"]),
        "-o",
        "model",
        "--config",
        write_config(methods={"a": SMALL["methods"]["tn"]}),
    )
    rfbof(*options, "--no-estimate", "--set", "pictures.range=[-100, 9000]")
    assert dict(package.load("model").encoder.reading.ranges)["uint16"] == (-100, 9000)
    assert "[lowest, highest]" in refusal(*options, "--set", "pictures.range=[9, 1]")


@pytest.mark.parametrize("depth", ["12 bits", "int16", "float32"])
@pytest.mark.parametrize("in_colour", [False, True])
def test_lzw(depth, in_colour):
    original = picture("star", 0, in_colour)
    stored = DEPTHS[depth](original[..., ::-1] if in_colour else original)
    cv2.imwrite("a.tif", stored, [cv2.IMWRITE_TIFF_COMPRESSION, cv2.IMWRITE_TIFF_COMPRESSION_LZW])
    assert np.array_equal(read_together(["a.tif"])[0], original)


def test_bands_of_light_are_not_taken_for_alpha():
    original = picture("star", 0, in_colour=True)
    bands = np.dstack([original, original]) * np.uint16(16)
    for count in (2, 5):
        tifffile.imwrite(f"{count}.tif", bands[..., :count], photometric="minisblack", planarconfig="contig")
    assert np.array_equal(read_together(["2.tif"])[0], original * [1, 1, 0])
    with pytest.raises(package.RfbofError, match="has 5 channels"):
        read_together(["5.tif"])
