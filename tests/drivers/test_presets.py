"""Each preset, on a simulated filter with its adapter's property names and faults."""

import time
from types import SimpleNamespace

import pytest

from bandwise.drivers.rig.calibrate import stale_reason
from bandwise.drivers.rig.core import load_core
from bandwise.drivers.rig.errors import DeviceError, RigError
from bandwise.drivers.rig.rig import Band, Rig
from bandwise.drivers.rig.settings import PRESETS

PLAN = [Band(620, 0.2), Band(450, 0.2), Band(540, 0.2)]


def with_filter(rig, **changes):
    changed = rig.settings.filter.model_copy(update=changes)
    return Rig(rig.core, rig.settings.model_copy(update={"filter": changed}))


def path_nm(rig, bench, plan=PLAN):
    """What was really in the light path as each exposure began."""
    seen, expose = [], bench.expose

    def spy(*arguments):
        seen.append(bench.wavelength_nm(time.perf_counter()))
        expose(*arguments)

    bench.expose = spy
    list(rig.bands(plan))
    return seen


@pytest.mark.parametrize("preset", PRESETS)
def test_each_frame_is_taken_at_its_wavelength(simulated_rig, preset):
    rig, bench = simulated_rig(filter=preset, settle_ms=5)
    rig.filter.warm_up()
    assert path_nm(rig, bench) == pytest.approx([620, 450, 540])
    with pytest.raises(ValueError, match="cannot give 2000 nm"):
        rig.filter.value(2000)


@pytest.mark.parametrize(
    ("preset", "honest"), [("kurios", False), ("aotf", False), ("varia", True)]
)
def test_busy_is_enough_only_where_it_is_honest(simulated_rig, preset, honest):
    rig, bench = simulated_rig(filter=preset, settle_ms=1000 - 980 * honest)
    rig.filter.warm_up()
    assert (path_nm(with_filter(rig, settle_ms=0), bench) == [620, 450, 540]) == honest


@pytest.mark.parametrize("preset", ["kurios", "vf-5", "wheel"])
def test_a_fraction_is_refused_where_it_would_be_dropped(simulated_rig, preset):
    with pytest.raises(ValueError, match=r"cannot give 550\.5 nm"):
        simulated_rig(filter=preset)[0].filter.value(550.5)


def test_an_aotf_is_interpolated_between_the_rows_of_its_table(simulated_rig):
    rig, _ = simulated_rig(filter="aotf")
    assert rig.filter.value(555) == pytest.approx(55_000 / 555, rel=1e-4)
    with pytest.raises(ValueError, match=r"Fill in rig\.filter\.table"):
        with_filter(rig, table=[])


def test_a_kurios_that_stays_cold_is_named(simulated_rig, monkeypatch):
    monkeypatch.setattr("bandwise.simulators.devices.Filter._status", lambda self: "Warm Up")
    rig = with_filter(simulated_rig(filter="kurios", timeout_s=0.1)[0], warm_up_s=0)
    with pytest.raises(DeviceError, match=r"failed to warm up.*Ready"):
        rig.filter.warm_up()


def test_a_kurios_bandwidth_belongs_to_the_calibration_and_must_not_be_black(simulated_rig):
    rig, _ = simulated_rig(filter="kurios")
    calibration = SimpleNamespace(setup=rig.setup(), wavelengths_nm=[500])
    rig.core.setProperty("Filter", "Bandwidth", "Black")
    assert "filter setting changed" in stale_reason(calibration, rig, [500])
    with pytest.raises(RigError, match="Bandwidth is Black"):
        rig.filter.warm_up()


def test_a_varispec_is_never_read_back(simulated_rig):
    rig, bench = simulated_rig(filter="varispec")
    bench.arm("filter-hangs", 0)
    assert path_nm(rig, bench) == [620, 450, 540]


def test_setting_a_property_of_a_real_adapter_does_not_read_it(tmp_path, monkeypatch):
    adapters = pytest.importorskip("mm_test_adapters", reason="needs mm-test-adapters")
    (cfg := tmp_path / "rig.cfg").write_text(
        "Device,Wheel,DemoCamera,DWheel\nProperty,Core,Initialize,1\n"
    )
    core, reads = load_core(cfg, adapters.device_adapter_path()), []
    monkeypatch.setattr(core, "getProperty", lambda *address: reads.append(address))
    core.setProperty("Wheel", "State", 3)
    assert (core.getState("Wheel"), reads) == (3, [])


def test_a_true_read_back_shows_a_stuck_filter_and_a_cached_one_hides_it(simulated_rig):
    rig, bench = simulated_rig(filter="shamrock", timeout_s=0.1)
    bench.arm("filter-sticks", 1)
    with pytest.raises(DeviceError, match="another value"):
        list(rig.bands(PLAN))
    rig, bench = simulated_rig(filter="monochromator")
    bench.arm("filter-sticks", 1)
    assert path_nm(rig, bench) == [620] * 3  # which leaves it to the frame checks
