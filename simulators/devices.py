"""The bench as Micro-Manager devices. The band loop cannot tell them from hardware."""

import os
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.rig.core import UniMMCore
from bandwise.simulators.bench import Bench
from bandwise.simulators.settings import CFG, SimulatorSettings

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
        return self.bench.shape

    def dtype(self) -> type[np.uint16]:
        return np.uint16

    def start_sequence(self, n: int | None, get_buffer: Any) -> Iterator[Mapping[str, Any]]:
        for taken, tags in enumerate(super().start_sequence(n, get_buffer), 1):
            yield tags
            if taken != n:
                self.bench.trigger()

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
        stale = self.bench.has("camera-stale")
        dropped = self.bench.has("camera-drops")
        # In a sequence, the core can hand out the last frame's buffer again.
        repeat = self._last.copy() if stale and self._last is not None else None
        self.bench.expose(buffer, self._exposure_ms)
        if repeat is not None:
            buffer[:] = repeat
        if dropped:
            buffer[:] = 0
        self._last = buffer
        return {}


class Filter(_OnBench, unicore.GenericDevice):
    """A tunable filter. Which one, and how it misleads, is the bench's `FilterKind`."""

    def __init__(self, bench: Bench | None = None) -> None:
        super().__init__(bench)
        self._kind = kind = self.bench.filter
        self._value = dict(kind.table).get(550, 550.0)
        self._bandwidth = "Wide"
        self._warm_at = time.monotonic() + kind.warm_up_s
        self._sequence_nm: list[float] = []
        self.register_property(
            kind.property,
            getter=Filter._get,
            setter=Filter._set,
            limits=kind.limits,
            property_type=int if kind.integer else float,
            sequence_max_length=kind.longest_sequence,
            sequence_loader=Filter._load if kind.longest_sequence else None,
            sequence_starter=Filter._start if kind.longest_sequence else None,
            sequence_stopper=Filter._stop,
        )
        if kind.warm_up_s:
            self.register_property("Status", getter=Filter._status, property_type=str)
        if kind.bandwidth:
            name, self._bandwidth = kind.bandwidth
            self.register_property(
                name, getter=lambda self: self._bandwidth, setter=Filter._widen, property_type=str
            )

    def busy(self) -> bool:
        return self.bench.has("filter-busy") or (self._kind.honest_busy and self.bench.is_tuning)

    def _get(self) -> float:
        if self.bench.has("filter-hangs"):
            threading.Event().wait()
        return int(self._value) if self._kind.integer else self._value

    def _set(self, value: float) -> None:
        if self.bench.has("filter-rejects"):
            self.bench.disarm()  # this can end a field before its shutter has opened
            raise RuntimeError("the controller rejected the value")
        moves = self._status() == "Ready" and not self.bench.has("filter-sticks")
        if moves or self._kind.cached:
            self._value = self._kept(value)
        if moves:
            self.bench.tune(self._wavelength_nm(self._value))

    def _load(self, values: Sequence[float]) -> None:
        self._sequence_nm = [self._wavelength_nm(self._kept(value)) for value in values]

    def _start(self) -> None:
        self.bench.sequence_nm = cycle(self._sequence_nm)
        first_nm = next(self.bench.sequence_nm)
        if not self.bench.has("filter-sticks"):
            self.bench.tune(first_nm)

    def _stop(self) -> None:
        self.bench.sequence_nm = None

    def _status(self) -> str:
        return "Ready" if time.monotonic() >= self._warm_at else "Warm Up"

    def _widen(self, bandwidth: str) -> None:
        self._bandwidth = bandwidth
        self.bench.is_black = bandwidth == "Black"

    def _kept(self, value: float) -> float:
        return float(value) // 1 if self._kind.integer or self._kind.truncates else float(value)

    def _wavelength_nm(self, value: float) -> float:
        if not self._kind.table:
            return value
        values, wavelengths_nm = np.array(sorted((v, nm) for nm, v in self._kind.table)).T
        return float(np.interp(value, values, wavelengths_nm))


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
    """A focus drive."""

    def get_position_um(self) -> float:
        return self.bench.focus_um

    def set_position_um(self, val: float) -> None:
        self._travel(abs(val - self.bench.focus_um))
        self.bench.focus_um = val

    def home(self) -> None:
        self.set_position_um(0)


def simulated_core(bench: Bench) -> UniMMCore:
    core = UniMMCore(mm_path=str(CFG.parent))  # or it seeks adapters, and logs an error
    for device in (Camera, Filter, Shutter, Stage, Focus):
        core.loadPyDevice(device.__name__, device(bench))
    core.initializeAllDevices()
    core.setCameraDevice("Camera")
    core.setShutterDevice("Shutter")
    core.setXYStageDevice("Stage")
    core.setFocusDevice("Focus")
    return core
