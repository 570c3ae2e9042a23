import cv2
import numpy as np
import pytest
import pywt

from rfbof import GlobalFeatures
from rfbof.data.sample import draw_sample
from rfbof.descriptors.colour import colour_histogram, colour_moments, to_hsi, wavelet_approximation
from rfbof.descriptors.edges import edge_directions, edge_histogram
from rfbof.descriptors.gabor import gabor_bank, gabor_moments
from rfbof.descriptors.patterns import pattern_histogram
from tests.twins import gabor_kernel

pytestmark = pytest.mark.kernels
BANK = gabor_bank(5, 6, 0.05, 0.4)
Y, X = np.indices((128, 128))


def plain(*colour):
    return np.full((8, 8, 3), colour, np.float32).transpose(2, 0, 1)


@pytest.mark.parametrize("wavelet", ["haar", "db2", "sym4", "bior2.2"])
def test_the_wavelet_step_is_half_of_pywavelets_approximation(wavelet):
    picture = cv2.resize(draw_sample("star", 0), (64, 64))
    expected = pywt.dwt2(picture.transpose(2, 0, 1).astype(float), wavelet, "periodization")[0].clip(0, 510) / 2
    inner = np.s_[:, 3:-3, 3:-3]
    assert wavelet_approximation(picture, 32, wavelet)[inner] == pytest.approx(expected[inner], abs=1e-3)


def test_hsi_follows_the_papers_formulas():
    red, green, blue = rgb = np.random.default_rng(0).uniform(0, 255, (3, 9, 9))
    angle = np.arccos(((red - green) + (red - blue)) / 2 / np.sqrt((red - green) ** 2 + (red - blue) * (green - blue)))
    hue = np.where(blue > green, 2 * np.pi - angle, angle) / (2 * np.pi)
    expected = np.stack([hue, 1 - 3 * rgb.min(axis=0) / rgb.sum(axis=0), rgb.mean(axis=0) / 255])
    assert to_hsi(rgb.astype(np.float32)) == pytest.approx(expected, abs=1e-5)
    assert to_hsi(plain(0, 0, 0))[:, 0, 0].tolist() == [0, 0, 0]
    assert to_hsi(plain(51, 51, 51))[:, 0, 0] == pytest.approx([0, 0, 0.2])


def test_colour_moments_and_histogram_of_half_green_half_blue():
    hsi = to_hsi(np.concatenate([plain(0, 255, 0), plain(0, 0, 255)], axis=2))
    assert colour_moments(hsi, (1, 1)) == pytest.approx([1 / 2, 1, 1 / 3, 1 / 6, 0, 0], abs=1e-6)
    assert colour_moments(hsi, (1, 2)) == pytest.approx([1 / 3, 1, 1 / 3, 0, 0, 0, 2 / 3, 1, 1 / 3, 0, 0, 0], abs=1e-6)
    expected = np.zeros((4, 2, 2))
    expected[[1, 2], 1, 0] = 0.5
    assert colour_histogram(hsi, (4, 2, 2)).tolist() == expected.ravel().tolist()


def test_the_bank_has_manjunath_and_mas_widths():
    assert [gabor.frequency for gabor in BANK[::6]] == pytest.approx([0.05, 0.0841, 0.1414, 0.2378, 0.4], abs=1e-4)
    assert (BANK[-1].sigma_x, BANK[-1].sigma_y) == pytest.approx((1.8427, 1.8078), abs=1e-3)


@pytest.mark.parametrize("channel", range(30))
def test_a_grating_peaks_in_its_own_gabor_channel(channel):
    frequency, angle, _, _ = BANK[channel]
    means = gabor_moments(np.cos(2 * np.pi * frequency * (X * np.cos(angle) + Y * np.sin(angle))), BANK)[::2]
    assert means.argmax() == channel
    assert 0.4 < means[channel] < 0.51  # Half the amplitude, less what the mirrored border turns away.


def test_gabor_moments_match_direct_convolution():
    picture = cv2.resize(draw_sample("rings", 0)[..., 1], (128, 128)).astype(np.float32) / 255
    expected = []
    for kernel in (gabor_kernel(gabor, reach=4.5) for gabor in BANK):
        size = np.hypot(
            *(cv2.filter2D(picture, -1, part, borderType=cv2.BORDER_REFLECT) for part in (kernel.real, kernel.imag))
        )
        expected += [size.mean(), size.std()]
    assert gabor_moments(picture, BANK) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("block", "kind"),
    [
        ([[0, 90], [0, 90]], 0),
        ([[0, 0], [90, 90]], 1),
        ([[90, 45], [45, 0]], 2),
        ([[45, 90], [0, 45]], 3),
        ([[90, 0], [0, 90]], 4),
    ],
)
def test_each_edge_type_fills_its_own_bin(block, kind):
    assert edge_histogram(np.tile(np.float32(block), (64, 64)), 11).tolist() == np.tile(np.eye(5)[kind], 16).tolist()


def test_a_vertical_step_fills_only_the_vertical_bins_of_its_column():
    expected = np.zeros((4, 4, 5))
    expected[:, 1, 0] = 1 / 16
    assert edge_histogram(np.float32(X > 40) * 5.5, 11).tolist() == expected.ravel().tolist()
    assert not edge_histogram(np.float32(X > 40) * 5.4, 11).any()


def test_edge_directions_follow_the_stronger_gradient_and_are_smoothed():
    flat, brighter_right, richer_above = np.zeros((128, 128), np.float32), np.float32(X > 60), np.float32(Y < 60)
    assert edge_directions(brighter_right, flat, 0).tolist() == np.eye(8)[0].tolist()
    assert edge_directions(flat, richer_above, 0).tolist() == np.eye(8)[6].tolist()
    assert edge_directions(brighter_right, flat, 1) == pytest.approx(np.array([1, 1, 0, 0, 0, 0, 0, 1]) / 3)
    assert not edge_directions(flat, flat, 1).any()


def test_the_two_gradients_have_their_own_thresholds():
    strong_and_weak, flat = np.float32(X > 30) * 0.8 - np.float32(X > 90) * 0.2, np.zeros((128, 128), np.float32)
    assert edge_directions(strong_and_weak, flat, 0)[[0, 4]].tolist() == [0.5, 0.5]
    assert edge_directions(flat, strong_and_weak, 0)[[0, 4]].tolist() == [1, 0]


def test_switching_a_group_off_removes_just_its_columns():
    pictures, full = [draw_sample("grid", 0)], GlobalFeatures()
    kept = [not name.startswith("gabor") for name in full.get_feature_names_out()]
    assert np.array_equal(GlobalFeatures(weights={"gabor": 0}).transform(pictures), full.transform(pictures)[:, kept])


def test_patterns_match_a_slow_twin_and_ignore_a_turn():
    grey = np.random.default_rng(0).integers(256, size=(9, 11), dtype=np.uint8)
    padded = np.pad(grey.astype(int), 1, "symmetric")
    around = [(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)]
    gaps = np.array([padded[1 + y :][:9, 1 + x :][:, :11] - grey for y, x in around])

    def arc(bits):
        return np.where((bits != np.roll(bits, 1, axis=0)).sum(axis=0) <= 2, bits.sum(axis=0), 9)

    codes = 20 * arc(gaps >= 0) + 2 * arc(abs(gaps) > abs(gaps).mean()) + (grey > grey.mean())
    assert pattern_histogram(grey, 1) == pytest.approx(np.bincount(codes.ravel(), minlength=200) / grey.size)
    assert pattern_histogram(np.rot90(grey).copy(), 4) == pytest.approx(pattern_histogram(grey, 4), abs=0.011)
