"""From the slide to the sensor: the objective's defocus, and the way the camera is mounted."""

import math

import numpy as np
from numba import njit

from bandwise.simulators.settings import SimulatorSettings
from bandwise.simulators.slides import Amounts, Doubles, Floats, View

NUMERICAL_APERTURE = 0.3
LEAST_BLUR_PX = 0.25  # less moves under a thousandth of a pixel's stain to the next
MOST_BLUR_PX = 40.0


class Imaging:
    def __init__(self, settings: SimulatorSettings, pixel_size_um: float | None) -> None:
        self._settings = settings
        self._pixel_size_um = pixel_size_um or 1
        self._last: tuple[Amounts, float, Amounts] | None = None

    def height_um(self, position_um: tuple[float, float]) -> float:
        """Where the focus drive must be for a sharp image. A field is taken to be level."""
        settings = self._settings
        lifted_um = sum(
            lift.height_um
            for lift in settings.lifts
            if math.dist(lift.position_um, position_um) < lift.radius_um
        )
        tilted_um = float(np.dot(settings.tilt_um_per_mm, position_um)) / 1000
        return settings.defocus_um + tilted_um + lifted_um

    def project(self, view: View, position_um: tuple[float, float], focus_um: float) -> View:
        """The blur is a Gaussian with the variance of the geometric disc of confusion."""
        radius_um = NUMERICAL_APERTURE * abs(focus_um - self.height_um(position_um))
        blur_px = min(radius_um / 2 / self._pixel_size_um, MOST_BLUR_PX)

        def projected(wavelengths_nm: Doubles) -> tuple[Amounts, Doubles]:
            amounts, absorbances = view(wavelengths_nm)
            if not self._last or self._last[0] is not amounts or self._last[1] != blur_px:
                self._last = amounts, blur_px, self._mounted(blurred(amounts, blur_px))
            return self._last[2], absorbances

        return projected

    def _mounted(self, amounts: Amounts) -> Amounts:
        mount = self._settings.orientation
        flipped = np.flip(amounts, (1,) * mount.flip_y + (2,) * mount.flip_x)
        return np.ascontiguousarray(flipped.transpose(0, 2, 1) if mount.transpose else flipped)


def blurred(amounts: Amounts, sigma_px: float) -> Amounts:
    """Beyond the edge of the field, the slide is taken to go on as it is at the edge."""
    if sigma_px < LEAST_BLUR_PX:
        return amounts
    reach = math.ceil(3 * sigma_px)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma_px) ** 2)
    out = np.zeros_like(amounts)
    for plane, target in zip(amounts, out, strict=True):
        if plane.any():
            _convolve(plane, (weights / weights.sum()).astype(np.float32), target)
    return out


@njit(cache=True, nogil=True, fastmath=True)
def _convolve(plane: Amounts, weights: Floats, out: Amounts) -> None:
    """SciPy's filter would take several exposures' time, where a lens takes none."""
    (rows, columns), reach = plane.shape, len(weights) // 2
    padded, total = np.empty(columns + 2 * reach, np.float32), np.empty(columns, np.float32)
    middle = padded[reach : reach + columns]
    for y in range(rows):
        padded[:], total[:] = 0, 0
        for i in range(len(weights)):
            weight, row = weights[i], plane[min(max(y + i - reach, 0), rows - 1)]
            for x in range(columns):
                middle[x] += weight * np.float32(row[x])
        padded[:reach], padded[reach + columns :] = middle[0], middle[-1]
        for i in range(len(weights)):
            weight, shifted = weights[i], padded[i:]
            for x in range(columns):
                total[x] += weight * shifted[x]
        for x in range(columns):
            out[y, x] = np.int16(np.rint(total[x]))
