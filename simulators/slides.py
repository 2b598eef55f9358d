"""What lies on the simulated stage."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.cubes.cube import Cube
from bandwise.models.cubes import light, require_complete
from bandwise.models.stains import stain_spectra
from bandwise.simulators import photograph, tissue
from bandwise.simulators.glands import Diagnosis
from bandwise.simulators.settings import BLANK_UM

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Amounts = NDArray[np.int16]
View = Callable[[Doubles], tuple[Amounts, Doubles]]
"""A field of view: from wavelengths in nm, to amounts (absorbers x rows x columns) and their
absorbances (wavelengths x absorbers). The product of the two is optical density in `OD_STEP`s."""

OD_STEP = 1 / 4096  # far below the noise; 16-bit amounts halve the memory that a frame reads
PASS_BAND_NM = 10.0  # full width at half maximum
MORE_HEMATOXYLIN = 0.3  # in cancer, for each unit of effect
SHIFT_NM = 4.0  # of hematoxylin's curve in cancer, for each unit of effect


def _in_steps(density: Floats) -> Amounts:
    return np.asarray(np.rint(density / OD_STEP).clip(-32767, 32767), np.int16)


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
        self._patient = patient
        self.diagnosis = diagnosis
        self._effect = effect
        self.shape = shape
        self.pixel_size_um = tissue.PIXEL_SIZE_UM
        self.simulated = True
        rng = np.random.default_rng([patient, 1])
        thickness = rng.lognormal(0, 0.15)
        ratio = rng.uniform(0.57, 0.89) / 0.73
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
        hematoxylin_steps = _in_steps(hematoxylin)
        amounts = np.stack(
            [hematoxylin_steps * ~cancer, hematoxylin_steps * cancer, _in_steps(eosin)]
        )
        return lambda wavelengths_nm: (
            amounts,
            np.reshape([self._absorbance(nm) for nm in wavelengths_nm], (-1, 3)),
        )

    def _absorbance(self, wavelength_nm: float) -> Doubles:
        """Of each of the three amounts, averaged over the filter's pass-band."""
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
        return np.asarray(strength * (curves @ shares) / shares.sum())


class _Measured(Slide):
    """A file as the slide, centred on the stage's origin with glass all round."""

    def __init__(self, cube: Cube) -> None:
        require_complete(cube)
        self.shape = cube.shape[1], cube.shape[2]
        self.pixel_size_um = cube.pixel_size_um
        self.simulated = cube.simulated

    def _in_view(self, planes: Sequence[Amounts], x_um: float, y_um: float) -> Amounts:
        rows, columns = self.shape
        top, left = (round(um / (self.pixel_size_um or 1)) for um in (y_um, x_um))

        def window(down: int, across: int) -> tuple[slice, slice]:
            return np.s_[max(down, 0) : rows + down, max(across, 0) : columns + across]

        amounts = np.zeros((len(planes), rows, columns), np.int16)
        # The blank position is bare even if the file is wide enough to reach it.
        if (x_um, y_um) != BLANK_UM and abs(top) < rows and abs(left) < columns:
            for amount, plane in zip(amounts, planes, strict=True):
                amount[window(-top, -left)] = plane[window(top, left)]
        return amounts


class Replay(_Measured):
    """A spectral cube. Each band is an absorber, and density is interpolated between them."""

    def __init__(self, cube: Cube) -> None:
        super().__init__(cube)
        self._cube = cube
        self.range_nm = (cube.wavelengths_nm[0], cube.wavelengths_nm[-1])
        self._band = lru_cache(max(2, (1 << 28) // (cube.shape[1] * cube.shape[2])))(self._read)
        self._band(0)  # a cube that does not say what it holds is refused now

    def view(self, x_um: float, y_um: float) -> View:
        def bands(wavelengths_nm: Doubles) -> tuple[Amounts, Doubles]:
            indices = np.arange(self._cube.shape[0])
            position = np.interp(wavelengths_nm, self._cube.wavelengths_nm, indices)
            shares = np.maximum(1 - np.abs(position[:, None] - indices), 0)
            needed = np.flatnonzero(shares.any(axis=0)).tolist()
            return self._in_view([*map(self._band, needed)], x_um, y_um), shares[:, needed]

        return bands

    def _read(self, band: int) -> Amounts:
        """A pixel that the file has no value for passes no light, and so stays invalid."""
        return _in_steps(-np.log10(np.fmax(self._cube.transmittance([band])[0], 1e-8)))


class Photograph(_Measured):
    """Real architecture, with spectra that are made up to match its colours."""

    def __init__(self, cube: Cube) -> None:
        super().__init__(cube)
        self.simulated = True
        self._amounts = list(_in_steps(photograph.unmixed(light(cube, [2, 1, 0]))))

    def view(self, x_um: float, y_um: float) -> View:
        amounts = self._in_view(self._amounts, x_um, y_um)
        return lambda wavelengths_nm: (amounts, photograph.absorbances(wavelengths_nm).T)


def measured_slide(cube: Cube) -> Slide:
    return Photograph(cube) if cube.rgb else Replay(cube)
