"""One driver for every tunable filter. What differs between them is in `FilterSettings`."""

import time

import numpy as np

from bandwise.drivers.rig.calls import Calls
from bandwise.drivers.rig.core import CMMCorePlus
from bandwise.drivers.rig.settings import FilterSettings


class TunableFilter:
    def __init__(self, core: CMMCorePlus, settings: FilterSettings, calls: Calls) -> None:
        self._core, self._calls, self.settings = core, calls, settings
        self.address = device, name = settings.device, settings.property
        if device not in core.getLoadedDevices():
            listed = ", ".join(core.getLoadedDevices())
            raise ValueError(f"The rig has no filter {device!r}. Its devices are: {listed}.")
        for needed in (name, *settings.ready):
            if not core.hasProperty(device, needed):
                listed = ", ".join(core.getDevicePropertyNames(device))
                raise ValueError(f"{device} has no property {needed!r}. It has: {listed}.")
        self._whole = core.getPropertyType(device, name).to_python() is int
        self._limits = (-np.inf, np.inf)
        if core.hasPropertyLimits(device, name):
            lower, upper = core.getPropertyLowerLimit, core.getPropertyUpperLimit
            self._limits = lower(device, name), upper(device, name)
        self._target: tuple[float, float] | None = None  # a wavelength, and when it has settled

    def value(self, wavelength_nm: float) -> float:
        """What to set the property to. A wavelength that it cannot give exactly is refused."""
        value, refusal = float(wavelength_nm), f"The filter cannot give {wavelength_nm:g} nm"
        if self.settings.table:
            known_nm, values = np.array(sorted(self.settings.table)).T
            between = self.settings.interpolate and known_nm[0] <= value <= known_nm[-1]
            if not (between or value in known_nm):
                raise ValueError(f"{refusal}: its table does not cover that.")
            value = float(np.interp(value, known_nm, values))
        if not self._limits[0] <= value <= self._limits[1]:
            low, high = self._limits
            raise ValueError(f"{refusal}: {self.address[1]} runs from {low:g} to {high:g}.")
        if self._whole and not value.is_integer():
            raise ValueError(f"{refusal}: it takes whole numbers only.")
        return int(value) if self._whole else value

    def warm_up(self) -> None:
        device, ready, extra_s = self.address[0], self.settings.ready, self.settings.warm_up_s
        with self._calls.to("The filter", "warm up", extra_s):
            self._calls.until(
                lambda: all(str(self._core.getProperty(device, k)) == v for k, v in ready.items()),
                f"it did not report {ready}",
                extra_s,
            )

    def tune(self, wavelength_nm: float) -> None:
        """Start the change and return at once. `wait` ends it."""
        if self._target and self._target[0] == wavelength_nm:
            return
        value, self._target = self.value(wavelength_nm), None
        with self._calls.to("The filter", f"tune to {wavelength_nm:g} nm"):
            self._core.setProperty(*self.address, value)
        self._target = wavelength_nm, time.perf_counter() + self.settings.settle_ms / 1000

    def wait(self) -> None:
        """Our own settling time first, since Busy may lie; then Busy; then the read-back."""
        assert self._target
        (wavelength_nm, settled), core = self._target, self._core
        time.sleep(max(0, settled - time.perf_counter()))
        with self._calls.to("The filter", f"settle at {wavelength_nm:g} nm"):
            self._calls.until(lambda: not core.deviceBusy(self.address[0]), "it was still busy")
            if self.settings.read_back:
                value = self.value(wavelength_nm)
                self._calls.until(
                    lambda: abs(float(core.getProperty(*self.address)) - value) <= 5e-4 * value,
                    "it still reported another value",
                )

    def forget(self) -> None:
        """After a fault or a sequence, nothing is assumed of where the filter is."""
        self._target = None
