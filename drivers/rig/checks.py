"""Devices can lie, so each frame is checked against the calibration and the frames before it."""

from typing import NamedTuple

import numpy as np

from bandwise.drivers.rig.blocks import Floats, blocks, same_light
from bandwise.drivers.rig.errors import RigError
from bandwise.drivers.rig.rig import Frame
from bandwise.drivers.runs.calibration import Calibration

DRIFT = 0.03  # glass may be this much brighter or darker than it was at calibration
FLAT = 0.025  # the pixels of a block of glass vary by less than this; those of tissue by more
STAINED = 0.9  # transmittance
RECALIBRATE = "Let the lamp warm up, then calibrate again."


class _Seen(NamedTuple):
    band: int
    rate: Floats  # counts per ms in each block
    transmittance: Floats


class FrameChecks:
    """Raises `RigError` for a frame that no map should rest on.

    A field's first band must be one that tissue absorbs, since that tells where the glass is.
    """

    def __init__(self, calibration: Calibration) -> None:
        self._calibration = calibration
        self._dark = blocks(calibration.dark)
        whites = (calibration.white[band] for band in range(len(calibration.white)))
        self._white = np.array([(blocks(white) - self._dark).mean(axis=2) for white in whites])
        # Behind a field stop, or in a vignetted corner, there is only noise to compare.
        self._lit = (self._white > 0.3 * self._white.max(axis=(1, 2), keepdims=True)).all(axis=0)
        self._last_pixels = np.empty(0, np.float32)
        self.start_field()

    def start_field(self) -> None:
        self._previous: _Seen | None = None
        self._glass = np.zeros(0, bool)
        self._glass_levels: list[float] = []

    def check(self, band: int, frame: Frame) -> None:
        at = f"at {self._calibration.wavelengths_nm[band]:g} nm"
        if frame.shape != self._calibration.dark.shape:
            raise RigError(f"The camera's frame {at} has another size than at calibration.")
        signal = blocks(frame) - self._dark
        repeated, self._last_pixels = np.array_equal(signal, self._last_pixels), signal
        mean = signal.mean(axis=2)[self._lit]
        rate = mean / self._calibration.exposures_ms[band]
        seen = _Seen(band, rate, mean / self._white[band][self._lit])
        if seen.transmittance.max() < 0.02:
            raise RigError(f"There was no light {at}. Check the lamp, shutter and light path.")
        if repeated:
            raise RigError(f"The camera repeated its last frame {at}. Check its cable and driver.")
        if self._previous is None:
            flat = signal.std(axis=2)[self._lit] < FLAT * mean + 0.01 * mean.max()
            self._glass = flat & (seen.transmittance > 0.97 * seen.transmittance.max())
        elif self._stuck(self._previous, seen):
            raise RigError(f"The light did not change {at}: the filter is stuck. Check its cable.")
        self._previous = seen
        self._check_level(seen.transmittance, at)

    def _stuck(self, before: _Seen, now: _Seen) -> bool:
        """Unchanged light is a fault if either the lamp or the stains should have changed it."""
        calibration, pair = self._calibration, [before.band, now.band]
        lamp = self._white[pair][:, self._lit].mean(axis=1) / calibration.exposures_ms[pair]
        stained = np.mean(before.transmittance < STAINED) > 0.05
        apart = np.ptp(calibration.wavelengths_nm[pair]) >= 20
        should_differ = abs(np.log(lamp[0] / lamp[1])) > 0.02 or (stained and apart)
        return bool(should_differ) and same_light(before.rate, now.rate)

    def _check_level(self, transmittance: Floats, at: str) -> None:
        if (brightest := np.quantile(transmittance, 0.98)) > 1 + 2 * DRIFT:
            raise RigError(
                f"The light {at} is {brightest - 1:.0%} brighter than at calibration. {RECALIBRATE}"
            )
        if self._glass.sum() < 2:
            return
        levels = self._glass_levels
        levels.append(float(np.median(transmittance[self._glass])) - 1)
        # A flat patch that is dim in one band may be a pale stain. It is glass if it was clear in
        # the first band, or if it is about as dim in every band, as no stain is.
        if abs(levels[0]) <= DRIFT:
            drifted = abs(levels[-1]) > 1.5 * DRIFT
        else:
            drifted = len(levels) == 3 and max(levels) < 0.6 * min(levels)
        if drifted:
            raise RigError(
                f"Glass {at} is {levels[-1]:+.0%} off its brightness at calibration: the lamp has "
                f"drifted or the filter is mistuned. {RECALIBRATE}"
            )
