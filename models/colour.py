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
from bandwise.models.tissue import PICTURE_NM

Floats = NDArray[np.float64]

COLOUR_NM = (*PICTURE_NM, 570.0, 490.0, 660.0, 430.0)
"""The bands that give the best colour, the most useful first."""

_VISIBLE_NM = np.arange(380, 781, 5.0)
_LEVELS = 4095
DARKEST = 0.003  # of white: an 8-bit photograph tells nothing of less light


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


@lru_cache(8)
def _made_up(wavelengths_nm: tuple[float, ...]) -> tuple[Floats, Floats]:
    """Transmittance in these bands, and in linear sRGB, of many made-up spectra.

    They are the two stains, plus smooth random departures from them. So in a regression on few
    bands the stains fill the gaps; with many, the measurements take over.
    """
    rng = np.random.default_rng(0)
    stains = rng.exponential((0.25, 0.4), (4000, 2)) @ stain_spectra(_VISIBLE_NM)
    bumps = np.exp(-0.5 * ((_VISIBLE_NM[:, None] - _VISIBLE_NM) / 25) ** 2)
    passed = 10 ** -(stains + rng.normal(0, 0.004, stains.shape) @ bumps)
    seen = np.array([np.interp(wavelengths_nm, _VISIBLE_NM, each) for each in passed])
    return seen - rng.normal(0, 0.002, seen.shape), passed @ _observer().T


def density(light: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(-np.log10(np.maximum(light, DARKEST)))


def colour_weights(wavelengths_nm: Floats, bands: list[int], rgb: bool) -> Floats:
    """Optical density on a grid to that of red, green and blue, roughly: 3 x all bands."""
    if rgb:
        return np.eye(3)[::-1]
    weights = np.zeros((3, len(wavelengths_nm)))
    seen, colour = _made_up(tuple(wavelengths_nm[bands]))
    weights[:, bands] = np.linalg.lstsq(density(seen), density(colour))[0].T
    return weights


@cache
def stain_colours() -> Floats:
    """The optical density in red, green and blue of hematoxylin, eosin and what neither explains.

    The stains' are for a unit of peak density. The third is at right angles to both.
    """
    stains = density(10 ** -(0.4 * stain_spectra(_VISIBLE_NM)) @ _observer().T) / 0.4
    rest = np.cross(*stains)
    return np.vstack([stains, rest / np.linalg.norm(rest)])


@lru_cache(256)
def mixing(wavelengths_nm: tuple[float, ...]) -> NDArray[np.float32]:
    """Absorbed light in these bands to absorbed linear sRGB."""
    seen, colour = _made_up(wavelengths_nm)
    return np.asarray(np.linalg.lstsq(1 - seen, 1 - colour)[0], np.float32)


@cache
def _gamma() -> NDArray[np.uint8]:
    return to_srgb(np.linspace(0, 1, _LEVELS + 1))


def to_srgb(linear: NDArray[Any]) -> NDArray[np.uint8]:
    encoded = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.asarray(np.rint(255 * encoded), np.uint8, order="C")


def from_srgb(rgb: NDArray[np.uint8]) -> NDArray[np.float32]:
    linear = np.linspace(0, 1, _LEVELS + 1)
    means = np.bincount(_gamma(), linear) / np.bincount(_gamma())
    return means.astype(np.float32)[rgb]


def true_colour(transmittance: NDArray[Any], wavelengths_nm: ArrayLike) -> NDArray[np.uint8]:
    """sRGB, rows x columns x 3, from bands x rows x columns. Invalid pixels are black."""
    from bandwise.models.painting import paint  # Numba is slow to import

    scaled = mixing(tuple(np.asarray(wavelengths_nm, float))) * _LEVELS
    white = _LEVELS + 0.5 - scaled.sum(axis=0)
    out = np.empty((*transmittance.shape[1:], 3), np.uint8)
    paint(out, np.ascontiguousarray(transmittance, np.float32), scaled, white, _gamma())
    return out


def colour_of(light: NDArray[Any], wavelengths_nm: NDArray[Any], rgb: bool) -> NDArray[np.uint8]:
    """True colour; of a photograph's channels, the numbers that they were read from."""
    if not rgb:
        return true_colour(light, wavelengths_nm)
    reddest_first = np.moveaxis(light[np.argsort(-wavelengths_nm)], 0, -1)
    return to_srgb(np.nan_to_num(reddest_first).clip(0, 1))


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
