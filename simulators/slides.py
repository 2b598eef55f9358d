"""What lies on the simulated stage."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.cubes.cube import Cube
from bandwise.models.cubes import require_complete
from bandwise.models.stains import stain_spectra
from bandwise.simulators import tissue
from bandwise.simulators.glands import Diagnosis

Floats = NDArray[np.float32]
View = Callable[[float, slice], Floats]
"""A field of view: from a wavelength in nm and a range of rows, to fresh transmittance."""

PASS_BAND_NM = 10.0  # full width at half maximum
MORE_HEMATOXYLIN = 0.3  # in cancer, for each unit of effect
SHIFT_NM = 4.0  # of hematoxylin's curve in cancer, for each unit of effect


class Slide(ABC):
    shape: tuple[int, int]
    pixel_size_um: float | None
    simulated: bool
    range_nm = (0.0, float("inf"))

    @abstractmethod
    def view(self, x_um: float, y_um: float) -> View: ...


class Biopsy(Slide):
    """One patient's H&E section, with their own thickness, stain ratio and dye batch.

    No size has been published for the spectral difference of cancer, so `effect` is an
    assumption: at 1, cancer has 30% more hematoxylin, and that stain's curve lies 4 nm further
    to the red. At 0, cancer and normal tissue have the same mean spectrum.
    """

    def __init__(
        self, patient: int, diagnosis: Diagnosis, effect: float, shape: tuple[int, int]
    ) -> None:
        self._patient, self.diagnosis, self._effect = patient, diagnosis, effect
        self.shape, self.pixel_size_um, self.simulated = shape, tissue.PIXEL_SIZE_UM, True
        rng = np.random.default_rng([patient, 1])
        thickness, ratio = rng.lognormal(0, 0.15), rng.uniform(0.57, 0.89) / 0.73
        self._strength = thickness * np.array([ratio**0.5, ratio**-0.5])
        self._batch_nm = rng.normal(0, 1, 2)

    def truth(self, x_um: float, y_um: float) -> NDArray[np.uint8]:
        """`tissue.GLASS`, `tissue.NORMAL` or `tissue.CANCER` for each pixel."""
        return self._section(x_um, y_um).truth

    def _section(self, x_um: float, y_um: float) -> tissue.Section:
        top = round(y_um / tissue.PIXEL_SIZE_UM) - self.shape[0] // 2
        left = round(x_um / tissue.PIXEL_SIZE_UM) - self.shape[1] // 2
        return tissue.section(self._patient, self.diagnosis, top, left, self.shape)

    def view(self, x_um: float, y_um: float) -> View:
        hematoxylin, eosin, truth = self._section(x_um, y_um)
        cancer = truth == tissue.CANCER
        amounts = np.stack([hematoxylin * ~cancer, hematoxylin * cancer, eosin], axis=1)
        absorbance = lru_cache(4)(self._absorbance)

        def transmittance(wavelength_nm: float, rows: slice) -> Floats:
            depth: Floats = absorbance(wavelength_nm) @ amounts[rows]
            return np.exp(depth, out=depth)

        return transmittance

    def _absorbance(self, wavelength_nm: float) -> Floats:
        """Beer-Lambert exponents of the three amounts, averaged over the filter's pass-band."""
        offsets = np.linspace(-1, 1, 9)
        shares = 0.5 ** (2 * offsets) ** 2
        passed_nm = wavelength_nm + offsets * PASS_BAND_NM
        shifts_nm = (
            self._batch_nm[0],
            self._batch_nm[0] + SHIFT_NM * self._effect,
            self._batch_nm[1],
        )
        curves = [
            stain_spectra(passed_nm - nm)[i] for i, nm in zip((0, 0, 1), shifts_nm, strict=True)
        ]
        strength = self._strength[[0, 0, 1]] * (1, 1 + MORE_HEMATOXYLIN * self._effect, 1)
        return np.asarray(-np.log(10) * strength * (curves @ shares) / shares.sum(), np.float32)


class Replay(Slide):
    """A measured cube as the slide, centred on the stage's origin with glass all round."""

    def __init__(self, cube: Cube) -> None:
        require_complete(cube)
        self._cube, self.range_nm = cube, (cube.wavelengths_nm[0], cube.wavelengths_nm[-1])
        self.shape = cube.shape[1], cube.shape[2]
        self.pixel_size_um, self.simulated = cube.pixel_size_um, cube.simulated
        self._band = lru_cache(max(2, (1 << 27) // (cube.shape[1] * cube.shape[2])))(self._read)
        self._band(0)  # a cube that does not say what it holds is refused now

    def view(self, x_um: float, y_um: float) -> View:
        top, left = (round(um / (self.pixel_size_um or 1)) for um in (y_um, x_um))
        grid_nm = self._cube.wavelengths_nm

        def transmittance(wavelength_nm: float, rows: slice) -> Floats:
            below, share = divmod(np.interp(wavelength_nm, grid_nm, np.arange(len(grid_nm))), 1)
            wanted = range(top, top + self.shape[0])[rows], range(left, left + self.shape[1])
            inside = [
                range(max(w.start, 0), min(w.stop, n))
                for w, n in zip(wanted, self.shape, strict=True)
            ]
            out = np.ones([len(w) for w in wanted], np.float32)
            if all(inside):
                source = tuple(slice(i.start, i.stop) for i in inside)
                part = out[inside[0].start - wanted[0].start :, inside[1].start - left :]
                part = part[: len(inside[0]), : len(inside[1])]
                part[:] = self._band(int(below))[source]
                if share:
                    part += share * (self._band(int(below) + 1)[source] - part)
            return out

        return transmittance

    def _read(self, band: int) -> Floats:
        """A pixel that the file has no value for passes no light, and so stays invalid."""
        return np.fmax(self._cube.transmittance([band])[0], 0)  # type: ignore[no-any-return]
