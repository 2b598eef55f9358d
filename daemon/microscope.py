"""The one place that knows whether a rig is real or simulated."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bandwise.daemon.config import Config
from bandwise.drivers.rig.core import load_core
from bandwise.drivers.rig.rig import Rig
from bandwise.drivers.runs.calibration import Calibration
from bandwise.drivers.runs.field import FieldInfo
from bandwise.drivers.runs.recorder import Recorder
from bandwise.models.model import Model
from bandwise.simulators.bench import Bench
from bandwise.simulators.devices import simulated_core
from bandwise.simulators.disk import BenchRecorder
from bandwise.simulators.settings import parse_fault

Record = Callable[[Path, Calibration, list[int], FieldInfo], Recorder]


@dataclass(frozen=True)
class Microscope:
    config: Config
    rig: Rig
    bench: Bench | None
    simulated: bool

    @property
    def record(self) -> Record:
        return partial(BenchRecorder, self.bench) if self.bench else Recorder

    def locate(self, model: Model) -> list[int]:
        """The rig's bands that a model needs. A replay of real tissue counts as real."""
        model.check_size("The rig's field", self.rig.shape, self.rig.pixel_size_um)
        grid_nm = np.array(self.config.wavelengths_nm)
        if self.bench and not self.bench.slide.simulated:
            return model.locate("the replayed cube", grid_nm, self.rig.pixel_size_um, False)
        return model.locate("the rig", grid_nm, self.rig.pixel_size_um, self.simulated)

    def check_range(self) -> None:
        for wavelength_nm in self.config.wavelengths_nm:
            self.rig.filter.value(wavelength_nm)

    def inject(self, name: str, band: int) -> None:
        if not self.bench:
            raise ValueError("Faults can be injected only into the simulated rig.")
        self.bench.arm(parse_fault(name), band)


def open_microscope(config: Config) -> Microscope:
    microscope = load_devices(config)
    microscope.check_range()
    return microscope


def load_devices(config: Config) -> Microscope:
    bench = None
    if config.rig:
        rig = Rig(load_core(config.rig.cfg, config.rig.adapters), config.rig)
    else:
        assert config.simulator
        bench = Bench(config.simulator, config.folder / "shutter-open")
        low_nm, high_nm = bench.slide.range_nm
        if config.wavelengths_nm[0] < low_nm or config.wavelengths_nm[-1] > high_nm:
            raise ValueError(f"The replayed cube covers only {low_nm:g} to {high_nm:g} nm.")
        rig = Rig(simulated_core(bench), config.simulator.rig(bench.slide.pixel_size_um))
    camera = rig.core.getDeviceLibrary(rig.core.getCameraDevice())  # a .cfg can load ours too
    return Microscope(config, rig, bench, camera.startswith("bandwise.simulators"))
