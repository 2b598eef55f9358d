"""A station in this process, whose settings can be made to disagree with its simulated rig."""

import shutil
from itertools import product
from types import SimpleNamespace

import pytest

from bandwise.daemon import Config
from bandwise.daemon import protocol as p
from bandwise.daemon.microscope import open_microscope
from bandwise.daemon.testing import QUICK
from bandwise.daemon.worker.link import Cancellation, Order
from bandwise.daemon.worker.station import Station
from bandwise.drivers import RigError
from bandwise.drivers.rig.settings import Orientation

MOUNT = Orientation(transpose=True, flip_y=True)


@pytest.fixture(scope="module")
def station(tmp_path_factory):
    simulator = QUICK | {"orientation": MOUNT}
    folder = tmp_path_factory.mktemp("guards")
    (folder / "fields").mkdir()
    config = Config(folder=folder, wavelengths_nm=[460, 540, 620], simulator=simulator)
    station = Station(open_microscope(config), lambda event: None, Cancellation())
    station.do(Order("calibrate", p.Calibrate()))
    yield station
    station.close()


@pytest.fixture
def scan(station, monkeypatch):
    def scan(corners_um=(0, 0, 100, 100), **settings):
        monkeypatch.setattr(
            station.rig, "settings", station.rig.settings.model_copy(update=settings)
        )
        station.do(Order("scan", p.Scan(specimens=[p.Specimen(rectangles_um=[corners_um])])))

    return scan


def test_every_wrong_orientation_is_refused_and_the_right_one_named(scan):
    for transpose, flip_x, flip_y in product((False, True), repeat=3):
        if (told := Orientation(transpose=transpose, flip_x=flip_x, flip_y=flip_y)) != MOUNT:
            with pytest.raises(ValueError, match="transpose = true, flip_x = false, flip_y = true"):
                scan(orientation=told)
    scan(orientation=MOUNT)


def test_a_rig_without_limits_is_refused(scan):
    with pytest.raises(ValueError, match=r"Set rig\.limits_um"):
        scan(limits_um=None)


def test_a_rig_that_cannot_see_eosin_is_refused(tmp_path):
    config = Config(folder=tmp_path, wavelengths_nm=[650, 700], simulator=QUICK)
    station = Station(open_microscope(config), lambda event: None, Cancellation())
    station.do(Order("calibrate", p.Calibrate()))
    with pytest.raises(ValueError, match="to see tissue by"):
        station.do(Order("scan", p.Scan(specimens=[p.Specimen(positions_um=[(0, 0)])])))
    station.close()


def test_too_little_disk_is_refused_before_anything_moves(scan, station, monkeypatch):
    before_um = station.rig.position_um()
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10**8))
    with pytest.raises(ValueError, match=r"has 0\.1 GB free"):
        scan((1000, 1000, 3000, 3000))
    assert station.rig.position_um() == before_um


def test_a_scan_that_begins_far_from_focus_stops(scan, station):
    station.rig.move(None, 90)
    with pytest.raises(RigError, match=r"10 positions in a row went wrong\. Nothing is sharp"):
        scan((0, 0, 500, 500))
    assert station.rig.focus_um() == 90
    station.rig.move(None, 0)


@pytest.mark.parametrize(
    ("device", "message"), [("setShutterOpen", "no light"), ("setXYPosition", "stage stopped")]
)
def test_a_dead_device_never_passes_for_glass(scan, station, monkeypatch, device, message):
    station.rig.move((20_000, 0))
    monkeypatch.setattr(station.rig.core, device, lambda *_: None)
    with pytest.raises(RigError, match=f"10 positions in a row went wrong.*{message}"):
        scan((0, 0, 500, 500))
