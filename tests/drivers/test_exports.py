import csv
import json
from pathlib import Path

import numpy as np
import ome_types
import pytest
import shapely
import tifffile
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage
from spectral.io import envi

from bandwise.drivers import read_annotations
from bandwise.drivers.exports import regions
from bandwise.drivers.exports.areas import AreaTable
from bandwise.drivers.exports.outlines import outlines
from bandwise.drivers.exports.rasters import Heading, create_envi, create_ome_tiff
from bandwise.drivers.exports.targets import refuse_inputs, replacing_together


def noise(seed, shape, levels):
    return np.random.default_rng(seed).integers(0, levels, shape, np.uint8)


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12), fill=st.nothing()))
@example(np.indices((7, 8)).sum(axis=0) % 2 == 0)
@example(noise(0, (60, 50), 3) > 0)
@example(noise(1, (60, 50), 2) > 0)
def test_outlines_are_valid_polygons_of_exactly_the_mask(mask):
    polygons = outlines(mask, top=5)
    assert all(ring[0] == ring[-1] for rings in polygons for ring in rings)
    assert len(polygons) == ndimage.label(mask)[1]
    shape = shapely.MultiPolygon([(rings[0], rings[1:]) for rings in polygons])
    assert shape.is_valid
    assert shape.equals_exact(shapely.orient_polygons(shape), 0)
    assert shape.area == mask.sum()
    y, x = np.indices(mask.shape)
    np.testing.assert_array_equal(shapely.contains_xy(shape, x + 0.5, y + 5.5), mask)


@given(st.integers(0, 999), st.integers(4, 30), st.integers(4, 30), st.sampled_from([5, 10**6]))
def test_regions_read_back_as_the_same_labels(tmp_path_factory, seed, rows, columns, block_runs):
    path, labels = tmp_path_factory.getbasetemp() / "r.geojson", noise(seed, (rows, columns), 4)
    classes = np.array(["", 'a "b"', "normal", "tumour"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(regions, "BLOCK_RUNS", block_runs)
        runs = regions.count_runs(labels)
        regions.write_regions(path, classes[1:].tolist(), labels.__getitem__, runs, columns, "")
    back = read_annotations(path, labels.shape)
    names = np.array([*back.classes, ""])[back.labels(slice(None))]
    np.testing.assert_array_equal(names, classes[labels])
    for feature in json.loads(path.read_text())["features"]:
        assert len(feature["properties"]["classification"]["color"]) == 3


@pytest.mark.filterwarnings("ignore:Image data contains NaN")
@given(arrays(np.float32, array_shapes(min_dims=3, max_dims=3, max_side=5)), st.integers(1, 4))
def test_rasters_written_in_strips_read_back_elsewhere(tmp_path_factory, planes, step):
    folder, grid_nm = tmp_path_factory.mktemp("r"), [450.125 + i for i in range(len(planes))]
    heading = Heading(
        channels=[f"<é&{nm}" for nm in grid_nm],
        shape=planes.shape[1:],
        description="a < b & c",
        pixel_size_um=0.325,
        wavelengths_nm=grid_nm,
    )
    for raster in (
        create_ome_tiff(folder / "a.ome.tif", heading, np.float32),
        create_envi(folder / "a.hdr", folder / "a.img", heading),
    ):
        for top in range(0, planes.shape[1], step):
            raster.write(slice(top, top + step), planes[:, top : top + step])

    back = tifffile.imread(folder / "a.ome.tif")
    np.testing.assert_array_equal(back.reshape(planes.shape), planes)
    (image,) = ome_types.from_tiff(folder / "a.ome.tif").images
    assert (image.description, image.pixels.physical_size_x) == ("a < b & c", 0.325)
    assert [channel.name for channel in image.pixels.channels] == heading.channels
    assert [channel.emission_wavelength for channel in image.pixels.channels] == grid_nm

    other = envi.open(folder / "a.hdr")
    with other.fid:
        np.testing.assert_array_equal(other.open_memmap(interleave="bsq"), planes)
    assert other.bands.centers == grid_nm
    assert other.metadata["pixel size"] == ["0.325", "0.325", "units=Micrometers"]


@pytest.mark.parametrize("old", [{}, {"a.hdr": "old", "a.img": "old"}])
def test_a_fault_between_two_moves_leaves_what_was_there(tmp_path, monkeypatch, old):
    for name, text in old.items():
        (tmp_path / name).write_text(text)
    replace = Path.replace

    def fail_on_new_header(source, target):
        if target.suffix == ".hdr" and source.read_text() == "new":
            raise PermissionError("in use")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", fail_on_new_header)
    paths = [tmp_path / "a.hdr", tmp_path / "a.img"]
    with pytest.raises(PermissionError), replacing_together(paths, overwrite=True) as drafts:
        [draft.write_text("new") for draft in drafts]
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == old


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("a.tif", "a.tif"),
        ("a.hdr", "a.img"),
        ("a.raw", "a.hdr"),
        ("a.raw", "a.raw.hdr"),
        ("a.img.hdr", "a.img"),
        ("A.HDR", "a.dat"),
    ],
)
def test_no_file_of_an_input_is_a_target(tmp_path, source, target):
    (tmp_path / source).touch()
    with pytest.raises(ValueError, match="would change the input"):
        refuse_inputs([tmp_path / target], [tmp_path / source])
    refuse_inputs([tmp_path / "a.od.hdr", tmp_path / "a.png"], [tmp_path / source])


def result(field, count):
    pixels = {"classes": {"-ve": count, "glass": 1}, "status": {"tissue": count + 1, "glass": 7}}
    facts = {"model": "@m", "verdict": "Fine, so far.", "cube": "é.hdr", "simulated": True}
    return facts | {"field": field, "pixels": pixels, "pixel_size_um": 500}


def test_areas_keep_other_batches_and_names_stay_text(tmp_path):
    first, second = AreaTable(tmp_path), AreaTable(tmp_path)
    first.update([result("=1+1", 9), result("007", 3)])
    second.update([result("=1+1", 4)])
    assert "=1+1" in AreaTable(tmp_path)
    with first.path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))[1:]
    assert [row[:6] for row in rows] == [
        ["007", "'-ve", "tissue", "3", "0.75", "0.750000"],
        ["007", "glass", "tissue", "1", "0.25", "0.250000"],
        ["007", "", "glass", "7", "1.75", ""],
        ["'=1+1", "'-ve", "tissue", "4", "1", "0.800000"],
        ["'=1+1", "glass", "tissue", "1", "0.25", "0.200000"],
        ["'=1+1", "", "glass", "7", "1.75", ""],
    ]
    assert rows[0][6:] == ["simulated", "'@m", "Fine, so far.", "é.hdr"]


@pytest.mark.parametrize("content", [b"my,notes\n", b"field;class\n", b"\xff\xfe", b""])
def test_another_table_is_left_alone(tmp_path, content):
    (tmp_path / "areas.csv").write_bytes(content)
    with pytest.raises(ValueError, match="Rename it"):
        AreaTable(tmp_path)
