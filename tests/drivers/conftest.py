import math

import pytest

from bandwise.drivers.rig.rig import Rig
from bandwise.simulators import Bench, SimulatorSettings, devices, simulated_core


@pytest.fixture
def simulated_rig(monkeypatch):
    """Makes a small, quick simulated rig, and gives it with its bench."""
    monkeypatch.setattr(devices, "STAGE_UM_PER_S", math.inf)

    def make(**changes):
        quick = {"rows": 128, "columns": 128, "settle_ms": 0, "exposure_ms": 0.5}
        settings = SimulatorSettings(**quick | changes)
        bench = Bench(settings)
        return Rig(simulated_core(bench), settings.rig(1)), bench

    return make
