"""Camera, filter, shutter and stages, and the band loop that drives them."""

import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from bandwise.drivers.rig import triggered
from bandwise.drivers.rig.blocks import Frame as Frame
from bandwise.drivers.rig.calls import Calls
from bandwise.drivers.rig.core import CMMCorePlus
from bandwise.drivers.rig.filter import TunableFilter
from bandwise.drivers.rig.settings import RigSettings

TRAVEL_S = 30  # the longest move of a stage


class Band(NamedTuple):
    wavelength_nm: float
    exposure_ms: float


class Rig:
    """Use it from one thread. The shutter is closed whenever no frames are being taken."""

    def __init__(self, core: CMMCorePlus, settings: RigSettings) -> None:
        self.core = core
        self.settings = settings
        self.calls = Calls(settings.timeout_s)
        for role, label in (
            ("Camera", core.getCameraDevice()),
            ("Shutter", core.getShutterDevice()),
        ):
            if not label:
                raise ValueError(f"{settings.cfg} needs a line Property,Core,{role},LABEL.")
        core.setAutoShutter(False)
        self._shutter(False)  # a process that was killed may have left it open
        if core.getNumberOfComponents() != 1 or core.getBytesPerPixel() > 2:
            raise ValueError("The camera must give grey frames of 8 or 16 bits.")
        self.filter = TunableFilter(core, settings.filter, self.calls)
        self._stages_moving: set[str] = set()
        self._lit = False
        if settings.triggered:
            triggered.prepare(self)

    @property
    def shape(self) -> tuple[int, int]:
        return self.core.getImageHeight(), self.core.getImageWidth()

    @property
    def saturation(self) -> int:
        return self.settings.saturation or int(2 ** self.core.getImageBitDepth()) - 1

    @property
    def pixel_size_um(self) -> float | None:
        return self.settings.pixel_size_um or self.core.getPixelSizeUm() or None

    @property
    def field_um(self) -> tuple[float, float] | None:
        """A field's extent along the stage's x and y."""
        rows, columns = self.settings.orientation.shape(self.shape)
        size_um = self.pixel_size_um
        return (columns * size_um, rows * size_um) if size_um else None

    def setup(self) -> dict[str, str]:
        """All that a calibration depends on, other than the wavelengths and the lamp."""
        core = self.core
        camera = core.getCameraDevice()
        objective = self.settings.objective
        with self.calls.to("The rig", "report its settings"):
            names = [n for n in ("CameraID", "Binning", "Gain") if core.hasProperty(camera, n)]
            return {name.lower(): str(core.getProperty(camera, name)) for name in names} | {
                "camera": f"{core.getDeviceName(camera)} ({camera})",
                "ROI": str(tuple(core.getROI())),
                "saturation": str(self.saturation),
                "objective": core.getStateLabel(objective) if objective else "",
                "pixel size": str(self.pixel_size_um),
                "filter": str((*self.filter.address, self.settings.filter.table)),
                "filter setting": self.filter.passband(),
                "triggering": str(self.settings.triggered),
            }

    def bands(self, plan: Sequence[Band], urgent: int = 0) -> Generator[Frame]:
        """One frame for each band. The filter is on its way to the next while a frame is used.

        A triggered rig gives frames in batches, and ends one after the first `urgent` bands.
        """
        self.filter.tune(plan[0].wavelength_nm)
        with self.lit():
            if self.settings.triggered:
                yield from triggered.triggered_bands(self, plan, urgent)
                return
            for band, following in zip(plan, [*plan[1:], None], strict=True):
                self.set_exposure(band.exposure_ms)
                self.filter.wait()
                self._expose(band.exposure_ms)
                if following:
                    self.filter.tune(following.wavelength_nm)
                yield self._read()

    def snap(self, exposure_ms: float) -> Frame:
        """One frame, with the filter and the shutter as they are."""
        self.set_exposure(exposure_ms)
        self._expose(exposure_ms)
        return self._read()

    def snap_at(self, wavelength_nm: float, exposure_ms: float) -> Frame:
        self.filter.tune(wavelength_nm)
        self.filter.wait()
        return self.snap(exposure_ms)

    def retake(self, band: Band) -> Frame:
        """An extra frame between two of `bands`, after which that loop can go on."""
        following_nm = self.filter.target_nm
        frame = self.snap_at(*band)
        if following_nm is not None:
            self.filter.tune(following_nm)
        return frame

    @contextmanager
    def lit(self) -> Iterator[None]:
        """Light on a slide that stands still, and off again whatever happens. It can be nested."""
        outermost = not self._lit
        self._lit = True
        try:
            self.wait_for_stages()
            if outermost:
                self._shutter(True)
            yield
        except BaseException:  # a loop is also abandoned when its frames are found wrong
            self.filter.forget()
            raise
        finally:
            if outermost:
                self._lit = False
                self._shutter(False)

    def position_um(self) -> tuple[float, float] | None:
        if not self.core.getXYStageDevice():
            return None
        with self.calls.to("The stage", "report its position"):
            x_um, y_um = self.core.getXYPosition()
        return x_um, y_um

    def focus_um(self) -> float | None:
        with self.calls.to("The focus drive", "report its position"):
            return self.core.getPosition() if self.core.getFocusDevice() else None

    def move(self, position_um: tuple[float, float] | None, focus_um: float | None = None) -> None:
        """Start a move and return at once. No frame is taken until it has ended."""
        stage = self.core.getXYStageDevice()
        focus = self.core.getFocusDevice()
        if (position_um and not stage) or (focus_um is not None and not focus):
            raise ValueError("The rig has no motor for that move.")
        if self.settings.limits_um:
            self.settings.limits_um.check(position_um, focus_um)
        with self.calls.to("The stage", "move", TRAVEL_S):
            if position_um:
                self._stages_moving.add(stage)
                self.core.setXYPosition(*map(float, position_um))
            if focus_um is not None:
                self._stages_moving.add(focus)
                self.core.setPosition(float(focus_um))

    def wait_for_stages(self) -> None:
        with self.calls.to("The stage", "finish its move", TRAVEL_S):
            busy = self.core.deviceBusy
            self.calls.until(lambda: not any(map(busy, self._stages_moving)), "busy", TRAVEL_S)
        self._stages_moving.clear()

    def close(self) -> None:
        with self.calls.to("The rig", "shut down"):
            self.core.unloadAllDevices()

    def _shutter(self, is_open: bool) -> None:
        with self.calls.to("The shutter", "open" if is_open else "close"):
            self.core.setShutterOpen(is_open)
            shutter = self.core.getShutterDevice()
            self.calls.until(lambda: not self.core.deviceBusy(shutter), "it was still busy")
        time.sleep(self.settings.shutter_ms / 1000)

    def set_exposure(self, exposure_ms: float) -> None:
        with self.calls.to("The camera", f"set an exposure of {exposure_ms:g} ms"):
            self.core.setExposure(float(exposure_ms))

    def _expose(self, exposure_ms: float) -> None:
        with self.calls.to("The camera", "take a frame", exposure_ms / 1000):
            self.core.snapImage()

    def _read(self) -> Frame:
        with self.calls.to("The camera", "deliver a frame"):
            return np.asarray(self.core.getImage(), np.uint16)
