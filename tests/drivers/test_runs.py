import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import yaozarrs

from bandwise.drivers.cubes.opening import open_cube
from bandwise.drivers.runs.calibration import load_calibration, save_calibration
from bandwise.drivers.runs.field import FieldInfo, read_field
from bandwise.drivers.runs.recorder import Recorder

rng = np.random.default_rng(0)
DARK = rng.uniform(90, 110, (70, 9)).astype(np.float32)
WHITE = rng.integers(3000, 3500, (4, 70, 9), dtype=np.uint16)
FRAMES = rng.integers(0, 3000, (4, 70, 9), dtype=np.uint16)
FRAMES[3, 68, 2] = 4095
INFO = FieldInfo(id="f1", patient="007", position_um=(1, 2), pixel_size_um=0.5, simulated=True)


def calibrate(path, whites=WHITE):
    return save_calibration(
        path,
        wavelengths_nm=[450, 500.5, 550, 600],
        saturation=4095,
        setup={"camera": "A"},
        dark=DARK,
        bands=((10.0 + i, white) for i, white in enumerate(whites)),
    )


@pytest.fixture
def calibration(tmp_path):
    return calibrate(tmp_path / "calibration.zarr")


@pytest.fixture
def recorder(tmp_path, calibration):
    """Three bands planned, two taken."""
    recorder = Recorder(tmp_path / "field.zarr", calibration, [3, 1, 2], INFO)
    for band in (3, 1):
        recorder.write_band(band, FRAMES[band])
    return recorder


def test_calibration_round_trip(calibration):
    loaded = load_calibration(calibration.path)
    assert loaded.exposures_ms.tolist() == [10, 11, 12, 13]
    assert (loaded.saturation, loaded.setup) == (4095, {"camera": "A"})
    np.testing.assert_array_equal(loaded.dark, DARK, strict=True)
    np.testing.assert_array_equal(list(loaded.white), WHITE, strict=True)
    yaozarrs.validate_zarr_store(loaded.path)


def test_an_unfinished_calibration_leaves_nothing(tmp_path):
    with pytest.raises(ValueError, match="shorter"):
        calibrate(tmp_path / "calibration.zarr", WHITE[:3])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("ending", [None, "complete", "cancelled"])
def test_a_field_stands_alone_with_only_its_written_bands(recorder, calibration, ending):
    if ending:
        recorder.finish(ending, "why")
    shutil.rmtree(calibration.path)
    field, cube = read_field(recorder.path), open_cube(recorder.path)
    assert (field.info, field.reason, field.read_map()) == (INFO, "why" if ending else "", None)
    assert field.exposures_ms.tolist() == [11, 13]
    assert cube.wavelengths_nm.tolist() == [500.5, 600]
    assert (cube.status, cube.simulated, cube.pixel_size_um) == (ending or "partial", True, 0.5)
    expected = np.where(FRAMES == 4095, np.nan, (FRAMES - DARK) / (WHITE - DARK))
    np.testing.assert_allclose(cube.transmittance([1, 0], slice(60, 99)), expected[[3, 1], 60:])
    np.testing.assert_array_equal(cube.band(0), FRAMES[1], strict=True)


def test_copies_where_there_are_no_hard_links(tmp_path, calibration, monkeypatch):
    def refuse(*_):
        raise OSError

    monkeypatch.setattr(os, "link", refuse)
    Recorder(tmp_path / "f", calibration, [2], INFO).write_band(2, WHITE[2])
    assert (open_cube(tmp_path / "f").transmittance([0]) == 1).all()


def test_map_round_trip_is_valid_ome_zarr(recorder):
    arrays = {
        "labels": (FRAMES[0] % 3).astype(np.int8) - 1,
        "status": (FRAMES[1] % 4).astype(np.uint8),
        "probability": FRAMES[:2].astype(np.uint8),
    }
    recorder.write_map(classes=["normal", "cancer"], model={"name": "m"}, **arrays)
    recorder.finish("complete")
    stored = read_field(recorder.path).read_map()
    assert (stored.classes, stored.model) == (("normal", "cancer"), {"name": "m"})
    for name, array in arrays.items():
        np.testing.assert_array_equal(getattr(stored, name), array, strict=True)
    for group in ("", "labels/probability", "calibration", "calibration/dark"):
        yaozarrs.validate_zarr_store(recorder.path / group)


def test_a_black_frame_is_a_band(recorder):
    recorder.write_band(2, np.zeros_like(FRAMES[2]))
    assert not open_cube(recorder.path).band(1).any()


@pytest.mark.parametrize("damage", ["lost", "changed"])
def test_a_damaged_band_is_never_read(recorder, damage):
    recorder.finish("complete")
    file = recorder.path / "0" / "c.0.0.0"
    content = bytearray(file.read_bytes())
    file.unlink()
    if damage == "changed":
        content[100] ^= 1
        file.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        open_cube(recorder.path).band(0)


def test_a_write_fault_is_an_os_error(recorder):
    shutil.rmtree(recorder.path / "0")
    (recorder.path / "0").touch()
    with pytest.raises(OSError, match="Cannot write"):
        recorder.write_band(2, FRAMES[2])


@pytest.mark.parametrize(("band", "frame"), [(0, FRAMES[0]), (3, FRAMES[3]), (2, FRAMES[2, :1])])
def test_unplanned_repeated_and_misshapen_bands_are_refused(recorder, band, frame):
    with pytest.raises(ValueError, match=r"not planned|takes"):
        recorder.write_band(band, frame)


def test_other_folders_and_newer_formats_are_refused(recorder, calibration, tmp_path):
    with pytest.raises(ValueError, match="not a Bandwise field"):
        open_cube(tmp_path)
    with pytest.raises(ValueError, match="but a calibration"):
        open_cube(calibration.path)
    with pytest.raises(ValueError, match="Leave out --values"):
        open_cube(recorder.path, values="transmittance")
    metadata = json.loads((recorder.path / "zarr.json").read_text())
    metadata["attributes"]["bandwise"]["version"] = 2
    (recorder.path / "zarr.json").write_text(json.dumps(metadata))
    with pytest.raises(ValueError, match="Upgrade"):
        open_cube(recorder.path)


RECORD_FOR_EVER = """
import itertools
from bandwise.drivers.runs.calibration import load_calibration
from bandwise.drivers.runs.field import FieldInfo
from bandwise.drivers.runs.recorder import Recorder

calibration = load_calibration("calibration.zarr")
for n in itertools.count():
    recorder = Recorder(f"field-{n}", calibration, [2, 0, 3], FieldInfo(id="f", simulated=True))
    for band in (2, 0, 3):
        recorder.write_band(band, calibration.white[band])
        print(flush=True)
    recorder.finish("complete")
"""


def test_a_killed_recorder_leaves_only_true_bands(calibration, tmp_path):
    command = [sys.executable, "-c", RECORD_FOR_EVER]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        for _ in range(4):
            process.stdout.readline()
        process.kill()
    cubes = [open_cube(path) for path in sorted(tmp_path.glob("field-*"))]
    assert cubes[0].status == "complete"
    assert cubes[1].shape[0] >= 1
    for cube in cubes:
        assert cube.status == "partial" or cube.shape[0] == 3
        assert (cube.transmittance(range(cube.shape[0])) == 1).all()
