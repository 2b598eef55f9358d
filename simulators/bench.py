"""The physical state that the simulated devices share."""

import time
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.cubes.opening import open_cube
from bandwise.simulators.filters import FILTERS
from bandwise.simulators.imaging import Imaging
from bandwise.simulators.optics import Optics
from bandwise.simulators.settings import Fault, SimulatorSettings
from bandwise.simulators.slides import Biopsy, Slide, measured_slide

DRIFT = 0.88  # of the lamp's brightness
STEPS = 4  # in which the wavelength's glide is followed through an exposure


def make_slide(settings: SimulatorSettings) -> Slide:
    if settings.replay:
        return measured_slide(open_cube(settings.replay))
    shape = settings.orientation.shape((settings.rows, settings.columns))
    return Biopsy(settings.patient, settings.diagnosis, settings.effect, shape)


class Bench:
    """`shutter_file` exists while the shutter is open: a real one also outlasts a process."""

    def __init__(self, settings: SimulatorSettings, shutter_file: Path | None = None) -> None:
        self.slide = make_slide(settings)
        self.shape = settings.orientation.shape(self.slide.shape)
        self._imaging = Imaging(settings, self.slide.pixel_size_um)
        self.focus_um = 0.0
        self._views = lru_cache(4)(self.slide.view)
        self.settle_s = settings.settle_ms / 1000
        self.filter = FILTERS[settings.filter]
        self._triggered = settings.triggered
        self.is_black = False
        self.sequence_nm: Iterator[float] | None = None  # what the filter's next triggers give
        self._optics = Optics(self.shape, settings.exposure_ms, [time.time_ns()])
        self._shutter_file = shutter_file
        self.is_open = bool(shutter_file and shutter_file.exists())
        self._glide = (550.0, 550.0, 0.0)  # from, to, since
        self._fault: tuple[Fault, int] | None = None
        self._frames = 0  # since the shutter opened
        self._disk_full_at: int | None = None
        self.move(0, 0)

    def move(self, x_um: float, y_um: float) -> None:
        self.position_um = (x_um, y_um)
        self._view = self._views(x_um, y_um)

    def set_open(self, is_open: bool) -> None:
        if self.is_open and not is_open:
            self.disarm()
        self.is_open = is_open
        self._frames = 0
        if self._shutter_file and is_open:
            self._shutter_file.touch()
        elif self._shutter_file:
            self._shutter_file.unlink(missing_ok=True)

    def tune(self, wavelength_nm: float) -> None:
        now = time.perf_counter()
        self._glide = self.wavelength_nm(now), wavelength_nm, now

    def trigger(self) -> None:
        """The camera's pulse between two frames. It reads out for as long as the filter needs."""
        if not self.sequence_nm or self.has("trigger-missing") or self.has("filter-sticks"):
            return
        pulses = 0 if self.has("trigger-lost") else 2 if self.has("trigger-extra") else 1
        if pulses != 1:
            self.disarm()
        for _ in range(pulses):
            self.tune(next(self.sequence_nm))
        time.sleep(self.settle_s)

    @property
    def is_tuning(self) -> bool:
        return time.perf_counter() - self._glide[2] < self.settle_s

    def wavelength_nm(self, at: float) -> float:
        """What is really in the path, which glides to its target over the settling time."""
        start_nm, end_nm, since = self._glide
        if at - since >= self.settle_s:
            return end_nm
        return start_nm + (end_nm - start_nm) * (at - since) / self.settle_s

    def expose(self, out: NDArray[np.uint16], exposure_ms: float) -> None:
        """Fill `out`, and take as long as the exposure does."""
        start = time.perf_counter()
        exposure_s = exposure_ms / 1000
        lamp = self._lamp()
        path_nm = [self.wavelength_nm(start + exposure_s * (i + 0.5) / STEPS) for i in range(STEPS)]
        light = [(nm, lamp * exposure_ms * path_nm.count(nm) / STEPS) for nm in set(path_nm)]
        view = self._imaging.project(self._view, self.position_um, self.focus_um)
        self._optics.render(out, view, light if lamp else [])
        self._frames += self.is_open
        time.sleep(max(0, start + exposure_s - time.perf_counter()))

    def _lamp(self) -> float:
        """The share of its usual light that reaches the slide."""
        if not self.is_open or self.is_black or self.has("lamp-fails"):
            return 0
        return DRIFT if self.has("lamp-drifts") else 1

    def arm(self, fault: Fault, band: int) -> None:
        """The fault starts at that band of the next field, and lasts until the shutter closes."""
        if fault.startswith("trigger-") and not self._triggered:
            raise ValueError(f"{fault} needs a triggered rig. Set triggered = true in [simulator].")
        self._fault = fault, band
        self._disk_full_at = band if fault == "disk-full" else None

    def disarm(self) -> None:
        self._fault = None

    def disk_is_full(self, bands_written: int) -> bool:
        """True once. The recorder runs behind the camera, so it counts bands for itself."""
        if full := bands_written == self._disk_full_at:
            self._disk_full_at = None
        return full

    def has(self, fault: Fault) -> bool:
        return (
            self._fault is not None and self._fault[0] == fault and self._frames >= self._fault[1]
        )
