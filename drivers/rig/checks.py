"""Devices can lie, so each frame is checked against the calibration and the frames before it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bandwise.drivers.rig.blocks import Floats, blocks, log_ratio, same_light
from bandwise.drivers.rig.errors import RigError
from bandwise.drivers.rig.rig import Band, Frame
from bandwise.drivers.runs.calibration import Calibration

NO_LIGHT = 0.005  # transmittance
CLEAR = 0.97  # transmittance
DRIFT = 0.08  # glass may be this much brighter or darker than it was at calibration
DIMMEST_LAMP = 0.8  # of its brightness at calibration; unstained, a darker grey is the specimen
PALEST = 0.65  # in blue and in red, the palest part of a stained section passes more than this
BLUE_NM = 470
STAINED_NM = (510, 550)  # both stains absorb here, so what is clear is glass
UNSTAINED_NM = 600  # from here on eosin is clear
STEP = 0.01  # the most by which the lamp may change within a field
MOVED = 0.03  # the spread of the changes in the blocks of a slide that has moved
SAMPLED_PX = 1 << 15
FEWEST_GLASS_PX = 32
DRIFTED = (
    "the lamp has drifted, or the filter is stuck or mistuned. "
    "Check the filter, let the lamp warm up, and calibrate again."
)


class _Seen(NamedTuple):
    band: int
    rate: Floats  # counts per ms in each block
    transmittance: Floats


class FrameChecks:
    """Raises `RigError` for a frame that no map should rest on.

    Only what no section could cause counts as a fault. So a slightly dim lamp shows only in a field
    with some glass in it, and only from the first band within `STAINED_NM`.
    """

    def __init__(self, calibration: Calibration) -> None:
        self._calibration = calibration
        self._dark = blocks(calibration.dark)
        self._stride = self._dark.size // SAMPLED_PX | 1
        means = []
        pixels = []
        for band in range(len(calibration.white)):
            white = blocks(calibration.white[band]) - self._dark
            means.append(white.mean(axis=2))
            pixels.append(np.maximum(white[..., :: self._stride], 1))
        self._white = np.array(means)
        # Behind a field stop, or in a vignetted corner, there is only noise to compare.
        self._lit = (self._white > 0.3 * self._white.max(axis=(1, 2), keepdims=True)).all(axis=0)
        self._white_pixels = [white[self._lit] for white in pixels]
        self._last_signal = np.empty(0, np.float32)
        self.start_field()

    def start_field(self) -> None:
        self._unchanged: list[_Seen] = []  # the frames since the light last changed
        self._pattern_changes: list[float] = []  # one for each time that it did
        self._bare = True
        self._first: _Seen | None = None
        self._frames = 0
        self._palest = (np.inf, "")  # in the dimmest blue or red band so far, and which that was
        self._glass = np.zeros(0, bool)
        self._glass_levels: dict[float, float] = {}

    def check(self, band: int, frame: Frame) -> None:
        wavelength_nm = self._calibration.wavelengths_nm[band]
        at = f"at {wavelength_nm:g} nm"
        signal, seen = self._measure(band, frame, at)
        self._first = self._first or seen
        self._frames += 1
        if self._stuck(seen):
            raise RigError(f"The light did not change {at}: the filter is stuck. Check its cable.")
        if (brightest := np.quantile(seen.transmittance, 0.98)) > 1 + DRIFT:
            raise RigError(
                f"The light {at} is {brightest - 1:.0%} brighter than at calibration: {DRIFTED}"
            )
        pixels = signal[..., :: self._stride][self._lit] / self._white_pixels[band]
        if loss := self._lamp_loss(wavelength_nm, pixels):
            raise RigError(f"Glass {at} is {loss:.0%} darker than at calibration: {DRIFTED}")
        if not BLUE_NM < wavelength_nm < UNSTAINED_NM:
            self._palest = min(self._palest, (float(np.quantile(pixels, 0.999)), at))
        level, at = self._palest
        if level < PALEST and self._coloured(level):
            raise RigError(f"Nothing {at} passes over {level:.0%} of the light: {DRIFTED}")

    def confirm_steady(self, retake: Callable[[Band], Frame]) -> None:
        """Make sure that the bands so far had one lamp, and one piece of the slide.

        A step of a few percent between two bands looks like a spectrum, and can change the class
        of every pixel. If glass in the field has not ruled that out, the first band is retaken.
        """
        levels = list(self._glass_levels.values())
        first = self._first
        calibration = self._calibration
        if not first or self._frames == 1:
            return
        if len(levels) == self._frames and np.ptp(levels) < STEP:
            return
        band = Band(calibration.wavelengths_nm[first.band], calibration.exposures_ms[first.band])
        _, again = self._measure(first.band, retake(band), f"at {band.wavelength_nm:g} nm")
        change = log_ratio(first.rate, again.rate)
        if abs(change.mean()) > STEP:
            raise RigError(
                f"The light changed by {np.expm1(change.mean()):+.0%} during the field: {DRIFTED}"
            )
        if change.std() > MOVED:
            raise RigError("The image changed during the field. Keep the slide still and in focus.")

    def _measure(self, band: int, frame: Frame, at: str) -> tuple[Floats, _Seen]:
        if frame.shape != self._calibration.dark.shape:
            raise RigError(f"The camera's frame {at} has another size than at calibration.")
        signal = blocks(frame) - self._dark
        repeated = np.array_equal(signal, self._last_signal)
        self._last_signal = signal
        mean = signal.mean(axis=2)[self._lit]
        rate = mean / self._calibration.exposures_ms[band]
        seen = _Seen(band, rate, mean / self._white[band][self._lit])
        if seen.transmittance.max() < NO_LIGHT:
            raise RigError(f"There was no light {at}. Check the lamp, shutter and light path.")
        if repeated:
            raise RigError(f"The camera repeated its last frame {at}. Check its cable and driver.")
        return signal, seen

    def _coloured(self, transmittance: float = 1) -> bool:
        """Whether the picture has changed between bands by more than the noise of such light."""
        noise = 0.005 / max(transmittance, NO_LIGHT) ** 0.5
        return bool(max(self._pattern_changes, default=0) > max(noise, 0.01))

    def _stuck(self, now: _Seen) -> bool:
        """Unchanged light is a fault if either the lamp or the stains should have changed it."""
        before = self._unchanged[0] if self._unchanged else now
        self._bare &= bool(before.transmittance.min() > CLEAR)
        if not same_light(before.rate, now.rate):
            self._pattern_changes.append(float(log_ratio(before.rate, now.rate).std()))
            self._unchanged = [now]
            return False
        self._unchanged.append(now)
        calibration = self._calibration
        pair = [before.band, now.band]
        lamp = self._white[pair][:, self._lit].mean(axis=1) / calibration.exposures_ms[pair]
        patterned = bool(before.transmittance.std() > 0.015)
        stained = patterned and self._coloured()
        if abs(np.log(lamp[0] / lamp[1])) < 0.02:
            return stained and bool(np.ptp(calibration.wavelengths_nm[pair]) >= 20)
        # An even tint can happen to cancel the lamp's change, but hardly three times running.
        never_changed = patterned and not self._pattern_changes
        return stained or never_changed or self._bare or len(self._unchanged) > 3

    def _lamp_loss(self, wavelength_nm: float, pixels: Floats) -> float | None:
        """Follows the pixels that were brightest where the stains absorb."""
        if not self._glass.size and STAINED_NM[0] <= wavelength_nm <= STAINED_NM[1]:
            self._glass = pixels > CLEAR * min(float(np.quantile(pixels, 0.999)), 1)
        if self._glass.sum() < FEWEST_GLASS_PX:
            return None
        self._glass_levels[wavelength_nm] = level = float(np.median(pixels[self._glass]))
        levels = list(self._glass_levels.values())
        # They are glass if they were clear, or if they are as dim in the red, as no stain is.
        grey = (
            max(self._glass_levels) >= UNSTAINED_NM
            and np.ptp(levels) < 0.025
            and (self._coloured(level) or min(levels) > DIMMEST_LAMP)
            and len(levels) > 2
        )
        return 1 - level if level < 1 - DRIFT and (levels[0] > CLEAR or grey) else None
