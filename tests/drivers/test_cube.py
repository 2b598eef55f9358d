from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from spectral.io import envi

from bandwise.drivers.cubes.opening import open_cube

NM = (450, 550, 650)


@pytest.fixture
def save(tmp_path):
    def save(name, pixels, nm=NM):
        path = tmp_path / f"{name}.hdr"
        envi.save_image(path, pixels.transpose(1, 2, 0), metadata={"wavelength": nm} if nm else {})
        return path

    return save


def counts(low, shape):
    return np.random.default_rng(low).integers(low, low + 100, shape, dtype=np.uint16)


@pytest.mark.parametrize("white_rows", [1, 6])
@pytest.mark.parametrize("dark_shape", [(3, 6, 5), (3, 1, 5), (1, 6, 5)])
def test_counts_are_referenced_band_by_band(save, white_rows, dark_shape):
    raw, white, dark = counts(50, (3, 6, 5)), counts(900, (3, white_rows, 5)), counts(0, dark_shape)
    cube = open_cube(
        save("raw", raw),
        white=save("white", white[::-1], NM[::-1]),
        dark=save("dark", dark, None),
    )
    expected = (raw - dark.astype(float)) / (white - dark)
    with ThreadPoolExecutor(3) as pool:
        strips = pool.map(lambda top: cube.transmittance([2, 0], slice(top, top + 2)), [0, 2, 4])
    np.testing.assert_allclose(np.hstack(list(strips)), expected[[2, 0]], rtol=1e-6)
    np.testing.assert_array_equal(cube.band(1), raw[1], strict=True)


def test_saturated_and_unlit_pixels_are_invalid(save):
    rows = {"raw": [60, 255, 60, 60, 60], "white": [110, 110, 255, 10, 5], "dark": [10] * 5}
    raw, white, dark = (save(name, np.uint8([[row]]), [500]) for name, row in rows.items())
    result = open_cube(raw, white=white, dark=dark).transmittance([0])
    np.testing.assert_array_equal(result[0, 0], [0.5, *[np.nan] * 4])


def test_optical_density(save):
    path = save("od", np.float32([[[0, 1, np.nan, np.inf, -9999]]]), [500])
    result = open_cube(path, values="Optical density").transmittance([0])
    np.testing.assert_allclose(result[0, 0], [1, 0.1, *[np.nan] * 3], rtol=1e-6)


def test_options_supply_what_the_file_lacks(save):
    raw = counts(0, (3, 2, 2))
    cube = open_cube(save("raw", raw, None), wavelengths_nm=[600, 500, 400], pixel_size_um=0.5)
    assert (cube.wavelengths_nm.tolist(), cube.pixel_size_um) == ([400, 500, 600], 0.5)
    np.testing.assert_array_equal(cube.band(0), raw[2])


@pytest.mark.parametrize(
    ("values", "message"),
    [(None, "--values"), ("counts", "--white"), ("transmittance", "scale"), ("od", "one of")],
)
def test_unknown_values_name_the_option(save, values, message):
    with pytest.raises(ValueError, match=message):
        open_cube(save("raw", counts(0, (3, 2, 2))), values=values).transmittance([0])


@pytest.mark.parametrize(
    ("shape", "nm", "message"),
    [((3, 2, 4), NM, "2 x 4"), ((3, 4, 4), (450, 560, 650), "550 nm"), ((1, 4, 4), None, "has 3")],
)
def test_references_must_fit(save, shape, nm, message):
    with pytest.raises(ValueError, match=message):
        open_cube(save("raw", counts(0, (3, 4, 4))), white=save("white", counts(0, shape), nm))
