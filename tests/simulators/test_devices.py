import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from bandwise.drivers.rig.errors import DeviceError
from bandwise.drivers.rig.rig import Band, Rig
from bandwise.simulators import Bench, SimulatorSettings, simulated_core
from bandwise.simulators import bench as bench_module

DOCS = (Path(__file__).parents[2] / "docs" / "simulator.md").read_text(encoding="utf-8")


def test_a_frame_taken_early_shows_the_wavelength_that_was_in_the_path(monkeypatch):
    clock = SimpleNamespace(now=100, sleep=lambda s: None, time_ns=lambda: 0)
    clock.perf_counter = lambda: clock.now
    monkeypatch.setattr(bench_module, "time", clock)
    core = simulated_core(Bench(SimulatorSettings(rows=64, columns=64, exposure_ms=1)))
    core.setShutterOpen(True)
    core.setExposure(0.5)

    def snap(wavelength_nm, wait_s):
        core.setProperty("Filter", "Wavelength", wavelength_nm)
        assert not core.deviceBusy("Filter")
        assert float(core.getProperty("Filter", "Wavelength")) == wavelength_nm
        clock.now += wait_s
        core.snapImage()
        return core.getImage().mean()

    halfway, end, _ = snap(600, 1), snap(700, 1), snap(500, 1)
    assert snap(700, 0.025) == pytest.approx(halfway, rel=0.005)
    assert halfway != pytest.approx(end, rel=0.05)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("filter-rejects", "rejected the value"),
        ("filter-busy", "still busy"),
        ("camera-raises", "did not answer"),
    ],
)
def test_a_device_fault_raises_and_lasts_for_one_field(fault, message):
    settings = SimulatorSettings(rows=32, columns=32, settle_ms=0, timeout_s=0.1)
    bench = Bench(settings)
    rig, plan = Rig(simulated_core(bench), settings.rig(1)), [Band(500, 1), Band(600, 1)]
    for band in range(2):
        bench.arm(fault, band)
        with pytest.raises(DeviceError, match=message):
            list(rig.bands(plan))
        assert not bench.is_open
        assert len(list(rig.bands(plan))) == 2


def test_the_documented_script_runs_on_the_shipped_cfg():
    script, names = re.search(r"```python\n(.*?)```", DOCS, re.S)[1], {}
    exec(script, names)
    assert names["frame"].shape == (1024, 1024)
    assert 1500 < np.median(names["frame"]) < 3300


def test_every_setting_is_documented():
    assert [key for key in SimulatorSettings.model_fields if f"| `{key}` |" not in DOCS] == []
