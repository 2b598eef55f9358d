import re
from types import SimpleNamespace

import pytest

from bandwise.daemon import microscope
from bandwise.daemon.cli.rigs import doctor
from bandwise.daemon.config import Config
from bandwise.daemon.connection import exclusive, folder_lock
from bandwise.daemon.jobs.doctor import examine
from bandwise.drivers.rig import adapters, calibrate, settling
from bandwise.simulators import CFG

HANGING = """\
import threading
from bandwise.simulators import Bench, SimulatorSettings, devices

bench = Bench(SimulatorSettings(rows=32, columns=32))
devices._shared_bench = lambda: bench


class Camera(devices.Camera):
    def snap(self, buffer):
        threading.Event().wait()
"""


@pytest.fixture
def checks(tmp_path, monkeypatch):
    """The checks of a small simulated rig, by name, after `spoil` has had its way with it."""
    monkeypatch.setattr(settling, "STEADY_S", 0.05)
    monkeypatch.setattr(calibrate, "EXPOSURES_MS", (0.05, 30))
    load = microscope.load_devices

    def run(spoil=lambda rig, bench: None, grid_nm=(450, 540, 620), **simulator):
        def spoilt(config):
            loaded = load(config)
            spoil(loaded.rig, loaded.bench)
            benches.append(loaded.bench)
            return loaded

        benches = []
        monkeypatch.setattr(microscope, "load_devices", spoilt)
        quick = {"rows": 64, "columns": 64, "settle_ms": 0, "exposure_ms": 1} | simulator
        config = Config(folder=tmp_path, wavelengths_nm=grid_nm, simulator=quick)
        found = {check.name: check for check in examine(config)}
        assert not benches[0].is_open
        return found

    return run


def failures(checks):
    return {name: check.detail for name, check in checks.items() if not check.ok}


def test_a_sound_rig_passes(checks):
    found = checks(triggered=True, settle_ms=5)
    assert " ".join(found) == "adapters devices disk wavelengths light filter settling triggers"
    assert not failures(found)


def test_a_settling_time_that_is_too_short_fails_with_the_measured_one(checks):
    found = checks(lambda rig, bench: setattr(bench, "settle_s", 0.06), settle_ms=10)
    assert list(failures(found)) == ["settling"]
    assert 40 < found["settling"].settle_ms < 67  # a late wake-up can only shorten it
    assert "set settle_ms = " in found["settling"].detail


@pytest.mark.parametrize(
    ("fault", "name", "words"),
    [("lamp-fails", "light", "no light"), ("filter-sticks", "filter", "light is the same")],
)
def test_a_fault_fails_its_own_check(checks, fault, name, words):
    [(failed, detail)] = failures(checks(lambda rig, bench: bench.arm(fault, 0))).items()
    assert failed == name
    assert words in detail


def test_a_missing_trigger_cable_fails(checks):
    found = checks(lambda rig, bench: setattr(bench, "trigger", lambda: None), triggered=True)
    assert list(failures(found)) == ["triggers"]


def test_the_range_and_the_disk_are_checked(checks, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=100_000))
    found = failures(checks(grid_nm=(400, 500), filter="kurios"))
    assert "room for 3 fields" in found["disk"]
    assert "400 nm: Wavelength runs from 420 to 730" in found["wavelengths"]


def test_a_mismatched_adapter_is_named_with_both_versions(tmp_path, monkeypatch):
    folder = pytest.importorskip("mm_test_adapters").device_adapter_path()
    (cfg := tmp_path / "rig.cfg").write_text("Device,Camera,DemoCamera,NoSuchDevice\n")
    config = Config(rig={"cfg": cfg, "adapters": folder, "filter": {"device": "Filter"}})
    assert [check.name for check in examine(config)] == ["devices"]
    built_for = adapters.core_interface()
    monkeypatch.setattr(adapters, "core_interface", lambda: 99)
    [check] = examine(config)
    assert (check.name, check.ok) == ("adapters", False)
    assert re.search(f"DemoCamera has .* version {built_for}, but .* version 99", check.detail)


def test_it_refuses_to_run_beside_a_daemon(tmp_path):
    (path := tmp_path / "station.toml").write_text('folder = "."\n[simulator]\n')
    with exclusive(tmp_path, folder_lock(tmp_path)), pytest.raises(ValueError, match="Another"):
        doctor(path)


def test_a_hung_camera_ends_the_command_with_a_failure(bandwise, tmp_path, monkeypatch):
    (tmp_path / "hanging.py").write_text(HANGING)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "rig.cfg").write_text(
        CFG.read_text().replace("bandwise.simulators.devices", "hanging", 1)
    )
    (path := tmp_path / "station.toml").write_text(
        '[rig]\ncfg = "rig.cfg"\ntimeout_s = 0.1\nfilter.device = "Filter"\n'
    )
    report = bandwise("doctor", path, code=1)
    assert not report["ok"]
    assert "camera stopped answering" in report["checks"][-1]["detail"]
