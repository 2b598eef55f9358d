import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from spectral.io import envi as oracle

from bandwise.drivers.cubes import envi
from bandwise.drivers.cubes.opening import open_cube

PIXELS = np.arange(3 * 4 * 5, dtype="<u2").reshape(3, 4, 5)
CLEAN = {
    "samples": 5,
    "lines": 4,
    "bands": 3,
    "data type": 12,
    "interleave": "bsq",
    "wavelength": "{450, 550, 650}",
}
TYPES = {"u1": 1, "i2": 2, "i4": 3, "f4": 4, "f8": 5, "u2": 12, "u4": 13, "i8": 14, "u8": 15}
AXES = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}


def write(folder, changes=(), payload=None, header="a.hdr", data="a.img"):
    lines = [f"{key} = {value}" for key, value in (CLEAN | dict(changes)).items() if value != ""]
    (folder / header).write_text("\n".join(["ENVI", *lines]), encoding="utf-8")
    (folder / data).write_bytes(PIXELS.tobytes() if payload is None else payload)
    return folder / header


def whole(cube):
    return np.stack([cube.band(i) for i in range(cube.shape[0])])


@pytest.mark.parametrize("interleave", AXES)
@given(
    dtype=st.sampled_from(list(TYPES)),
    big=st.booleans(),
    offset=st.integers(0, 9),
    nm=st.permutations([450, 550, 650]),
    bands=st.lists(st.integers(0, 2), max_size=4),
    rows=st.builds(slice, st.integers(-5, 5), st.integers(-5, 5) | st.none()),
)
def test_every_layout(tmp_path_factory, interleave, dtype, big, offset, nm, bands, rows):
    stored = PIXELS.transpose(AXES[interleave]).astype("<>"[big] + dtype)
    changes = {
        "interleave": interleave.title(),
        "data type": TYPES[dtype],
        "byte order": int(big),
        "header offset": offset,
        "wavelength": "{{{}, {}, {}}}".format(*nm),
    }
    folder, payload = tmp_path_factory.mktemp("layout"), bytes(offset) + stored.tobytes()
    expected = PIXELS[np.argsort(nm)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(envi, "WINDOW_BYTES", 100)
        cube = open_cube(write(folder, changes, payload))
        assert cube.wavelengths_nm.tolist() == [450, 550, 650]
        np.testing.assert_array_equal(whole(cube), expected.astype(dtype), strict=True)
        scaled = open_cube(write(folder, changes | {"reflectance scale factor": 64}, payload))
        strip = scaled.transmittance(bands, rows)
    np.testing.assert_array_equal(strip, (expected[bands, rows] / 64).astype("f4"), strict=True)
    assert strip.flags.c_contiguous


@given(
    case=st.sampled_from([str.upper, str.lower, str.title]),
    space=st.sampled_from(["", " ", " \t "]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "cp1252"]),
    listed=st.sampled_from(
        [
            "{\n450\n,550\n,650\n}",
            "{,450,\n550,\n650,\n}",
            "\n{450 550 650}",
            "{450,\n; 500,\n550, ; green\n6.5e2} ; all",
        ]
    ),
)
def test_headers_as_people_type_them(tmp_path_factory, case, space, newline, encoding, listed):
    path = write(tmp_path_factory.mktemp("typed"))
    entries = CLEAN | {"wavelength": listed, "description": "{20 °C {about}\nbands = 9\n}"}
    lines = [f"{space}{key}{space}={space}{value}{space}" for key, value in entries.items()]
    text = case("\n".join(["ENVI", "; lines = 7", "", *lines]))
    path.write_text(text, encoding=encoding, newline=newline)
    cube = open_cube(path)
    assert cube.wavelengths_nm.tolist() == [450, 550, 650]
    np.testing.assert_array_equal(whole(cube), PIXELS)


@pytest.mark.parametrize(
    ("header", "data"),
    [("a.hdr", "a"), ("a.img.hdr", "a.img"), ("A.HDR", "a.cube"), ("v1.2.hdr", "v1.2")],
)
def test_either_file_finds_the_other(tmp_path, header, data):
    write(tmp_path, header=header, data=data)
    (tmp_path / "a.png").write_text("a preview")
    for name in (header, data):
        np.testing.assert_array_equal(whole(open_cube(tmp_path / name)), PIXELS)


def test_two_possible_data_files(tmp_path):
    write(tmp_path, data="a.raw")
    with pytest.raises(ValueError, match=r"a\.img or a\.raw"):
        open_cube(write(tmp_path))


@pytest.mark.parametrize(
    "changes",
    [
        {"wavelength": "{0.45, 0.55, 0.65}", "wavelength units": "Micrometers"},
        {"wavelength": "{0.45, 0.55, 0.65}", "wavelength units": "µm"},
        {"wavelength": "{0.45, 0.55, 0.65}", "wavelength units": "Unknown"},
        {"wavelength": "", "band names": "{Band 1 (450 nm), Band 2 (550nm), Band 3 (650.0 NM)}"},
        {"wavelength": "", "band names": "{Cut (Band 1) (450), Cut (Band 2) (550), 3 (b) (650)}"},
    ],
)
def test_wavelengths_in_other_forms(tmp_path, changes):
    assert open_cube(write(tmp_path, changes)).wavelengths_nm.tolist() == [450, 550, 650]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lines": 5}, "120 bytes, but a.hdr describes 150"),
        ({"lines": 3}, "120 bytes, but a.hdr describes 90"),
        ({"lines": ""}, "no `lines`"),
        ({"lines": "inf"}, "whole number"),
        ({"lines": "4\nlines = 2"}, "one number"),
        ({"interleave": ""}, "bsq, bil or bip"),
        ({"data type": 6}, "real numbers"),
        ({"wavelength": "{450, 550}"}, "3 bands but 2 wavelengths"),
        ({"wavelength": "{450, 550, 650"}, "never closes"),
        ({"wavelength": "{450, 450, 650}"}, "two bands at 450 nm"),
        ({"wavelength": "{1800, 1400, 900}"}, "could be wavenumbers"),
        ({"wavelength units": "Wavenumber"}, "not a unit of wavelength"),
        ({"wavelength": "", "band names": "{500 cm-1, 600 cm-1, 700 cm-1}"}, "not a unit"),
        ({"wavelength": "", "band names": "{Band 1, Band 2, Band 3}"}, "--wavelengths"),
        ({"wavelength": "", "band names": "{1, 2, 3}", "wavelength units": "nm"}, "does not give"),
        ({"bbl": "{1, 0}"}, "3 bands but 2 entries"),
        ({"reflectance scale factor": 0}, "above 0"),
    ],
)
def test_refusals_name_the_cause(tmp_path, changes, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        open_cube(write(tmp_path, changes))


def test_bad_bands_ignored_pixels_and_pixel_size(tmp_path):
    changes = {
        "bbl": "{1, 0, 1.0}",
        "data ignore value": 41,
        "pixel size": "{5e-7, 5e-7, units=Meters}",
    }
    cube = open_cube(write(tmp_path, changes))
    assert cube.wavelengths_nm.tolist() == [450, 650]
    assert cube.pixel_size_um == pytest.approx(0.5)
    np.testing.assert_array_equal(whole(cube), np.where(PIXELS == 41, np.nan, PIXELS)[[0, 2]])


@pytest.mark.parametrize(
    ("description", "dtype", "values"),
    [
        ("Transmittance of slide 4", "f4", "transmittance"),
        ("Optical density", "f4", "optical-density"),
        ("absorbance", "f8", "optical-density"),
        ("Transmittance", "u2", None),
        ("Transmittance (%)", "f4", None),
        ("absorbance from transmittance", "f4", None),
        ("slide 4", "f4", None),
    ],
)
def test_values_are_never_guessed(tmp_path, description, dtype, values):
    changes = {"description": f"{{{description}}}", "data type": TYPES[dtype]}
    assert open_cube(write(tmp_path, changes, PIXELS.astype(dtype).tobytes())).values == values


@pytest.mark.parametrize(
    ("name", "first_nm"), [("bladder/bladder.img", 420), ("formats/toy.bil", 422.16)]
)
def test_real_files_agree_with_spectral_python(data, name, first_nm):
    header = (data / name).with_suffix(".hdr")
    cube, expected = open_cube(header), oracle.open(header, data / name)
    with expected.fid:
        assert cube.wavelengths_nm[0] == first_nm
        np.testing.assert_allclose(cube.band(2), expected.read_band(2), rtol=1e-6)


def test_real_headers_with_something_missing(data):
    corn = data / "formats/corn-kernel-hyperspectral.raw"
    expected = np.fromfile(corn, "<u2").reshape(31, 580, 43)
    np.testing.assert_array_equal(open_cube(corn).band(300), expected[:, 300])
    with pytest.raises(FileNotFoundError, match="no data file"):
        open_cube(data / "formats/HySpexNIR.hdr")
