"""From transmittance to camera counts: lamp, sensor, vignetting and noise."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandwise.simulators.settings import DEFAULT_GRID_NM, SATURATION
from bandwise.simulators.slides import View

DARK_COUNTS = 100
ELECTRONS_PER_COUNT = 4.0
READ_NOISE_COUNTS = 1.5
VIGNETTING = 0.2  # of the light is lost in the corners
WHITE_COUNTS = 3150  # above dark, in the middle of the frame, at a well-chosen exposure
STRIP_PX = 1 << 16  # stays in the cache through every step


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
        y, x = (np.linspace(-1, 1, n, dtype=np.float32) ** 2 for n in shape)
        self._vignette = 1 - VIGNETTING / 2 * (y[:, None] + x)
        # Fresh random numbers would take longer than the exposure; windows into a pool do not.
        self._noise = self._rng.standard_normal(1 << 20, np.float32)

    def exposure_ms(self, wavelength_nm: float) -> float:
        return float(WHITE_COUNTS / (self._brightness * response(wavelength_nm)))

    def render(
        self, out: NDArray[np.uint16], view: View, light: Sequence[tuple[float, float]]
    ) -> None:
        """`light` lists the wavelengths that were in the path, each with its time in ms."""
        step = max(1, STRIP_PX // out.shape[1])
        for top in range(0, len(out), step):
            rows = slice(top, top + step)
            signal = np.zeros(out[rows].shape, np.float32)
            for wavelength_nm, duration_ms in light:
                part = view(wavelength_nm, rows)
                part *= np.float32(self._brightness * response(wavelength_nm) * duration_ms)
                signal += part
            signal *= self._vignette[rows]
            noise = signal / ELECTRONS_PER_COUNT
            noise += READ_NOISE_COUNTS**2
            np.sqrt(noise, out=noise)
            start = self._rng.integers(len(self._noise) - noise.size)
            noise *= self._noise[start : start + noise.size].reshape(noise.shape)
            signal += noise
            signal += DARK_COUNTS + 0.5
            out[rows] = np.minimum(signal, SATURATION, out=signal)
