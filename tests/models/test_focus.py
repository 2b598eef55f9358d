import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from bandwise.daemon.scanning.focusing import USABLE
from bandwise.drivers import open_cube
from bandwise.models.focus import FocusSurface, find_peak
from bandwise.models.sharpness import detail, likeness, stained_patches, stained_specks

EVERYWHERE = stained_patches(np.ones((128, 128), bool))


def texture(sigma_px, seed=0):
    smooth = gaussian_filter(np.random.default_rng(seed).normal(size=(512, 512)), sigma_px)
    return (0.6 + 0.1 * smooth / smooth.std()).astype(np.float32)


@pytest.mark.parametrize("sigma_px", [1, 2, 3])
def test_sharpness_is_near_theory_whatever_the_lamp_and_the_noise(sigma_px):
    near, fine, coarse = 1 - np.exp(-(np.array([1, 2, 8]) ** 2) / (4 * sigma_px**2))
    noise = np.random.default_rng(1).normal(0, 0.01, (512, 512)).astype(np.float32)
    clean = detail(texture(sigma_px), EVERYWHERE).sharpness
    assert 0.7 < clean / ((fine - near) / (coarse - near)) < 1  # the worst tenth, against the mean
    noisy = detail(0.5 * (texture(sigma_px) + noise), EVERYWHERE).sharpness
    assert noisy == pytest.approx(clean, rel=0.03)


def test_real_sections_are_usable_until_a_part_is_blurred(data):
    band = open_cube(data / "bladder" / "bladder.hdr").transmittance([12])[0]

    def sharpness(view):
        return detail(view, stained_patches(stained_specks(view))).sharpness

    views = [band[y : y + 225, x : x + 280] for y in (0, 225, 450) for x in (0, 280, 560)]
    least = USABLE * np.median([sharpness(view) for view in views])
    for view in views:
        folded = np.vstack([gaussian_filter(view, 3)[:70], view[70:]])
        assert sharpness(folded) < least < sharpness(view)


@pytest.mark.parametrize("lamp", [0.93, 1, 1.07])
def test_a_blurred_crumb_is_tissue_and_noisy_glass_is_not(lamp):
    glass = lamp * np.random.default_rng(0).normal(1, 0.03, (301, 403)).astype(np.float32)
    assert not stained_specks(glass).any()
    crumb = np.ones_like(glass)
    crumb[290:, 392:] = 0.6
    ((top, left), *_) = stained_patches(stained_specks(glass * gaussian_filter(crumb, 3)))
    assert top + 32 > 280
    assert left + 32 > 380


@given(st.floats(-40, 40), st.floats(2, 15))
def test_a_peak_is_found(peak_um, width_um):
    found = find_peak(lambda z: 1 / (1 + ((z - peak_um) / width_um) ** 2), -50, 50, 1.5)
    assert found[0] == pytest.approx(peak_um, abs=1.5)


@pytest.mark.parametrize("score", [lambda z: 1 + 0.01 * np.sin(z), lambda z: 1 / (70 - z)])
def test_neither_noise_nor_a_slope_is_a_peak(score):
    assert find_peak(score, -50, 50, 1.5) is None


def test_the_surface_follows_a_tilt_and_keeps_a_fold_local():
    def tilted(x_um, y_um):
        return 20 + 0.004 * x_um - 0.002 * y_um

    surface = FocusSurface(7)
    assert surface((100, 100)) == 7
    surface.add((-4000, 0), tilted(-4000, 0))
    assert surface((9000, 9000)) == pytest.approx(tilted(-4000, 0))
    for place in [(4000, 0), (0, 4000), (0, -4000), (4000, 4000), (-4000, -4000)]:
        surface.add(place, tilted(*place))
    assert surface((-5000, 3000)) == pytest.approx(tilted(-5000, 3000), abs=0.1)
    surface.add((1000, 1000), 60)
    assert surface((1000, 1000)) == pytest.approx(60)
    assert surface((-3000, -2000)) == pytest.approx(tilted(-3000, -2000), abs=1)


def test_likeness_tells_a_view_from_another():
    view, partly = texture(8), texture(8)
    partly[:100] = np.nan
    assert likeness(partly, 0.5 * gaussian_filter(np.roll(view, 3, 0), 3)) > 0.9
    assert abs(likeness(view, texture(8, seed=1))) < 0.3
