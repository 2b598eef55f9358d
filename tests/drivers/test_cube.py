from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from spectral.io import envi

from bandwise.drivers.cubes.opening import open_cube

NM = (450, 550, 650)


@pytest.fixture
def save(tmp_path):
    def save(name, pixels, nm=NM, interleave="bip", **fields):
        path = tmp_path / f"{name}.hdr"
        fields |= {"wavelength": nm} if nm else {}
        envi.save_image(path, pixels.transpose(1, 2, 0), interleave=interleave, metadata=fields)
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


def flat(level, dtype="u2"):
    return np.full((3, 2, 2), level, dtype)


@pytest.mark.parametrize(
    "pattern", ["{KIND}REF_scan_1", "{kind}Reference", "{kind}", "scan_1-{kind}", "{kind}_ref"]
)
def test_references_are_found_beside_the_cube(save, pattern):
    for kind, level in {"white": 210, "dark": 10}.items():
        save(pattern.format(kind=kind, KIND=kind.upper()), flat(level))
    save("WHITEREF_scan_11", flat(900))
    save("WHITEDARKREF_scan_1", flat(20))
    path = save("scan_1", flat(60))
    for given in (path, path.with_suffix(".img")):
        assert (open_cube(given).transmittance([0]) == 0.25).all()


def test_which_reference_is_never_guessed(save):
    raw, white, _ = save("a", flat(60)), save("white", flat(110)), save("dark", flat(10))
    assert open_cube(save("processed", flat(0.5, "f4"))).values is None
    save("whiteReference", flat(900))
    with pytest.raises(ValueError, match=r"white\.hdr or whiteReference\.hdr"):
        open_cube(raw)
    assert (open_cube(raw, white=white).transmittance([0]) == 0.5).all()
    save("a_white", flat(210))
    assert (open_cube(raw).transmittance([0]) == 0.25).all()


def test_line_scan_references_are_averaged(save):
    raw, white, dark = counts(200, (3, 6, 5)), counts(900, (3, 4, 5)), counts(0, (3, 9, 5))
    save("WHITEREF_a", white, interleave="bil")
    save("DARKREF_a", dark, interleave="bil")
    white, dark = white.mean(1, keepdims=True), dark.mean(1, keepdims=True)
    result = open_cube(save("a", raw, interleave="bil")).transmittance([0, 1, 2])
    np.testing.assert_allclose(result, (raw - dark) / (white - dark), rtol=1e-6)


@pytest.mark.parametrize(
    ("white", "fields", "clipped"),
    [
        (3000, {}, [4095, 65520]),
        (40000, {}, [65520]),
        (3000, {"bit depth": 14}, []),
        (3000, {"ceiling": 4000}, [4094, 4095, 65520]),
    ],
)
def test_clipping_below_the_full_scale_of_the_type(save, white, fields, clipped):
    raw = np.uint16([[[1023, 4094, 4095, 65520]]])
    save("white", np.full_like(raw, white), [500])
    save("dark", raw * 0, [500])
    result = open_cube(save("a", raw, [500], **fields)).transmittance([0])
    assert raw[np.isnan(result)].tolist() == clipped


def test_an_envi_export_stays_simulated(save):
    cube = open_cube(
        save("a", flat(1, "f4"), description="Bandwise export: transmittance, simulated")
    )
    assert (cube.values, cube.simulated) == ("transmittance", True)
