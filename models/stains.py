"""Hematoxylin and eosin.

The curves were estimated from one slide of the US FDA's HIMS data, so they are not pure dyes.
"""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

MOST_NOISE_GAIN = 10  # from a band's optical density to an amount of stain


@cache
def _table() -> NDArray[np.float64]:
    lines = files("bandwise.models").joinpath("he-absorbance.csv").read_text().splitlines()
    return np.loadtxt(lines, delimiter=",", skiprows=1, unpack=True)


def stain_spectra(wavelengths_nm: ArrayLike) -> NDArray[np.float64]:
    """The absorbance of hematoxylin and of eosin, each 1 at its peak: 2 x bands."""
    grid, *curves = _table()
    return np.array([np.interp(np.asarray(wavelengths_nm, float), grid, c) for c in curves])


def unmix(od: NDArray[Any], wavelengths_nm: ArrayLike) -> NDArray[np.float32]:
    """Peak optical density of hematoxylin and eosin, by least squares, from bands x anything."""
    inverse = np.linalg.pinv(stain_spectra(wavelengths_nm).T).astype(np.float32)
    return np.tensordot(inverse, od, 1).astype(np.float32, copy=False)


def unmix_with_residual(od: NDArray[Any], wavelengths_nm: ArrayLike) -> NDArray[np.float32]:
    """`unmix`, and as a third plane the root mean square of the density that it leaves over."""
    amounts = unmix(od, wavelengths_nm)
    left = od - np.tensordot(stain_spectra(wavelengths_nm).T.astype(np.float32), amounts, 1)
    return np.stack([*amounts, np.sqrt(np.mean(np.square(left, out=left), axis=0))])


def stain_bands(wavelengths_nm: NDArray[Any], holder: str) -> list[int]:
    """The bands that the curves cover, if they tell the stains apart and leave a residual."""
    low_nm, high_nm = _table()[0, [0, -1]]
    bands = np.flatnonzero((wavelengths_nm >= low_nm) & (wavelengths_nm <= high_nm))
    spectra = stain_spectra(wavelengths_nm[bands])
    if len(bands) < 3 or np.linalg.svdvals(spectra)[-1] < 1 / MOST_NOISE_GAIN:
        raise ValueError(
            f"The bands of {holder} cannot tell hematoxylin from eosin. It takes three or more "
            f"from {low_nm:g} to {high_nm:g} nm, with one near 530 and one near 610 nm."
        )
    return [int(band) for band in bands]
