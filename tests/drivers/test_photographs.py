import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from bandwise.drivers.cubes import decoding
from bandwise.drivers.cubes.opening import open_cube

RGB = np.uint8([[[255, 128, 0], [10, 188, 255]], [[0, 10, 128], [255, 255, 255]]])
LIGHT = {0: 0, 10: 0.0030353, 128: 0.2158605, 188: 0.5028865, 255: 1}  # the sRGB curve
EXPECTED = np.vectorize(LIGHT.get, otypes="f")(RGB).transpose(2, 0, 1)[::-1]
DEEP = RGB * np.uint16(257)


def indexed():
    image = Image.fromarray(np.uint8([[0, 1], [2, 3]]))
    image.putpalette(RGB.tobytes())
    return image


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.png", Image.fromarray(RGB).save),
        ("a.PNG", indexed().save),
        ("a.png", lambda path: imagecodecs.imwrite(path, DEEP)),
        ("a.jpg", lambda path: Image.fromarray(RGB).save(path, "png")),
        ("a.tif", indexed().save),
        ("a.tif", lambda path: Image.fromarray(RGB).save(path, compression="tiff_lzw")),
        ("a.ome.tiff", lambda path: tifffile.imwrite(path, DEEP, photometric="rgb")),
    ],
)
def test_srgb_becomes_linear_light(tmp_path, name, save):
    save(tmp_path / name)
    cube = open_cube(tmp_path / name)
    assert (cube.rgb, cube.shape, list(cube.wavelengths_nm)) == (True, (3, 2, 2), [460, 540, 610])
    np.testing.assert_allclose(cube.transmittance([0, 1, 2]), EXPECTED, atol=1e-6)


def test_all_sixteen_bits_are_kept(tmp_path):
    imagecodecs.imwrite(tmp_path / "a.png", DEEP // 3)
    np.testing.assert_array_equal(open_cube(tmp_path / "a.png").band(2), DEEP[..., 0] // 3)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_transparent_pixels_are_invalid(tmp_path, name):
    Image.fromarray(np.dstack([RGB, np.uint8([[255, 255], [0, 255]])])).save(tmp_path / name)
    strip = open_cube(tmp_path / name).transmittance([1], slice(1, 2))
    np.testing.assert_array_equal(strip, [[[np.nan, 1]]])


def test_jpeg_tiles(tmp_path):
    pixels = np.full((40, 40, 3), (200, 100, 150), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", pixels, tile=(16, 16), compression="jpeg")
    expected = tifffile.imread(tmp_path / "a.tif")[..., 2]
    np.testing.assert_array_equal(open_cube(tmp_path / "a.tif").band(0), expected)


def test_a_linear_colour_camera_is_read_as_counts(tmp_path):
    for name, level in {"a": 1100, "white": 2100, "dark": 100}.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", np.full((2, 2, 3), level, "u2"))
    cube = open_cube(tmp_path / "a.tif", values="counts")
    assert not cube.rgb
    assert (cube.transmittance([0, 1, 2]) == 0.5).all()


@pytest.mark.parametrize(
    ("name", "mode", "message"),
    [("a.png", "L", "greyscale"), ("a.jpg", "CMYK", "CMYK"), ("a.tif", "CMYK", "CMYK")],
)
def test_other_colour_spaces_are_refused(tmp_path, name, mode, message):
    Image.fromarray(RGB).convert(mode).save(tmp_path / name)
    with pytest.raises(ValueError, match=message):
        open_cube(tmp_path / name)


def test_too_large_to_decode_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_DECODED_PIXELS", 3)
    Image.fromarray(RGB).save(tmp_path / "a.png")
    with pytest.raises(ValueError, match="tiled TIFF"):
        open_cube(tmp_path / "a.png")


def test_a_real_jpeg(data):
    path = data / "colon/images/testA_11.jpg"
    np.testing.assert_allclose(open_cube(path).band(0), imagecodecs.imread(path)[..., 2], atol=1)
