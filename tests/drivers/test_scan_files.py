import json

import numpy as np
import pytest
import tensorstore as ts
import yaozarrs

from bandwise.drivers.scans.journal import Journal, Visit
from bandwise.drivers.scans.mosaic import Mosaic, Tile
from bandwise.drivers.scans.plan import Plan

PLAN = Plan(
    specimens=["a"],
    positions_um=[(0, 0)],
    specimen_of=[0],
    patient="",
    bands="all",
    field_shape=(64, 64),
    pixel_size_um=0.5,
    orientation={},
    model={"classes": ["cancer", "normal"]},
    simulated=True,
    setup={},
)


def level(group, number):
    store = {"driver": "file", "path": f"{group / str(number)}/"}
    return ts.open({"driver": "zarr3", "kvstore": store}).result().read().result()


def test_tiles_join_into_a_valid_pyramid(tmp_path):
    rng, shape = np.random.default_rng(0), (70, 4200)
    rgb, codes = rng.integers(0, 256, (*shape, 3), np.uint8), rng.integers(1, 9, shape, np.uint8)
    Mosaic.create(tmp_path, PLAN, shape, (100, -50))
    mosaic, diagonal = Mosaic(tmp_path), np.add.outer(*map(np.arange, shape))
    for left, own in ((0, diagonal < 2101), (1999, diagonal >= 2101)):
        window = np.s_[:, left : left + 2201]
        mosaic.write(Tile(0, left, own[window], (codes * own)[window], rgb[window]))

    yaozarrs.validate_zarr_store(mosaic.path)
    assert Plan.of(tmp_path) == PLAN
    np.testing.assert_array_equal(level(mosaic.path, 0), rgb.transpose(2, 0, 1))
    np.testing.assert_array_equal(level(mosaic.path / "labels/map", 0)[0], codes)
    np.testing.assert_array_equal(level(mosaic.path / "labels/map", 1)[0, :17], codes[2::4, 2::4])
    means = rgb[:64, :4192].reshape(4, 16, -1, 16, 3).mean(axis=(1, 3)).transpose(2, 0, 1)
    np.testing.assert_allclose(level(mosaic.path, 2)[:, :4, :262], means, atol=1)
    ome = json.loads((mosaic.path / "zarr.json").read_text())["attributes"]["ome"]
    scale, shift = ome["multiscales"][0]["datasets"][1]["coordinateTransformations"]
    assert (scale["scale"], shift["translation"]) == ([1, 2, 2], [0, -49.25, 100.75])


def test_a_journal_survives_being_cut_anywhere_in_its_last_line(tmp_path):
    first, second = Visit(0, "j", "glass", pixels=(1, 2)), Visit(1, "j", "failed", reason="é\n")
    Journal.create(tmp_path)
    journal = Journal(tmp_path)
    journal.add(first)
    start = journal.path.stat().st_size
    journal.add(second)
    whole = journal.path.read_bytes()
    for cut in range(start, len(whole), 5):
        journal.path.write_bytes(whole[:cut])
        reopened = Journal(tmp_path)
        assert reopened.latest == {0: first}
        reopened.add(second)
        assert journal.path.read_bytes() == whole
    journal.path.write_bytes(b"?" + whole)
    with pytest.raises(ValueError, match="Line 1"):
        Journal(tmp_path)
