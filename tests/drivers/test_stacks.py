import json
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
import tensorstore as ts
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from bandwise.drivers.cubes.metadata import wavelengths_in
from bandwise.drivers.cubes.opening import open_cube
from bandwise.drivers.cubes.tiff_metadata import read_facts
from bandwise.drivers.cubes.tiff_pages import read_planes

NM = [650, 450, 550, 500, 600]
NAMES = [f"{nm} nm" for nm in NM]
PIXELS = np.random.default_rng(0).integers(0, 4000, (5, 37, 21), dtype=np.uint16)
ASCENDING = PIXELS[np.argsort(NM)]
OME = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "axes": "CYX"}


def check(cube, pixel_size_um=None):
    assert (cube.wavelengths_nm.tolist(), cube.pixel_size_um) == (sorted(NM), pixel_size_um)
    np.testing.assert_array_equal([cube.band(i) for i in range(5)], ASCENDING, strict=True)


@given(
    planar=st.sampled_from([None, "contig", "separate"]),
    blocks=st.sampled_from([{}, {"rowsperstrip": 5}, {"tile": (16, 16)}]),
    compression=st.sampled_from([None, "lzw", "zlib", "zstd"]),
    byteorder=st.sampled_from("<>"),
    bands=st.lists(st.integers(0, 4), max_size=4),
    rows=st.builds(slice, st.integers(-40, 40), st.integers(-40, 40)),
)
def test_every_tiff_layout(tmp_path_factory, planar, blocks, compression, byteorder, bands, rows):
    path, pixels = tmp_path_factory.mktemp("layout") / "a.tif", PIXELS.astype("f4")
    stored = pixels.transpose(1, 2, 0) if planar == "contig" else pixels
    options = {"compression": compression, "predictor": bool(compression), **blocks}
    tifffile.imwrite(path, stored, byteorder=byteorder, planarconfig=planar, **options)
    strip = open_cube(path, values="transmittance", wavelengths_nm=NM).transmittance(bands, rows)
    np.testing.assert_array_equal(strip, ASCENDING[bands, rows].astype("f4"), strict=True)


@pytest.mark.parametrize(
    "channel",
    [
        {"Name": NAMES},
        {"EmissionWavelength": NM},
        {"EmissionWavelength": [nm / 1e3 for nm in NM], "EmissionWavelengthUnit": ["µm"] * 5},
        {"EmissionWavelength": [500] * 5, "ExcitationWavelength": NM},
    ],
)
def test_ome_tiff(tmp_path, channel):
    tifffile.imwrite(tmp_path / "a.ome.tif", PIXELS, metadata=OME | {"Channel": channel})
    check(open_cube(tmp_path / "a.ome.tif"), 0.5)


def test_our_exports_keep_their_meaning(tmp_path):
    said = {"Description": "Bandwise export: optical-density, simulated. Not for diagnosis."}
    metadata = OME | said | {"Channel": {"Name": NAMES}}
    tifffile.imwrite(tmp_path / "a.ome.tif", PIXELS.astype("f4"), metadata=metadata)
    cube = open_cube(tmp_path / "a.ome.tif")
    assert (cube.values, cube.simulated) == ("optical-density", True)


@pytest.mark.parametrize(("axes", "truncate"), [("CYX", False), ("ZYX", True)])
def test_imagej(tmp_path, axes, truncate):
    metadata = {"axes": axes, "Labels": NAMES, "unit": "micron"}
    options = {"imagej": True, "truncate": truncate, "resolution": (4, 4)}
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, metadata=metadata, **options)
    check(open_cube(tmp_path / "a.tif"), 0.25)


def test_pages_appended_one_by_one(tmp_path):
    for plane in PIXELS:
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True)
    check(open_cube(tmp_path / "a.tif", wavelengths_nm=NM))


@pytest.mark.parametrize(
    ("axes", "images", "message"),
    [
        ("CYX", [PIXELS], "does not give its wavelengths"),
        ("TYX", [PIXELS], "5 time points and no axis of wavelengths"),
        ("ZCYX", [np.stack([PIXELS] * 2)], "2 focal planes x 5 channels"),
        ("CYX", [PIXELS, PIXELS], "5 channels x 2 positions"),
    ],
)
def test_other_axes_are_never_taken_for_bands(tmp_path, axes, images, message):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        for image in images:
            writer.write(image, metadata={"axes": axes})
    with pytest.raises(ValueError, match=message):
        open_cube(tmp_path / "a.ome.tif")


def test_a_real_micro_manager_stack_has_no_wavelengths(data):
    path = data / "formats/181003_multi_pos_time_course_1_MMStack.ome.tif"
    with pytest.raises(ValueError, match="10 time points x 2 positions"):
        open_cube(path)
    with tifffile.TiffFile(path) as tiff:
        planes, expected = read_planes(path, tiff.series[0]), tiff.asarray()
        assert read_facts(tiff, tiff.pages.first).pixel_size_um == pytest.approx(5.2304)
    np.testing.assert_array_equal(planes.read([7], range(9, 99))[0], expected[3, 1, 9:99])


@given(st.floats(0, 1), st.sampled_from([{"imagej": True}, {"ome": True, "compression": "zlib"}]))
def test_a_cut_tiff_is_refused_or_whole(tmp_path_factory, share, options):
    path = tmp_path_factory.mktemp("cut") / "a.tif"
    tifffile.imwrite(path, PIXELS, **options)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with suppress(ValueError):
        check(open_cube(path, wavelengths_nm=NM))


def test_a_strip_does_not_load_the_page(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", shape=(2, 2000, 2000), dtype="f4")
    cube = open_cube(tmp_path / "a.tif", values="transmittance", wavelengths_nm=[500, 600])
    tracemalloc.start()
    cube.transmittance([0, 1], slice(1000, 1010))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 1e6


def test_a_folder_of_bands(tmp_path):
    for index, (nm, plane) in enumerate(zip(NM, PIXELS, strict=True), start=8):
        tifffile.imwrite(tmp_path / f"slide400_{index}_{nm}.TIF", plane)
    (tmp_path / "._slide400_8_650.TIF").write_text("left by macOS")
    check(open_cube(tmp_path))
    check(open_cube(tmp_path, wavelengths_nm=NM))
    tifffile.imwrite(tmp_path / "preview.tif", PIXELS[0])
    with pytest.raises(ValueError, match="not each named for a wavelength"):
        open_cube(tmp_path)
    tifffile.imwrite(tmp_path / "preview.tif", PIXELS[0].astype("u1"))
    with pytest.raises(ValueError, match=r"37 x 21 uint16.*37 x 21 uint8"):
        open_cube(tmp_path)


@given(
    st.lists(st.integers(150, 550).map(lambda n: 2 * n), min_size=2, unique=True),
    st.sampled_from(["{nm}", "{nm}nm", "Band {i} ({nm}.0 NM)", "s500_{nm}_{i:03}", "{nm},0 nm"]),
)
def test_wavelengths_in_names(nms, pattern):
    assert wavelengths_in([pattern.format(nm=nm, i=i) for i, nm in enumerate(nms)]) == nms


@pytest.mark.parametrize(
    "names",
    [
        ["img400", "img401"],
        ["500 cm-1", "600 cm-1"],
        ["400ms", "800ms"],
        ["450-470", "500-520"],
        ["1200", "1400"],
        ["450 nm", "DAPI"],
        [],
    ],
)
def test_doubtful_names_give_no_wavelengths(names):
    assert wavelengths_in(names) is None


def save_zarr(path, version, axes, pixels):
    store = {"driver": "file", "path": f"{path.as_posix()}/s0/"}
    spec = {"driver": {"0.4": "zarr", "0.5": "zarr3"}[version], "kvstore": store}
    ts.open(spec, create=True, dtype=pixels.dtype, shape=pixels.shape).result()[...] = pixels
    scale = [{"type": "scale", "scale": [*[1] * (len(axes) - 2), 500, 500]}]
    image = {
        "axes": [{"name": name} | ({"unit": "nanometer"} if name in "yx" else {}) for name in axes],
        "datasets": [{"path": "s0", "coordinateTransformations": scale}],
    }
    ome = {"multiscales": [image], "omero": {"channels": [{"label": name} for name in NAMES]}}
    name, group = (
        (".zattrs", ome) if version == "0.4" else ("zarr.json", {"attributes": {"ome": ome}})
    )
    (path / name).write_text(json.dumps(group))
    return path


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr(tmp_path, version):
    check(open_cube(save_zarr(tmp_path / "a", version, "cyx", PIXELS)), 0.5)
    save_zarr(tmp_path / "b/0", version, "tczyx", PIXELS[None, :, None])
    (tmp_path / "b/.zattrs").write_text(json.dumps({"bioformats2raw.layout": 3}))
    check(open_cube(tmp_path / "b"), 0.5)
    with pytest.raises(ValueError, match="2 time points x 5 channels"):
        open_cube(save_zarr(tmp_path / "c", version, "tcyx", np.stack([PIXELS] * 2)))


@pytest.mark.parametrize("text", ["{", "[]", '{"plate": {}}', '{"multiscales": [{"axes": 3}]}'])
def test_other_zarr_groups_are_refused(tmp_path, text):
    (tmp_path / ".zattrs").write_text(text)
    with pytest.raises(ValueError, match="folder of one image"):
        open_cube(tmp_path)


def test_missing_planes_are_refused_and_not_said_to_be_zeroed(tmp_path, caplog):
    path, planes = tmp_path / "a.ome.tif", np.ones((2, 4, 5), np.float32)
    tifffile.imwrite(path, planes, metadata={"axes": "CYX"})
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace('SizeC="2"', 'SizeC="3"'))
    with pytest.raises(ValueError, match="2 of its 3 planes"):
        open_cube(path, wavelengths_nm=[450, 550, 650])
    assert "zeroed" not in caplog.text
