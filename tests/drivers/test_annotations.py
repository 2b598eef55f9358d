import json

import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from bandwise.drivers.cohorts.annotations import read_annotations

SHAPE = (20, 30)
ALL = slice(None)


def box(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


def feature(classification, coordinates, kind="Polygon"):
    return {
        "type": "Feature",
        "geometry": {"type": kind, "coordinates": coordinates},
        "properties": {"classification": classification},
    }


def covered(geometry, shape):
    y, x = np.indices(shape) + 0.5
    return shapely.contains_xy(geometry, x, y)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("annotations") / "regions.geojson"

    def read(document):
        path.write_text(json.dumps(document), encoding="utf-8-sig")
        return read_annotations(path, SHAPE)

    return read


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: [f], lambda f: {"features": [f]}])
@pytest.mark.parametrize("name", [{"name": "Tumor: Positive "}, {"names": ["tumor", "Positive"]}])
def test_holes_and_parts_in_every_container(read, wrap, name):
    parts = [[box(-1, 2, 10, 12), box(3, 4, 6, 7)], [box(20, 15, 31, 21)[:-1]]]
    annotations = read(wrap(feature(name, parts, "MultiPolygon")))
    expected = np.full(SHAPE, -1, np.int16)
    expected[2:12, :10] = expected[15:, 20:] = 0
    expected[4:7, 3:6] = -1
    assert annotations.classes == ("tumor: positive",)
    np.testing.assert_array_equal(annotations.labels(ALL), expected, strict=True)


@given(st.integers(0, 10_000), st.integers(1, 25))
def test_strips_of_overlapping_polygons_agree_with_shapely(read, seed, height):
    rings = np.random.default_rng(seed).uniform(-1.5, (31.5, 21.5), (6, 5, 2))
    annotations = read([feature({"name": "abc"[i % 3]}, [r.tolist()]) for i, r in enumerate(rings)])
    inside = np.array([covered(shapely.Polygon(ring), SHAPE) for ring in rings])
    by_class = inside[:3] | inside[3:]
    expected = np.where(by_class.sum(axis=0) == 1, by_class.argmax(axis=0), -1)
    strips = [annotations.labels(slice(top, top + height)) for top in range(0, 25, height)]
    np.testing.assert_array_equal(np.concatenate(strips), expected)


def test_neighbours_share_no_pixel_and_leave_no_gap(read):
    left, right = feature("a", [box(0, 0, 10.5, 20)]), feature("b", [box(10.5, 0, 30, 20)])
    assert (read([left, right]).labels(ALL) == (np.arange(30) >= 10)).all()


def test_a_ring_may_touch_itself(read):
    ring = [[0, 0], [4, 0], [4, 4], [8, 4], [8, 8], [4, 8], [4, 4], [0, 4], [0, 0]]
    assert (read(feature("a", [ring])).labels(ALL) == 0).sum() == 32


def test_objects_without_class_or_area_are_counted(read):
    square = [box(0, 0, 5, 5)]
    annotations = read(
        [
            feature({"name": "a"}, square),
            feature(None, square),
            feature({"name": "Region*"}, square),
            feature({"name": "b"}, [1, 1], "Point"),
            feature({"name": "b"}, square[0], "LineString"),
        ]
    )
    assert (annotations.classes, annotations.skipped) == (("a",), 4)
    assert (annotations.labels(ALL) == 0).sum() == 25


def test_ignore_regions_mask_what_is_under_them(read):
    annotations = read([feature("Ignore*", [box(0, 0, 5, 20)]), feature("a", [box(0, 0, 30, 20)])])
    assert (annotations.classes, annotations.skipped) == (("a",), 1)
    assert (annotations.labels(ALL) == np.where(np.arange(30) < 5, -1, 0)).all()


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (feature("a", [box(0, 0, 20, 30)]), "y 0 to 30.*30 pixels wide and 20 high"),
        (feature("a", [box(0, 0, 0.5, 0.9)]), "in its pixels"),
        (feature(None, [box(0, 0, 5, 5)]), "no area with a class"),
        (feature("a", box(0, 0, 5, 5)), "object 1"),
        (feature("a", [box(0, 0, 5, None)]), "object 1"),
        ([feature("a", [box(0, 0, 5, 5)]), 3], "object 2"),
        ({"1": "normal"}, "no GeoJSON features"),
    ],
)
def test_bad_geojson_is_explained(read, document, message):
    with pytest.raises(ValueError, match=message):
        read(document)


def test_real_regions_agree_with_shapely(data):
    path, shape = data / "bladder/regions.geojson", (676, 844)
    annotations = read_annotations(path, shape)
    labels = annotations.labels(ALL)
    assert annotations.classes == ("epithelium", "stroma")
    for region in json.loads(path.read_text())["features"]:
        index = annotations.classes.index(region["properties"]["classification"]["name"])
        interior = shapely.geometry.shape(region["geometry"]).buffer(-1e-6)
        assert (labels[covered(interior, shape)] == index).all()


def test_real_qupath_exports(data):
    path, shape = data / "formats/TD_01_verysmall_mIF.geojson", (900, 950)
    annotations = read_annotations(path, shape)
    assert (annotations.classes, annotations.skipped) == (("class_1", "class_2"), 3)
    area = shapely.from_geojson(path.read_text()).area
    assert (annotations.labels(ALL) >= 0).sum() == pytest.approx(area, rel=0.01)
    with pytest.raises(ValueError, match="no area with a class"):
        read_annotations(data / "formats/qupath05.geojson", (7000, 10000))


NUMBERS = (np.arange(600).reshape(SHAPE) % 4).astype(np.uint8)


def save_indexed(path):
    image = Image.fromarray(NUMBERS)
    image.putpalette([255, 255, 255, 200, 0, 0, 0, 200, 0, 0, 0, 200])
    image.save(path)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("m.png", save_indexed),
        ("m.PNG", lambda path: Image.fromarray(NUMBERS).convert("RGB").save(path)),
        ("m.tif", lambda path: tifffile.imwrite(path, NUMBERS, photometric="miniswhite")),
        ("m.tiff", lambda path: tifffile.imwrite(path, NUMBERS.astype(np.float32))),
    ],
)
def test_label_images(tmp_path, name, save):
    save(tmp_path / name)
    assert read_annotations(tmp_path / name, SHAPE).classes == ("1", "2", "3")
    (tmp_path / "m.json").write_text('{"1": "Normal", "2": "cancer", "3": "Ignore*", "4": "fat"}')
    annotations = read_annotations(tmp_path / name, SHAPE)
    assert (annotations.classes, annotations.skipped) == (("cancer", "normal"), 1)
    expected = np.choose(NUMBERS[3:9], [-1, 1, 0, -1]).astype(np.int16)
    np.testing.assert_array_equal(annotations.labels(slice(3, 9)), expected, strict=True)


@pytest.mark.parametrize(
    ("pixels", "names", "message"),
    [
        (NUMBERS.T, "{}", "is 30 x 20, but its image is 20 x 30"),
        (np.dstack([NUMBERS, NUMBERS * 2, NUMBERS]), "{}", "holds colours"),
        (NUMBERS / 2, "{}", "not whole numbers"),
        (NUMBERS, '{"1": "a", "2": "b"}', "value 3"),
        (NUMBERS, '{"0": "normal", "1": "cancer"}', "0 means unlabelled"),
        (NUMBERS, '{"normal": 1}', "must name the classes like"),
        (NUMBERS, "{", "JSON"),
    ],
)
def test_bad_label_images_are_explained(tmp_path, pixels, names, message):
    tifffile.imwrite(tmp_path / "m.tif", pixels)
    (tmp_path / "m.json").write_text(names)
    with pytest.raises(ValueError, match=message):
        read_annotations(tmp_path / "m.tif", SHAPE)


@pytest.mark.parametrize("name", ["m.png", "m.tif"])
@pytest.mark.parametrize("length", [0, 6, 50])
def test_truncated_label_images_are_refused(tmp_path, name, length):
    save_indexed(tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:length])
    with pytest.raises(ValueError, match="cannot be decoded"):
        read_annotations(tmp_path / name, SHAPE)
