"""From transmittance to camera counts: lamp, sensor, vignetting and noise."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from bandwise.models.lanes import WIDTH, exp, load, store
from bandwise.simulators.settings import DEFAULT_GRID_NM, SATURATION
from bandwise.simulators.slides import OD_STEP, Amounts, Floats, View

DARK_COUNTS = 100
ELECTRONS_PER_COUNT = 4.0
READ_NOISE_COUNTS = 1.5
VIGNETTING = 0.2  # of the light is lost in the corners
WHITE_COUNTS = 3150  # above dark, in the middle of the frame, at a well-chosen exposure
NOISE_POOL = 1 << 17  # random numbers; few enough to stay in the cache


def response(wavelength_nm: Any) -> Any:
    """A daylight-filtered lamp (Planck's law for photons) times a silicon sensor's efficiency."""
    lamp = (wavelength_nm / 550) ** -4 / np.expm1(1.4388e7 / (wavelength_nm * 6000))
    return lamp * np.exp(-0.5 * ((wavelength_nm - 560) / 170) ** 2)


class Optics:
    def __init__(
        self, shape: tuple[int, int], mean_exposure_ms: float, seed: Sequence[int]
    ) -> None:
        self._rng = np.random.default_rng([*seed, 2])
        slowness = np.mean(1 / response(np.array(DEFAULT_GRID_NM)))
        self._brightness = WHITE_COUNTS * slowness / mean_exposure_ms
        self._falloff = [VIGNETTING / 2 * np.linspace(-1, 1, n, dtype="f4") ** 2 for n in shape]
        # Fresh random numbers would take longer than the exposure; windows into a pool do not.
        self._noise = self._rng.standard_normal(NOISE_POOL + shape[1], np.float32)

    def exposure_ms(self, wavelength_nm: float) -> float:
        return float(WHITE_COUNTS / (self._brightness * response(wavelength_nm)))

    def render(
        self, out: NDArray[np.uint16], view: View, light: Sequence[tuple[float, float]]
    ) -> None:
        """`light` lists the wavelengths that were in the path, each with its time in ms."""
        wavelengths_nm, durations_ms = np.reshape(light, (-1, 2)).T
        amounts, absorbances = view(wavelengths_nm)
        exponents = (-np.log(10) * OD_STEP * absorbances).astype(np.float32, order="C")
        counts = (self._brightness * response(wavelengths_nm) * durations_ms).astype(np.float32)
        down, across = self._falloff
        starts = self._rng.integers(NOISE_POOL, size=len(out))
        _render(out, amounts, exponents, counts, down, across, self._noise, starts)


@njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
def _render(
    out: NDArray[np.uint16],
    amounts: Amounts,
    exponents: Floats,
    counts: Floats,
    down: Floats,
    across: Floats,
    pool: Floats,
    starts: NDArray[np.int64],
) -> None:
    """A row at a time, so that every loop is vectorised and works in the nearest cache."""
    f32, width = np.float32, out.shape[1]
    depth, signal = np.empty(width + WIDTH, f32), np.empty(width + WIDTH, f32)
    for y in range(len(out)):
        signal[:] = 0
        for i in range(len(counts)):
            depth[:] = 0
            for absorber in range(len(amounts)):
                exponent, amount = exponents[i, absorber], amounts[absorber, y]
                for x in range(width):
                    depth[x] += exponent * f32(amount[x])
            for x in range(0, width, WIDTH):
                store(signal, (x,), load(signal, (x,)) + counts[i] * exp(load(depth, (x,))))
        row, noise, middle = out[y], pool[starts[y] :], f32(1) - down[y]
        for x in range(width):
            mean = signal[x] * (middle - across[x])
            spread = np.sqrt(mean * f32(1 / ELECTRONS_PER_COUNT) + f32(READ_NOISE_COUNTS**2))
            level = mean + spread * noise[x] + f32(DARK_COUNTS + 0.5)
            row[x] = np.int32(min(level, f32(SATURATION)))
