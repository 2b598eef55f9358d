import warnings

import numpy as np
import pytest

from bandwise.drivers import open_cube
from bandwise.models import true_colour, unmix
from bandwise.models.colour import colour_bands
from bandwise.models.stains import stain_spectra

with warnings.catch_warnings(action="ignore"), np.printoptions():
    import colour


@pytest.mark.parametrize(("count", "most"), [(4, 1.0), (8, 0.5), (32, 0.5)])
def test_true_colour_of_real_tissue_matches_cie_integration(data, count, most):
    cube = open_cube(data / "bladder/bladder.hdr")
    seen = np.minimum(cube.transmittance(range(32))[:, ::8, ::8], 1)
    grid = np.arange(380, 781, 10)
    spectra = np.apply_along_axis(lambda t: np.interp(grid, cube.wavelengths_nm, t), 0, seen)
    with warnings.catch_warnings(action="ignore"):
        xyz = colour.msds_to_XYZ(
            np.moveaxis(spectra, 0, -1),
            illuminant=colour.SDS_ILLUMINANTS["D65"],
            method="Integration",
            shape=colour.SpectralShape(380, 780, 10),
        )
    bands = list(range(32)) if count == 32 else colour_bands(cube.wavelengths_nm)[:count]
    ours = colour.sRGB_to_XYZ(true_colour(seen[bands], cube.wavelengths_nm[bands]) / 255)
    shown = colour.sRGB_to_XYZ(colour.XYZ_to_sRGB(xyz / 100).clip(0, 1))  # eosin can exceed sRGB
    assert colour.delta_E(colour.XYZ_to_Lab(ours), colour.XYZ_to_Lab(shown)).mean() < most


@pytest.mark.parametrize("wavelengths_nm", [[540], [540, 620], [460, 540, 620], [900, 1000]])
def test_glass_is_white_and_invalid_is_black(wavelengths_nm):
    seen = np.tile(np.float32([1, np.nan]), (len(wavelengths_nm), 1, 1))
    assert true_colour(seen, wavelengths_nm).tolist() == [[[255] * 3, [0] * 3]]


def test_unmixing_gives_back_the_amounts():
    grid, amounts = [460, 520, 540, 620], np.random.default_rng(0).random((2, 5, 7))
    od = np.tensordot(stain_spectra(grid).T, amounts, 1)
    np.testing.assert_allclose(unmix(od, grid), amounts, atol=1e-6)
