"""Hematoxylin and eosin.

The curves were estimated from one slide of the US FDA's HIMS data, so they are not pure dyes.
"""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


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
