"""One contract, on the simulated devices and on Micro-Manager's C++ adapters alike."""

import time
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pytest

from bandwise.drivers.rig.core import load_core
from bandwise.drivers.rig.errors import DeviceError
from bandwise.drivers.rig.rig import Band, Rig
from bandwise.drivers.rig.settings import FilterSettings, RigSettings
from bandwise.simulators import Bench, SimulatorSettings, simulated_core

PLAN = [Band(620, 2), Band(450, 1), Band(540, 3)]
CFG = """\
Device,Camera,DemoCamera,DCam
Device,Shutter,DemoCamera,DShutter
Device,Stage,DemoCamera,DXYStage
Device,Focus,DemoCamera,DStage
Device,DAC,DemoCamera,D-DA
Device,Filter,{device}
Property,Core,Initialize,1
Property,Core,Camera,Camera
Property,Core,Shutter,Shutter
Property,Core,XYStage,Stage
Property,Core,Focus,Focus
Property,Camera,OnCameraCCDXSize,64
Property,Camera,OnCameraCCDYSize,48
{lines}
"""


class Kind(NamedTuple):
    device: str | None
    lines: str = ""
    settings: dict | None = None
    values: tuple = (620, 450, 540)


KINDS = {
    "simulated": Kind(None),
    "monochromator": Kind("Utilities,DA Monochromator", "Property,Filter,DA Device,DAC"),
    "lagging": Kind(
        "NotificationTester,NTAsyncProperty",
        "Property,Filter,SlewTimePerUnit_s,0.0001\nProperty,Filter,UpdateInterval_s,0.005",
        {"property": "TestProperty"},
    ),
    "wheel": Kind(
        "DemoCamera,DStateDevice",
        settings={"preset": "wheel", "table": [(450, 1), (540, 2), (620, 3), (5000, 99)]},
        values=(3, 1, 2),
    ),
}


@pytest.fixture(params=KINDS)
def kind(request):
    return KINDS[request.param]


@pytest.fixture
def make_rig(kind, tmp_path):
    cfg, rigs = tmp_path / "rig.cfg", []

    def make(**changes):
        if kind.device:
            adapters = pytest.importorskip("mm_test_adapters", reason="needs mm-test-adapters")
            cfg.write_text(CFG.format(device=kind.device, lines=kind.lines))
            core = load_core(cfg, adapters.device_adapter_path())
        else:
            core = simulated_core(Bench(SimulatorSettings(rows=48, columns=64, settle_ms=0)))
        chosen = {"device": "Filter", "settle_ms": 0} | (kind.settings or {}) | changes
        rigs.append(Rig(core, RigSettings(cfg=cfg, filter=FilterSettings(**chosen))))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.close()


@pytest.fixture
def rig(make_rig):
    return make_rig()


def spy(rig, method, probe):
    """What `probe` gives just before each call of one of the core's methods."""
    seen, original = [], getattr(rig.core, method)

    def call(*arguments):
        seen.append(probe())
        return original(*arguments)

    setattr(rig.core, method, call)
    return seen


def test_frames_come_in_order_with_their_wavelength_and_exposure(rig, kind):
    core = rig.core

    def state():
        value = float(core.getProperty(*rig.filter.address))
        return value, core.getExposure(), core.getShutterOpen(), core.deviceBusy("Filter")

    seen = spy(rig, "snapImage", state)
    frames = list(rig.bands(PLAN))
    assert seen == [(v, b.exposure_ms, True, False) for v, b in zip(kind.values, PLAN, strict=True)]
    assert [(frame.shape, frame.dtype) for frame in frames] == [((48, 64), np.uint16)] * 3
    assert len({frame.tobytes() for frame in frames}) == 3
    assert not core.getShutterOpen()


def test_no_frame_is_taken_before_our_own_settling_time(make_rig):
    rig = make_rig(settle_ms=30)
    tuned, snapped = (spy(rig, name, time.perf_counter) for name in ("setProperty", "snapImage"))
    list(rig.bands(PLAN))
    assert np.subtract(snapped, tuned).min() > 0.029


def test_a_value_that_the_device_rejects_raises_and_takes_no_frame(rig, monkeypatch):
    # Past our own check, as when a device publishes no limits. The lagging one takes any number.
    value = rig.filter.value
    monkeypatch.setattr(rig.filter, "value", lambda nm: 5000 if nm == 450 else value(nm))
    if rig.filter.address[1] == "TestProperty":
        pytest.skip("this adapter rejects no value")
    snaps = spy(rig, "snapImage", lambda: None)
    with pytest.raises(DeviceError, match="filter failed to tune to 450 nm"):
        list(rig.bands(PLAN))
    assert len(snaps) == 1
    assert not rig.core.getShutterOpen()


def test_a_snap_that_raises_raises_and_the_next_field_is_sound(rig):
    outcomes = iter([1, 0, 1, 1, 1])
    spy(rig, "snapImage", lambda: 1 / next(outcomes))
    frames = rig.bands(PLAN)
    next(frames)
    with pytest.raises(DeviceError, match="camera failed to take a frame"):
        next(frames)
    assert not rig.core.getShutterOpen()
    assert len(list(rig.bands(PLAN))) == 3


def test_an_abandoned_loop_closes_the_shutter_and_trusts_the_filter_no_more(rig):
    with closing(rig.bands(PLAN)) as frames:
        next(frames)
        assert rig.core.getShutterOpen()
    assert not rig.core.getShutterOpen()
    tunings = spy(rig, "setProperty", lambda: None)
    list(rig.bands(PLAN[1:2]))
    assert len(tunings) == 1


def test_a_shutter_left_open_is_closed_at_the_start(rig):
    rig.core.setShutterOpen(True)
    assert not Rig(rig.core, rig.settings).core.getShutterOpen()


def test_frames_wait_for_the_stages(rig):
    seen = spy(rig, "snapImage", lambda: [rig.core.deviceBusy(d) for d in ("Stage", "Focus")])
    rig.move((np.float32(300), -150), 12)
    list(rig.bands(PLAN[:1]))
    assert seen == [[False, False]]
    assert (*rig.position_um(), rig.focus_um()) == pytest.approx((300, -150, 12), abs=0.05)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"device": "LCTF"}, "no filter 'LCTF'.*Camera"), ({"property": "Nm"}, "no property 'Nm'")],
)
def test_a_wrong_name_lists_the_right_ones(make_rig, changes, message):
    with pytest.raises(ValueError, match=message):
        make_rig(**changes)


def test_a_table_gives_only_what_it_covers(make_rig):
    tunable = make_rig(table=[(400, 402), (500, 602)], interpolate=True).filter
    assert tunable.value(450) == 502
    with pytest.raises(ValueError, match="501 nm: its table"):
        tunable.value(501)


def test_a_cfg_that_does_not_load_is_named(tmp_path):
    (tmp_path / "bad.cfg").write_text("Device,Camera,NoSuchAdapter,Camera\n")
    with pytest.raises(DeviceError, match=r"cannot load .*bad\.cfg"):
        load_core(tmp_path / "bad.cfg")
