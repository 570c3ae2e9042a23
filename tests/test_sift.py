import cv2
import numpy as np
import pytest

from rfbof import DenseColour, DenseSIFT, RfbofError, dense_sift
from rfbof.data.sample import draw_sample
from rfbof.descriptors.local_colour import ColourExtractor
from rfbof.descriptors.sift import SIFTExtractor
from tests.helpers import scenery, unavailable
from tests.vlfeat import VLFeat

pytestmark = pytest.mark.kernels


def assert_matches_vlfeat(image, **settings):
    try:
        keypoints, expected = VLFeat().dense_sift(image, least_contrast=0, **settings)
    except OSError:
        unavailable("needs VLFeat: install Debian's libvlfeat1")
    frames, descriptors = dense_sift(image, **settings)
    place = {tuple(frame): i for i, frame in enumerate(keypoints[:, :3].tolist())}
    ours = [place[tuple(frame)] for frame in frames.tolist()]
    assert ours == sorted(ours)
    disputed = list(set(ours) ^ set(np.flatnonzero(keypoints[:, 3] >= 0.005)))
    assert keypoints[disputed, 3] == pytest.approx(0.005, rel=1e-3)
    assert (descriptors == expected[ours]).mean() >= 0.999
    assert np.abs(descriptors.astype(int) - expected[ours]).max() <= 2


@pytest.mark.parametrize("name", ["Faces", "Leopards", "accordion", "airplanes", "car_side", "minaret", "yin_yang"])
def test_real_pictures_match_vlfeat(caltech, name):
    assert_matches_vlfeat(cv2.imread(str(caltech / name / "image_0002.jpg"), cv2.IMREAD_GRAYSCALE))


@pytest.mark.parametrize(("step", "sizes"), [(3, (4, 6, 8, 10)), (1, (2,)), (5, (3, 7)), (2, (24, 5))])
@pytest.mark.parametrize("shape", [(96, 128), (127, 81)])
def test_other_settings_match_vlfeat(step, sizes, shape):
    assert_matches_vlfeat(cv2.resize(draw_sample("star", 0)[..., 1], shape), step=step, sizes=sizes)


def test_the_strongest_gradients_do_not_overflow():
    squares = np.indices((90, 90)) // 2
    assert_matches_vlfeat((255 * (squares[0] % 2)).astype(np.uint8), step=7, sizes=(2, 16))


def test_a_ramp_fills_one_orientation():
    _, descriptors = dense_sift(np.tile(np.arange(0, 240, 4, dtype=np.uint8), (60, 1)), sizes=[4])
    by_orientation = descriptors.reshape(-1, 8).sum(axis=0, dtype=int)
    assert by_orientation[0] > 100 * by_orientation[1:].sum()


@pytest.mark.parametrize("shape", [(1, 1), (12, 12), (2, 400), (400, 2), (0, 5)])
def test_a_picture_smaller_than_a_patch_has_no_descriptors(shape):
    frames, descriptors = dense_sift(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))
    assert (frames.shape, descriptors.shape) == ((0, 3), (0, 128))


def test_memory_layout_does_not_matter():
    view = draw_sample("grid", 1)[::-1, :, 0].T
    assert np.array_equal(dense_sift(view)[1], dense_sift(view.copy())[1])


@pytest.mark.parametrize(
    "arguments", [(np.zeros((50, 50)),), (np.zeros((50, 50, 3), np.uint8),), (np.zeros((50, 50), np.uint8), 0)]
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(RfbofError):
        dense_sift(*arguments)


def test_bags_are_computed_only_when_read(sample):
    bags = DenseSIFT().transform([sample / "star/00.png", "missing.png"])
    assert (len(bags), bags[0].shape) == (2, (96, 128))
    with pytest.raises(RfbofError, match=r"missing\.png"):
        bags[1]


def test_colour_cells_hold_opponent_means():
    picture = np.full((40, 40, 3), (200, 40, 60), np.uint8)
    picture[-1, -1] = 0
    descriptors, frames, _ = DenseColour(sizes=[4]).transform([picture])[0]
    assert frames[0].tolist() == [6, 6, 4]
    assert descriptors[0].reshape(16, 6) == pytest.approx(np.tile([100, 207.5, 157.5, 0, 0, 0], (16, 1)), abs=0.5)


@pytest.mark.kernels
@pytest.mark.parametrize("kind", [SIFTExtractor, ColourExtractor])
def test_half_mirrored_rows_are_those_of_the_mirrored_picture(kind):
    extractor = kind(step=4, sizes=(5,), half_mirrored=True)
    pixels = np.asarray(scenery(0))[:60, :60]  # The grid of 12×12 patches is symmetric.
    plain = extractor.describe(pixels)
    half = extractor.derive(plain).descriptors.reshape(12, 12, -1).astype(int)
    mirrored = extractor.describe(pixels[:, ::-1].copy()).descriptors.reshape(12, 12, -1)[:, ::-1]
    assert np.array_equal(half[:, ::2], plain.descriptors.reshape(12, 12, -1)[:, ::2])
    assert np.abs(half - mirrored)[:, 1::2].max() <= 2


@pytest.mark.kernels
def test_colour_descriptors_match_a_slow_twin():
    picture = np.asarray(scenery(1))[:50, :61]
    red, green, blue = np.pad(picture, ((9, 9), (9, 9), (0, 0)), "edge").astype(float).transpose(2, 0, 1)
    opponent = np.dstack([(red + green + blue) / 3, (red - green + 255) / 2, (red + green - 2 * blue + 510) / 4])
    descriptors, frames, _ = DenseColour(step=7, sizes=[2, 5]).transform([picture])[0]
    for descriptor, (x, y, size) in zip(descriptors, frames.tolist(), strict=True):
        size = int(size)
        left, top = (int(centre - 1.5 * size) + 9 - size // 2 for centre in (x, y))
        cells = opponent[top : top + 4 * size, left : left + 4 * size].reshape(4, size, 4, size, 3)
        expected = np.dstack([cells.mean(axis=(1, 3)), 2 * cells.std(axis=(1, 3))])
        assert descriptor == pytest.approx(expected.ravel(), abs=0.6)
