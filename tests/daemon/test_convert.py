import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from spectral.io import envi

from bandwise.daemon.jobs import pictures
from bandwise.daemon.jobs.converting import convert_cube
from bandwise.drivers import open_cube
from bandwise.models import cubes
from bandwise.models.stains import stain_spectra

GRID_NM = [500, 510, 530, 600, 610]


def save(folder, planes, grid_nm=GRID_NM):
    about = {"description": "transmittance", "wavelength": grid_nm, "wavelength units": "nm"}
    image = np.moveaxis(np.float32(planes), 0, -1)
    envi.save_image(str(folder / "in.hdr"), image, metadata=about, interleave="bil")
    return folder / "in.hdr"


@pytest.fixture
def source(tmp_path):
    planes = np.random.default_rng(0).uniform(0.1, 1, (5, 6, 7))
    planes[1, 2, 3] = np.nan
    return save(tmp_path, planes)


@given(
    arrays(np.float32, (5, 4, 3), elements=st.floats(2**-10, 2, width=32) | st.just(np.nan)),
    st.sampled_from(["a.hdr", "a.DAT", "a.ome.tif"]),
    st.sampled_from(["transmittance", "optical-density"]),
)
def test_an_export_opens_as_the_same_cube(tmp_path_factory, planes, name, content):
    folder = tmp_path_factory.mktemp("convert")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cubes, "STRIP_VALUES", 1)
        convert_cube(save(folder, planes), folder / name, content, pixel_size_um=0.25)
    back = open_cube(folder / name)
    assert (back.values, back.pixel_size_um, back.simulated) == (content, 0.25, False)
    assert back.wavelengths_nm.tolist() == GRID_NM
    np.testing.assert_allclose(back.transmittance(range(5)), planes, rtol=1e-5)


def test_no_light_has_no_density(tmp_path):
    source = save(tmp_path, np.reshape([0.1, 1, 0, -0.01, np.nan], (5, 1, 1)))
    convert_cube(source, tmp_path / "a.tif", "optical-density")
    density = tifffile.imread(tmp_path / "a.tif").ravel()
    np.testing.assert_allclose(density, [1, 0, np.nan, np.nan, np.nan], rtol=1e-6)


def test_resampling_interpolates_and_spreads_no_invalid_value(source, tmp_path):
    convert_cube(source, tmp_path / "a.tif", to_nm=[610.3, 500, 515, 530])
    planes = open_cube(source).transmittance(range(5))
    expected = [planes[0], 0.75 * planes[1] + 0.25 * planes[2], planes[2], planes[4]]
    np.testing.assert_allclose(tifffile.imread(tmp_path / "a.tif"), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.hdr", {"to_nm": [499]}, "499 nm would be extrapolated"),
        ("a.hdr", {"to_nm": [np.nan]}, "covers 500 to 610 nm"),
        ("a.hdr", {"to_nm": [550]}, "no band between 530 and 600 nm"),
        ("a.hdr", {"content": "stains", "to_nm": [500]}, "Omit --to-wavelengths"),
        ("a.tif", {"content": "stains", "wavelengths_nm": range(700, 750, 10)}, "cannot tell"),
        ("a.tif", {"values": "counts"}, "need both references"),
        ("a.png", {"content": "stains"}, "holds true colour"),
        ("a.jpg", {}, "names no format"),
        ("in.img", {"overwrite": True}, "would change the input"),
        ("in.img.hdr", {"overwrite": True}, "would change the input"),
    ],
)
def test_a_refusal_writes_nothing(source, tmp_path, name, options, message):
    with pytest.raises(ValueError, match=message):
        convert_cube(source, tmp_path / name, **options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.hdr", "in.img"]


def test_either_envi_file_is_replaced_only_on_request(source, tmp_path):
    (tmp_path / "a.img").write_text("mine")
    with pytest.raises(FileExistsError, match="--overwrite"):
        convert_cube(source, tmp_path / "a.hdr")
    assert (tmp_path / "a.img").read_text() == "mine"
    convert_cube(source, tmp_path / "a.hdr", overwrite=True)
    assert {path.name for path in tmp_path.iterdir()} == {"a.hdr", "a.img", "in.hdr", "in.img"}


def test_stains_and_residual_match_least_squares(tmp_path):
    rng, grid_nm = np.random.default_rng(0), [*range(420, 731, 10)]
    spectra = stain_spectra(grid_nm).T
    od = spectra @ rng.uniform(0, 0.6, (2, 12)) + rng.normal(0, 0.01, (32, 12))
    infrared = np.full((1, 12), 3.0)
    source = save(tmp_path, 10 ** -np.vstack([od, infrared]).reshape(33, 3, 4), [*grid_nm, 900])
    convert_cube(source, tmp_path / "a.tif", "stains")
    amounts, squares, *_ = np.linalg.lstsq(spectra, od)
    found = tifffile.imread(tmp_path / "a.tif").reshape(3, 12)
    np.testing.assert_allclose(found, [*amounts, np.sqrt(squares / 32)], atol=1e-5)


def test_a_photograph_keeps_its_colours_when_thinned(tmp_path, monkeypatch):
    rgb = np.random.default_rng(0).integers(0, 256, (70, 61, 3), np.uint8)
    Image.fromarray(rgb).save(tmp_path / "in.png")
    monkeypatch.setattr(cubes, "STRIP_VALUES", 1000)
    monkeypatch.setattr(pictures, "LONGEST_PX", 30)
    assert "1/3" in convert_cube(tmp_path / "in.png", tmp_path / "a.png")["warning"]
    with Image.open(tmp_path / "a.png") as image:
        np.testing.assert_array_equal(image, rgb[::3, ::3])
    with pytest.raises(ValueError, match="is a photograph"):
        convert_cube(tmp_path / "in.png", tmp_path / "a.tif", "stains")


def test_a_simulated_field_stays_simulated(bandwise, cohort, tmp_path):
    field = cohort.parent / "P001.zarr"
    options = "--as", "optical-density", "--to-wavelengths", "450:650:25"
    bandwise("convert", field, tmp_path / "a.ome.tif", *options)
    facts = bandwise("info", tmp_path / "a.ome.tif")
    assert (facts["simulated"], facts["values"]) == (True, "optical-density")
    assert facts["wavelengths_nm"] == [*range(450, 651, 25)]
    convert_cube(field, tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as image:
        assert image.text["Description"].endswith("simulated")
