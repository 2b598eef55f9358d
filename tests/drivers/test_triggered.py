from contextlib import closing

import numpy as np
import pytest

from bandwise.drivers.rig import triggered
from bandwise.drivers.rig.calibrate import calibrate, one_exposure
from bandwise.drivers.rig.checks import FrameChecks
from bandwise.drivers.rig.core import load_core
from bandwise.drivers.rig.errors import DeviceError, RigError
from bandwise.drivers.rig.rig import Band, Rig
from bandwise.drivers.rig.settings import RigSettings
from bandwise.simulators.settings import BLANK_UM

GRID_NM = [540, 450, 620, 500, 730, 420, 580]
PLAN = [Band(nm, 0.3) for nm in GRID_NM]
TESTER = """\
Device,Hub,SequenceTester,THub
Device,Camera,SequenceTester,TCamera-0
Device,Shutter,SequenceTester,TShutter-0
Device,Filter,SequenceTester,TSwitcher-0
Property,Camera,ImageMode,MachineReadable
Property,Camera,ImageWidth,128
Property,Camera,ImageHeight,128
Parent,Camera,Hub
Parent,Shutter,Hub
Parent,Filter,Hub
Property,Core,Initialize,1
Property,Core,Camera,Camera
Property,Core,Shutter,Shutter
Property,Filter,TriggerSourceDevice,TCamera-0
Property,Filter,TriggerSourcePort,ExposureStartEdge
Property,Filter,TriggerSequenceMaxLength,3
"""


def bursts(rig):
    counts, start = [], rig.core.startSequenceAcquisition
    rig.core.startSequenceAcquisition = lambda n, *rest: (counts.append(n), start(n, *rest))
    return counts


@pytest.mark.parametrize("preset", [None, "vf-5", "wheel"])
def test_a_triggered_field_equals_one_tuned_by_software(simulated_rig, preset):
    expected = np.array(list(simulated_rig()[0].bands(PLAN)), float)
    rig, bench = simulated_rig(triggered=True, filter=preset)
    counts = bursts(rig)
    found = np.array(list(rig.bands(PLAN, urgent=2)), float)
    assert found.mean(axis=2) == pytest.approx(expected.mean(axis=2), rel=0.02)
    assert (counts, bench.is_open, bench.sequence_nm) == ([2, 5], False, None)


def test_a_batch_fits_the_buffer(simulated_rig, monkeypatch):
    monkeypatch.setattr(triggered, "BUFFER_MB", 1)
    rig, _ = simulated_rig(triggered=True, rows=400, columns=400)
    counts = bursts(rig)
    assert (len(list(rig.bands(PLAN))), counts) == (7, [3, 3])


@pytest.mark.parametrize("position_um", [(0, 0), BLANK_UM], ids=["tissue", "glass"])
@pytest.mark.parametrize("fault", ["trigger-missing", "trigger-lost", "trigger-extra"])
def test_a_trigger_fault_at_any_band_yields_no_frame(simulated_rig, fault, position_um):
    rig, bench = simulated_rig(triggered=True)
    rig.move(position_um)
    for band in range(len(PLAN)):
        bench.arm(fault, band)
        with pytest.raises(RigError, match="trigger cable"):
            next(rig.bands(PLAN))
        assert not bench.is_open
    assert len(list(rig.bands(PLAN))) == len(PLAN)


@pytest.mark.parametrize("pulses", [[1, 0, 1, 2, 1, 1], [2, 1, 1, 0, 1, 1]])
def test_a_lost_and_an_extra_trigger_do_not_cancel(simulated_rig, pulses):
    rig, bench = simulated_rig(triggered=True)
    trigger, counts = bench.trigger, iter(pulses)
    bench.trigger = lambda: [trigger() for _ in range(next(counts))]
    with pytest.raises(RigError, match="trigger cable"):
        next(rig.bands(PLAN))


def test_a_filter_too_slow_for_the_camera_fails(simulated_rig):
    rig, bench = simulated_rig(triggered=True, settle_ms=100)
    bench.trigger = lambda: bench.tune(next(bench.sequence_nm))
    with pytest.raises(RigError, match="settles between frames"):
        next(rig.bands(PLAN[:2]))


def test_bands_that_look_alike_are_no_fault(simulated_rig):
    rig, _ = simulated_rig(triggered=True, rows=32, columns=32)
    rig.move(BLANK_UM)
    assert len(list(rig.bands([Band(550 + i / 10, 0.3) for i in range(20)]))) == 20


def test_a_frame_missing_from_the_buffer_fails(simulated_rig):
    rig, _ = simulated_rig(triggered=True)
    pop = rig.core.popNextImageAndMD
    rig.core.popNextImageAndMD = lambda: (pop()[0], {"ImageNumber": "1"})
    with pytest.raises(DeviceError, match="frame 1 came in place of 0"):
        next(rig.bands(PLAN))


def test_calibration_finds_one_exposure_and_its_fields_pass_the_checks(simulated_rig, tmp_path):
    rig, _ = simulated_rig(triggered=True)
    grid_nm = sorted(GRID_NM)
    calibration = calibrate(rig, grid_nm, tmp_path / "c.zarr", lambda band: None)
    [exposure_ms] = set(calibration.exposures_ms)
    brightest = max(calibration.white[band].max() for band in range(7))
    assert brightest / 4095 == pytest.approx(0.8, abs=0.09)
    checks = FrameChecks(calibration)
    for band, frame in enumerate(rig.bands([Band(nm, exposure_ms) for nm in grid_nm])):
        checks.check(band, frame)


@pytest.mark.parametrize("fault", ["camera-stale", "camera-drops", "lamp-fails", "filter-sticks"])
def test_no_spoilt_frame_of_a_batch_passes_the_checks(simulated_rig, tmp_path, fault):
    rig, bench = simulated_rig(triggered=True)
    grid_nm = sorted(GRID_NM)
    calibration = calibrate(rig, grid_nm, tmp_path / "c.zarr", lambda band: None)
    checks, passed = FrameChecks(calibration), []

    def field():
        plan = [Band(nm, calibration.exposures_ms[0]) for nm in grid_nm]
        with closing(rig.bands(plan)) as frames:
            for band, frame in enumerate(frames):
                checks.check(band, frame)
                passed.append(band)

    bench.arm(fault, 3)
    with pytest.raises(RigError):
        field()
    assert len(passed) <= 3


def test_what_cannot_be_triggered_is_refused(simulated_rig):
    with pytest.raises(ValueError, match="cannot run a sequence"):
        simulated_rig(triggered=True, filter="varia")
    with pytest.raises(ValueError, match="needs a triggered rig"):
        simulated_rig()[1].arm("trigger-lost", 0)
    with pytest.raises(RigError, match="420 nm is 20 times dimmer"):
        one_exposure([420, 550], [100, 5])


def test_sequence_tester_records_the_bands_in_order(tmp_path, monkeypatch):
    adapters = pytest.importorskip("mm_test_adapters", reason="needs mm-test-adapters")
    from pymmcore_plus.seq_tester import decode_image

    def record(frame):
        packet = decode_image(frame.astype(np.uint8))
        state = {(s.device, s.property): s.value for s in packet.current_state}
        return state["TSwitcher-0", "Position"], packet.camera_info.is_sequence

    # Its frames are records of the devices' state, not pictures, so they are compared as such.
    monkeypatch.setattr(triggered, "blocks", lambda frame: record(frame)[0])
    monkeypatch.setattr(triggered, "same_frame", lambda first, second: first == second)
    (cfg := tmp_path / "rig.cfg").write_text(TESTER)
    table = [(nm, state) for state, nm in enumerate(sorted(GRID_NM))]
    wheel = {"device": "Filter", "preset": "wheel", "table": table, "settle_ms": 0}
    settings = RigSettings(cfg=cfg, filter=wheel, triggered=True)
    rig = Rig(load_core(cfg, adapters.device_adapter_path()), settings)
    states, in_sequence = zip(*map(record, rig.bands(PLAN)), strict=True)
    assert states == (3, 1, 5, 2, 6, 0, 4)
    assert in_sequence == (True,) * 6 + (False,)

    rig.core.setProperty("Filter", "TriggerSourceDevice", "")  # the cable is pulled
    with pytest.raises(RigError, match="trigger cable"):
        next(rig.bands(PLAN))
    rig.close()
