"""The bench as Micro-Manager devices. The band loop cannot tell them from hardware."""

import os
import signal
import threading
import time
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.rig.core import UniMMCore
from bandwise.simulators.bench import Bench
from bandwise.simulators.settings import SimulatorSettings

# isort: split
from pymmcore_plus.experimental import unicore

STAGE_UM_PER_S = 50_000


@cache
def _shared_bench() -> Bench:
    """For devices that a .cfg loads one by one."""
    return Bench(SimulatorSettings())


class _OnBench:
    def __init__(self, bench: Bench | None = None) -> None:
        self.bench = bench or _shared_bench()
        super().__init__()


class Camera(_OnBench, unicore.SimpleCameraDevice):
    """A 12-bit monochrome camera."""

    _exposure_ms = 20.0
    _last: NDArray[np.uint16] | None = None

    def get_exposure(self) -> float:
        return self._exposure_ms

    def set_exposure(self, exposure: float) -> None:
        self._exposure_ms = exposure

    def sensor_shape(self) -> tuple[int, int]:
        return self.bench.slide.shape

    def dtype(self) -> type[np.uint16]:
        return np.uint16

    def snap(self, buffer: NDArray[np.uint16]) -> Mapping[str, Any]:
        if self.bench.has("camera-raises"):
            raise RuntimeError("the sensor did not answer")
        if self.bench.has("camera-stalls"):
            threading.Event().wait()
        if self.bench.has("adapter-crashes"):
            os._exit(139)
        if self.bench.has("kill"):
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        if self.bench.has("sigterm") or self.bench.has("cancel"):
            signal.raise_signal(signal.SIGINT if self.bench.has("cancel") else signal.SIGTERM)
        stale, dropped = self.bench.has("camera-stale"), self.bench.has("camera-drops")
        self.bench.expose(buffer, self._exposure_ms)
        if stale and self._last is not None:
            buffer[:] = self._last
        if dropped:
            buffer[:] = 0
        self._last = buffer
        return {}


class Filter(_OnBench, unicore.GenericDevice):
    """A liquid-crystal filter. Like most, it is never Busy, and reads back what it was told."""

    def __init__(self, bench: Bench | None = None) -> None:
        super().__init__(bench)
        self._value = 550.0
        self.register_property(
            "Wavelength",
            getter=Filter._get,
            setter=Filter._set,
            limits=(350, 2600),
            property_type=float,
        )

    def busy(self) -> bool:
        return self.bench.has("filter-busy")

    def _get(self) -> float:
        if self.bench.has("filter-hangs"):
            threading.Event().wait()
        return self._value

    def _set(self, value: float) -> None:
        if self.bench.has("filter-rejects"):
            self.bench.disarm()  # this can end a field before its shutter has opened
            raise RuntimeError("the controller rejected the value")
        self._value = float(value)
        if not self.bench.has("filter-sticks"):
            self.bench.tune(self._value)


class Shutter(_OnBench, unicore.ShutterDevice):
    """The lamp's shutter."""

    def get_open(self) -> bool:
        return self.bench.is_open

    def set_open(self, open: bool) -> None:
        self.bench.set_open(open)


class _Motor(_OnBench):
    _arrival = 0.0

    def busy(self) -> bool:
        return time.perf_counter() < self._arrival

    def stop(self) -> None:
        self._arrival = 0.0

    def set_origin(self) -> None:
        raise NotImplementedError("The origin is fixed at the middle of the slide.")

    set_origin_x = set_origin_y = set_origin

    def _travel(self, distance_um: float) -> None:
        self._arrival = time.perf_counter() + distance_um / STAGE_UM_PER_S


class Stage(_Motor, unicore.XYStageDevice):
    """An XY stage with the biopsy at its origin."""

    def get_position_um(self) -> tuple[float, float]:
        return self.bench.position_um

    def set_position_um(self, x: float, y: float) -> None:
        self._travel(np.abs(np.subtract((x, y), self.bench.position_um)).max())
        self.bench.move(x, y)

    def home(self) -> None:
        self.set_position_um(0, 0)


class Focus(_Motor, unicore.StageDevice):
    """A focus drive. The image is sharp wherever it is."""

    _position_um = 0.0

    def get_position_um(self) -> float:
        return self._position_um

    def set_position_um(self, val: float) -> None:
        self._travel(abs(val - self._position_um))
        self._position_um = val

    def home(self) -> None:
        self.set_position_um(0)


def simulated_core(bench: Bench) -> UniMMCore:
    core = UniMMCore()
    for device in (Camera, Filter, Shutter, Stage, Focus):
        core.loadPyDevice(device.__name__, device(bench))
    core.initializeAllDevices()
    core.setCameraDevice("Camera")
    core.setShutterDevice("Shutter")
    core.setXYStageDevice("Stage")
    core.setFocusDevice("Focus")
    return core
