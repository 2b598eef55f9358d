import numpy as np
import pytest

from bandwise.simulators.optics import Optics
from bandwise.simulators.settings import DEFAULT_GRID_NM
from bandwise.simulators.slides import OD_STEP

SHAPE = 200, 301
MIDDLE = np.s_[90:110, 140:161]


@pytest.fixture
def optics():
    return Optics(SHAPE, 20, [0])


def frame(optics, light, density=0):
    """Of a grey filter."""
    amounts, out = np.full((1, *SHAPE), density / OD_STEP, np.int16), np.empty(SHAPE, np.uint16)
    optics.render(out, lambda nm: (amounts, np.ones((len(nm), 1))), light)
    return out.astype(float)


def test_dark_frames_have_the_offset_and_the_read_noise(optics):
    dark = frame(optics, [])
    assert dark.mean() == pytest.approx(100, abs=0.05)
    assert dark.var() == pytest.approx(1.5**2 + 1 / 12, rel=0.03)


def test_photon_transfer_gives_four_electrons_a_count(optics):
    pairs = [[frame(optics, [(550, ms)]) for _ in range(2)] for ms in (0.5, 2, 5, 10, 15)]
    means, variances = np.transpose([(a.mean() - 100, (a - b).var() / 2) for a, b in pairs])
    assert variances == pytest.approx(means / 4 + 1.5**2 + 1 / 12, rel=0.03)


@pytest.mark.parametrize("density", [-0.05, 0, 0.3, 1, 2])
def test_counts_follow_beer_lambert(optics, density):
    counts = frame(optics, [(550, optics.exposure_ms(550))], density)[MIDDLE].mean() - 100
    assert counts == pytest.approx(3150 * 10.0**-density, rel=0.002, abs=0.5)


def test_light_of_two_wavelengths_adds(optics):
    blue, red, both = (
        frame(optics, light).mean() - 100
        for light in ([(450, 9)], [(650, 4)], [(450, 9), (650, 4)])
    )
    assert both == pytest.approx(blue + red, rel=1e-3)


def test_the_corners_lose_a_fifth(optics):
    white = np.mean([frame(optics, [(550, 15)]) for _ in range(30)], axis=0) - 100
    assert white[::199, ::300] / white[MIDDLE].mean() == pytest.approx(
        np.full((2, 2), 0.8), abs=0.006
    )


def test_too_much_light_saturates_at_twelve_bits(optics):
    assert (frame(optics, [(550, 2000)]) == 4095).all()


def test_exposures_average_the_setting(optics):
    assert np.mean([optics.exposure_ms(nm) for nm in DEFAULT_GRID_NM]) == pytest.approx(20)
