from concurrent.futures import CancelledError
from types import SimpleNamespace

import numpy as np
import pytest

from bandwise.drivers.rig.calibrate import calibrate, stale_reason
from bandwise.drivers.rig.core import load_core
from bandwise.drivers.rig.errors import RigError
from bandwise.drivers.rig.rig import Rig
from bandwise.drivers.rig.settings import RigSettings
from bandwise.drivers.runs.calibration import load_calibration
from bandwise.simulators.settings import BLANK_UM

GRID_NM = [420, 540, 620, 730]


def change(rig, **settings):
    rig.settings = rig.settings.model_copy(update=settings)


def run(rig, folder, progress=lambda band: None):
    return calibrate(rig, GRID_NM, folder / "calibration.zarr", progress)


@pytest.mark.parametrize("exposure_ms", [0.2, 8])
def test_each_exposure_puts_glass_near_four_fifths_of_the_range(
    simulated_rig, tmp_path, exposure_ms
):
    rig, _ = simulated_rig(exposure_ms=exposure_ms)
    rig.move((30, 40))
    done = []
    run(rig, tmp_path, done.append)
    stored = load_calibration(tmp_path / "calibration.zarr")
    assert done == [0, 1, 2, 3]
    assert stored.wavelengths_nm.tolist() == GRID_NM
    assert [stored.white[i].max() / 4095 for i in done] == pytest.approx([0.8] * 4, abs=0.08)
    assert stored.exposures_ms[[0, 3]].min() > 1.3 * stored.exposures_ms[1]
    assert rig.position_um() == (30, 40)
    assert not rig.core.getShutterOpen()


def test_references_are_averages(simulated_rig, tmp_path):
    rig, _ = simulated_rig()
    change(rig, reference_frames=9)
    calibration = run(rig, tmp_path)
    assert calibration.dark.mean() == pytest.approx(100, abs=0.1)
    assert calibration.dark.std() == pytest.approx(1.5 / 3, rel=0.1)
    white = calibration.white[1] - 100.0
    noise = np.diff(white, 2).std() / 6**0.5  # second differences remove the vignetting
    assert noise == pytest.approx((white.mean() / 4 / 9) ** 0.5, rel=0.1)


def test_tissue_is_refused_as_white(simulated_rig, tmp_path):
    rig, _ = simulated_rig()
    change(rig, blank_um=None)
    with pytest.raises(RigError, match="tissue in the white reference"):
        run(rig, tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("fault", "message"),
    [("filter-sticks", "same at every wavelength"), ("camera-raises", "camera failed")],
)
def test_a_fault_leaves_no_calibration(simulated_rig, tmp_path, fault, message):
    rig, bench = simulated_rig()
    bench.arm(fault, 0)
    with pytest.raises(RigError, match=message):
        run(rig, tmp_path)
    assert not list(tmp_path.iterdir())
    assert (bench.is_open, bench.position_um) == (False, (0, 0))


@pytest.mark.parametrize(("counts", "message"), [(100, "no light"), (4095, "Dim the lamp")])
def test_too_little_or_too_much_light_is_refused(simulated_rig, tmp_path, counts, message):
    rig, bench = simulated_rig()
    bench.expose = lambda out, exposure_ms: out.fill(counts if bench.is_open else 100)
    with pytest.raises(RigError, match=message):
        run(rig, tmp_path)


def test_cancelling_leaves_nothing_and_returns_the_stage(simulated_rig, tmp_path):
    rig, bench = simulated_rig()

    def cancel(band):
        assert bench.position_um == BLANK_UM
        raise CancelledError

    with pytest.raises(CancelledError):
        run(rig, tmp_path, cancel)
    assert not list(tmp_path.iterdir())
    assert (bench.is_open, bench.position_um) == (False, (0, 0))


def test_a_changed_set_up_makes_it_stale(simulated_rig, tmp_path):
    rig, _ = simulated_rig()
    calibration = run(rig, tmp_path)
    assert stale_reason(calibration, rig, GRID_NM) is None
    rig.core.setROI(0, 0, 64, 64)
    assert "ROI and wavelengths changed" in stale_reason(calibration, rig, GRID_NM[:3])


def test_a_camera_that_clips_below_its_bit_depth_is_named(simulated_rig, tmp_path, monkeypatch):
    rig, _ = simulated_rig()
    change(rig, saturation=None)
    monkeypatch.setattr("bandwise.drivers.rig.calibrate.EXPOSURES_MS", (0.05, 30))
    with pytest.raises(RigError, match=r"rig\.saturation = 4095"):
        run(rig, tmp_path)


CHANGES = {
    "camera": lambda core: core.setCameraDevice("Spare"),
    "ROI": lambda core: core.setROI(8, 8, 64, 64),
    "binning": lambda core: core.setProperty("Camera", "Binning", 2),
    "gain": lambda core: core.setProperty("Camera", "Gain", 2),
    "objective": lambda core: core.setState("Nosepiece", 3),
    "wavelengths": lambda core: None,
}


@pytest.mark.parametrize("what", CHANGES)
def test_each_change_to_real_adapters_makes_it_stale(what, tmp_path):
    adapters = pytest.importorskip("mm_test_adapters", reason="needs mm-test-adapters")
    devices = {"Spare": "DCam", "Camera": "DCam", "Shutter": "DShutter"}
    devices |= {"Wheel": "DWheel", "Nosepiece": "DObjective"}
    lines = [f"Device,{label},DemoCamera,{name}" for label, name in devices.items()]
    lines += [f"Property,Core,{x}" for x in ("Initialize,1", "Camera,Camera", "Shutter,Shutter")]
    (cfg := tmp_path / "rig.cfg").write_text("\n".join(lines))
    wheel = {"device": "Wheel", "property": "State"}
    settings = RigSettings(cfg=cfg, objective="Nosepiece", filter=wheel)
    rig = Rig(load_core(cfg, adapters.device_adapter_path()), settings)
    calibration = SimpleNamespace(setup=rig.setup(), wavelengths_nm=GRID_NM)
    assert stale_reason(calibration, rig, GRID_NM) is None
    CHANGES[what](rig.core)
    grid_nm = [421, *GRID_NM[1:]] if what == "wavelengths" else GRID_NM
    assert what in stale_reason(calibration, rig, grid_nm)
    rig.close()
