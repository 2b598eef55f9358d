"""True colour, as the eye would see the slide in daylight, from whichever bands are in hand."""

import warnings
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from joblib import Memory
from numpy.typing import ArrayLike, NDArray
from platformdirs import user_cache_path

from bandwise.models.stains import stain_spectra

Floats = NDArray[np.float64]

COLOUR_NM = (540.0, 620.0, 520.0, 460.0, 570.0, 490.0, 660.0, 430.0)
"""The bands that give the best colour, the most useful first."""

_VISIBLE_NM = np.arange(380, 781, 5.0)
_LEVELS = 4095


@cache
def _observer() -> Floats:
    """Transmittance over `_VISIBLE_NM` to linear sRGB: the CIE 1931 observer under D65."""
    kept = Memory(user_cache_path("bandwise"), verbose=0)  # the library takes a second to import
    return np.asarray(kept.cache(_tabulate)(_VISIBLE_NM))


def _tabulate(wavelengths_nm: Floats) -> Floats:
    with warnings.catch_warnings(action="ignore"), np.printoptions():  # it changes both
        import colour

    matching = colour.MSDS_CMFS["CIE 1931 2 Degree Standard Observer"][wavelengths_nm]
    daylight = colour.SDS_ILLUMINANTS["D65"][wavelengths_nm]
    to_rgb: Floats = colour.RGB_COLOURSPACES["sRGB"].matrix_XYZ_to_RGB @ (matching.T * daylight)
    to_rgb /= to_rgb.sum(axis=1, keepdims=True)
    return to_rgb


@lru_cache(256)
def _mixing(wavelengths_nm: tuple[float, ...]) -> NDArray[np.float32]:
    """Absorbed light in these bands to absorbed linear sRGB.

    It is a regression over made-up spectra: the two stains, plus smooth random departures from
    them. With few bands the stains fill the gaps; with many, the measurements take over.
    """
    rng = np.random.default_rng(0)
    stains = rng.exponential((0.25, 0.4), (4000, 2)) @ stain_spectra(_VISIBLE_NM)
    bumps = np.exp(-0.5 * ((_VISIBLE_NM[:, None] - _VISIBLE_NM) / 25) ** 2)
    absorbed = 1 - 10 ** -(stains + rng.normal(0, 0.004, stains.shape) @ bumps)
    seen = np.array([np.interp(wavelengths_nm, _VISIBLE_NM, spectrum) for spectrum in absorbed])
    seen += rng.normal(0, 0.002, seen.shape)
    return np.asarray(np.linalg.lstsq(seen, absorbed @ _observer().T)[0], np.float32)


@cache
def _gamma() -> NDArray[np.uint8]:
    return to_srgb(np.linspace(0, 1, _LEVELS + 1))


def to_srgb(linear: NDArray[Any]) -> NDArray[np.uint8]:
    encoded = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.asarray(np.rint(255 * encoded), np.uint8, order="C")


def true_colour(transmittance: NDArray[Any], wavelengths_nm: ArrayLike) -> NDArray[np.uint8]:
    """sRGB, rows x columns x 3, from bands x rows x columns. Invalid pixels are black."""
    from bandwise.models.painting import paint  # Numba is slow to import

    mixing = _mixing(tuple(np.asarray(wavelengths_nm, float))) * _LEVELS
    white = _LEVELS + 0.5 - mixing.sum(axis=0)
    out = np.empty((*transmittance.shape[1:], 3), np.uint8)
    paint(out, np.ascontiguousarray(transmittance, np.float32), mixing, white, _gamma())
    return out


def colour_bands(wavelengths_nm: Sequence[float] | NDArray[Any]) -> list[int]:
    """The bands of a grid that are nearest to `COLOUR_NM`, in that order."""
    distance = np.abs(np.subtract.outer(COLOUR_NM, wavelengths_nm))
    return list(dict.fromkeys(distance.argmin(axis=1).tolist()))


def channel_sensitivity(wavelengths_nm: NDArray[Any]) -> Floats:
    """Each band's share in red, green and blue (3 x bands): the visible light nearest to it."""
    nearest = np.abs(_VISIBLE_NM[:, None] - wavelengths_nm).argmin(axis=1)
    shares: Floats = np.maximum(_observer(), 0) @ np.eye(len(wavelengths_nm))[nearest]
    shares /= shares.sum(axis=1, keepdims=True)
    return shares
