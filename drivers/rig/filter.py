"""One driver for every tunable filter. What differs between them is in `FilterSettings`."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from bandwise.drivers.rig.calls import Calls
from bandwise.drivers.rig.core import CMMCorePlus
from bandwise.drivers.rig.errors import RigError
from bandwise.drivers.rig.settings import NEED_A_TABLE, FilterSettings


class TunableFilter:
    def __init__(self, core: CMMCorePlus, settings: FilterSettings, calls: Calls) -> None:
        self._core = core
        self._calls = calls
        self.settings = settings
        self.address = device, name = settings.device, settings.property
        if device not in core.getLoadedDevices():
            listed = ", ".join(core.getLoadedDevices())
            raise ValueError(f"The rig has no filter {device!r}. Its devices are: {listed}.")
        for needed in (name, *settings.ready, *settings.dark, *settings.passband):
            if not core.hasProperty(device, needed):
                listed = ", ".join(core.getDevicePropertyNames(device))
                raise ValueError(f"{device} has no property {needed!r}. It has: {listed}.")
        if settings.preset in NEED_A_TABLE and not settings.table:
            raise ValueError(f"Fill in rig.filter.table = [[nm, {name}], ...] for {device}.")
        self._whole = settings.whole or core.getPropertyType(device, name).to_python() is int
        self._limits = (-np.inf, np.inf)
        if core.hasPropertyLimits(device, name):
            lower, upper = core.getPropertyLowerLimit, core.getPropertyUpperLimit
            self._limits = lower(device, name), upper(device, name)
        self._target: tuple[float, float] | None = None  # a wavelength, and when it has settled

    @property
    def longest_sequence(self) -> int:
        with self._calls.to("The filter", "report its longest sequence"):
            if not self._core.isPropertySequenceable(*self.address):
                return 0
            return self._core.getPropertySequenceMaxLength(*self.address)

    def passband(self) -> str:
        return ", ".join(map(self._read, self.settings.passband))

    def value(self, wavelength_nm: float) -> float:
        """What to set the property to. A wavelength that it cannot give exactly is refused."""
        value = float(wavelength_nm)
        refusal = f"The filter cannot give {wavelength_nm:g} nm"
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

    def warm_up(self, cancelled: Callable[[], object] = lambda: False) -> None:
        """Wait until the filter is ready. One that is set to pass no light never will be."""
        ready = self.settings.ready
        extra_s = self.settings.warm_up_s
        with self._calls.to("The filter", "warm up", extra_s):
            self._calls.until(
                lambda: cancelled() or all(self._read(k) == v for k, v in ready.items()),
                f"it did not report {ready}",
                extra_s,
            )
            for name, value in self.settings.dark.items():
                if self._read(name) == value:
                    raise RigError(
                        f"The filter passes no light while its {name} is {value}. "
                        "Set another in the .cfg's System/Startup preset."
                    )

    def tune(self, wavelength_nm: float, settle_ms: float | None = None) -> None:
        """Start the change and return at once. `wait` ends it."""
        if self._target and self._target[0] == wavelength_nm:
            return
        value = self.value(wavelength_nm)
        self._target = None
        with self._calls.to("The filter", f"tune to {wavelength_nm:g} nm"):
            self._core.setProperty(*self.address, value)
        settle_ms = self.settings.settle_ms if settle_ms is None else settle_ms
        self._target = wavelength_nm, time.perf_counter() + settle_ms / 1000

    def wait(self) -> None:
        """Our own settling time first, since Busy may lie; then Busy; then the read-back."""
        assert self._target
        wavelength_nm, settled = self._target
        core = self._core
        time.sleep(max(0, settled - time.perf_counter()))
        with self._calls.to("The filter", f"settle at {wavelength_nm:g} nm"):
            self._calls.until(lambda: not core.deviceBusy(self.address[0]), "it was still busy")
            if self.settings.read_back:
                value = self.value(wavelength_nm)
                self._calls.until(
                    lambda: abs(float(core.getProperty(*self.address)) - value) <= 5e-4 * value,
                    "it still reported another value",
                )

    @contextmanager
    def stepping(self, wavelengths_nm: Sequence[float]) -> Iterator[None]:
        """Settled at the first wavelength, and going on to the next at each trigger."""
        values = [str(self.value(wavelength_nm)) for wavelength_nm in wavelengths_nm]
        self.tune(wavelengths_nm[0])
        self.wait()
        self.forget()
        try:
            with self._calls.to("The filter", "start a sequence", 0.05 * len(values)):
                self._core.loadPropertySequence(*self.address, values)
                self._core.startPropertySequence(*self.address)
            yield
        finally:
            with self._calls.to("The filter", "end a sequence"):
                self._core.stopPropertySequence(*self.address)

    @property
    def target_nm(self) -> float | None:
        return self._target[0] if self._target else None

    def forget(self) -> None:
        """After a fault or a sequence, nothing is assumed of where the filter is."""
        self._target = None

    def _read(self, name: str) -> str:
        return str(self._core.getProperty(self.address[0], name))
