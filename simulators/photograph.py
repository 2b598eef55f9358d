"""From a photograph's colours to amounts of absorbers, so that it can lie on the stage."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import map_coordinates

from bandwise.models.colour import DARKEST, density, mixing
from bandwise.models.stains import stain_spectra

GRID_NM = tuple(np.arange(400.0, 741, 10))
LEVELS = 33  # of each channel in the table, which is even in the square root of light
MOST_OD = 2.0  # at any wavelength: an 8-bit photograph tells little beyond it


def absorbances(wavelengths_nm: ArrayLike) -> NDArray[np.float64]:
    """Hematoxylin, eosin, and a made-up brown for what other labs' dyes add: 3 x bands."""
    brown = np.exp((420 - np.asarray(wavelengths_nm, float)) / 150)
    return np.vstack([stain_spectra(wavelengths_nm), brown])


def unmixed(light: NDArray[np.float32]) -> NDArray[np.float32]:
    """The amounts that come nearest to this linear red, green and blue: 3 x rows x columns."""
    at = np.sqrt(np.nan_to_num(light, nan=1).clip(0, 1)) * (LEVELS - 1)
    return np.array([map_coordinates(table, at, order=1) for table in _table()], np.float32)


@cache
def _table() -> NDArray[np.float64]:
    """Damped Gauss-Newton steps, since a channel's density is not linear in the amounts."""
    wanted = density(np.square(np.indices((LEVELS,) * 3).reshape(3, -1).T / (LEVELS - 1)))
    curves = absorbances(GRID_NM)
    to_rgb = mixing(GRID_NM)
    amounts = np.zeros_like(wanted)
    for _ in range(20):
        passed = 10 ** -(amounts @ curves)
        colour = np.maximum(1 - (1 - passed) @ to_rgb, DARKEST)
        slopes = (passed[:, None] * curves) @ to_rgb / colour[:, None]
        pull = slopes @ (wanted - density(colour))[..., None]
        slopes *= (amounts[..., None] > 0) | (pull > 0)  # an amount at zero can only grow
        step = np.linalg.solve(slopes @ slopes.mT + 0.02 * np.eye(3), pull)[..., 0]
        amounts = (amounts + step.clip(-0.3, 0.3)).clip(0)
        amounts *= MOST_OD / (amounts @ curves).max(axis=1, keepdims=True).clip(MOST_OD)
    return amounts.T.reshape(3, LEVELS, LEVELS, LEVELS)
