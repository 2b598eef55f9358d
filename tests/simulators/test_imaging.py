import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from bandwise.simulators.imaging import Imaging, blurred
from bandwise.simulators.settings import SimulatorSettings

AMOUNTS = np.random.default_rng(0).integers(0, 4000, (2, 40, 50), np.int16)


@pytest.mark.parametrize("sigma_px", [0.4, 2, 30])
def test_the_blur_is_scipys(sigma_px):
    radius = int(np.ceil(3 * sigma_px))
    wanted = gaussian_filter(AMOUNTS * 1.0, sigma_px, mode="nearest", radius=radius, axes=(1, 2))
    np.testing.assert_allclose(blurred(AMOUNTS, sigma_px), wanted, atol=0.51)


def test_only_the_slides_own_height_is_sharp():
    lift = {"position_um": (2000, 1000), "radius_um": 100, "height_um": 30}
    imaging = Imaging(SimulatorSettings(defocus_um=5, tilt_um_per_mm=(3, -2), lifts=[lift]), 1)

    def seen(position_um, focus_um):
        return imaging.project(lambda nm: (AMOUNTS, nm), position_um, focus_um)(None)[0]

    np.testing.assert_array_equal(seen((1000, 1000), 6), AMOUNTS)
    np.testing.assert_array_equal(seen((2000, 1000), 39), AMOUNTS)
    np.testing.assert_array_equal(seen((1000, 1000), 16), blurred(AMOUNTS, 1.5))
