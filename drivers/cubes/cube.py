"""One view of a spectral cube, whatever file it is in."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.cubes.references import Reference
from bandwise.drivers.cubes.stack import Stack


class Cube:
    """Bands in ascending wavelength, read on demand and from any thread. See `open_cube`.

    `values` is None where nothing says what the numbers are. `status` is "complete" for ordinary
    files; a recorded field may also be "partial", "failed" or "cancelled". `rgb` marks a colour
    photograph: `band` gives its blue, green and red as stored, and `transmittance` linear light.
    """

    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._planes = planes = _ascending_planes(stack)
        self._white = Reference(stack.white, stack, planes, dark=False) if stack.white else None
        self._dark = Reference(stack.dark, stack, planes, dark=True) if stack.dark else None
        self.path = stack.path
        self.wavelengths_nm: NDArray[np.float64] = np.array(stack.wavelengths_nm, float)[planes]
        self.shape = (len(planes), *stack.shape[1:])
        self.values = stack.values
        self.rgb = stack.rgb and stack.values != "counts"
        self.pixel_size_um = stack.pixel_size_um
        self.simulated = stack.simulated
        self.status = stack.status

    def __repr__(self) -> str:
        return f"<Cube {self.path}: {self.shape}, {self.values or 'unknown values'}>"

    def band(self, index: int) -> NDArray[Any]:
        """One band in the file's own quantity.

        It has the stored type, or float32 if the file has a scale factor or a value to ignore.
        """
        stored = self._read([index], range(self.shape[1]))[0]
        if self._stack.scale is None and self._stack.ignored is None:
            return np.asarray(stored)
        return self._scaled(stored)

    def transmittance(self, bands: Sequence[int], rows: slice = slice(None)) -> NDArray[np.float32]:
        """A fresh array of (bands, rows, columns); only that much of the file is read.

        A pixel is NaN where it is not finite, ignored or saturated, or white is not above dark.
        """
        strip = range(self.shape[1])[rows]
        if strip.step != 1:
            raise ValueError(f"Rows must be consecutive, not {rows}.")
        if self.values is None:
            raise ValueError(
                f"{self.path} does not say what it holds. Pass --values (manifest column `values`) "
                "as transmittance or optical-density, or for raw counts give --white and --dark."
            )
        result = (self._from_counts if self.values == "counts" else self._calibrated)(bands, strip)
        if self._stack.transparent:
            result[:, self._stack.transparent(strip)] = np.nan
        return result

    def _calibrated(self, bands: Sequence[int], rows: range) -> NDArray[np.float32]:
        stored = self._read(bands, rows)
        if self.rgb and self.values == "transmittance" and stored.dtype.kind != "f":
            return _linear_light(np.iinfo(stored.dtype).max).take(stored)
        if stored.dtype.kind != "f" and self._stack.scale is None:
            raise ValueError(
                f"{self.path} holds whole numbers, which cannot be {self.values} without a scale. "
                "If they are counts, give --white and --dark; else save it as floats, or add "
                "`reflectance scale factor` to an ENVI header."
            )
        result = self._scaled(stored)
        if self.values == "optical-density":
            with np.errstate(over="ignore"):
                result *= -math.log(10)
                np.exp(result, out=result)
            result[np.isinf(result)] = np.nan
        return result

    def _read(self, bands: Sequence[int], rows: range) -> NDArray[Any]:
        return self._stack.read([self._planes[band] for band in bands], rows)

    def _scaled(self, stored: NDArray[Any]) -> NDArray[np.float32]:
        floats = self._stack.floats(stored)
        if self._stack.scale is not None:
            floats /= self._stack.scale
        return floats

    def _from_counts(self, bands: Sequence[int], rows: range) -> NDArray[np.float32]:
        if self._white is None or self._dark is None:
            raise ValueError(
                f"{self.path} holds raw counts, which need both references. Pass --white and "
                "--dark (manifest columns `white` and `dark`)."
            )
        dark = self._dark.counts(bands, rows)
        span = self._white.counts(bands, rows)
        if dark.shape[1] > span.shape[1]:
            span = span.repeat(len(rows), axis=1)
        span -= dark
        span[span <= 0] = np.nan
        result = self._stack.floats(self._read(bands, rows), counts=True)
        result -= dark
        result /= span
        return result


@cache
def _linear_light(white: int) -> NDArray[np.float32]:
    """What each sRGB number up to `white` stands for (IEC 61966-2-1)."""
    encoded = np.arange(white + 1) / white
    light = np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
    return light.astype(np.float32)


def _ascending_planes(stack: Stack) -> list[int]:
    """The good planes in order of wavelength, once the wavelengths are known to make sense."""
    wavelengths_nm = stack.wavelengths_nm
    count = stack.shape[0]
    fix = "Correct the file, or pass --wavelengths with one value in nm for each band."
    if wavelengths_nm is None:
        raise ValueError(f"{stack.path} does not give its wavelengths. {fix}")
    if len(wavelengths_nm) != count:
        raise ValueError(
            f"{stack.path} has {count} bands but {len(wavelengths_nm)} wavelengths. {fix}"
        )
    planes = sorted(set(range(count)) - stack.bad_planes, key=wavelengths_nm.__getitem__)
    for shorter_nm, wavelength_nm in pairwise([0, *(wavelengths_nm[plane] for plane in planes)]):
        if not 0 < wavelength_nm < math.inf:
            raise ValueError(f"{stack.path} has a band at {wavelength_nm:g} nm. {fix}")
        if wavelength_nm == shorter_nm:
            raise ValueError(f"{stack.path} has two bands at {wavelength_nm:g} nm. {fix}")
    return planes
