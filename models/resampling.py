"""Spectra on another grid of wavelengths, by linear interpolation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandwise.models.tissue import SAME_BAND_NM, nearest_band

WIDEST_GAP_NM = 20  # eosin's absorption falls from its peak to almost nothing in 40 nm


class Resampler:
    """Takes a cube's `bands` to `wavelengths_nm`. It never extrapolates or bridges a wide gap."""

    def __init__(self, held_nm: NDArray[Any], wanted_nm: Sequence[float], holder: str) -> None:
        self.wavelengths_nm = sorted({float(nm) for nm in wanted_nm})
        sources = [_sources(held_nm, nm, holder) for nm in self.wavelengths_nm]
        self.bands = sorted({band for weights in sources for band in weights})
        place = {band: index for index, band in enumerate(self.bands)}
        self._weights = [{place[band]: w for band, w in weights.items()} for weights in sources]

    def __call__(self, planes: NDArray[np.float32]) -> NDArray[np.float32]:
        """An invalid value spoils only the new bands that rest on it."""
        out = np.zeros((len(self._weights), *planes.shape[1:]), np.float32)
        for plane, weights in zip(out, self._weights, strict=True):
            for index, weight in weights.items():
                plane += weight * planes[index]
        return out


def _sources(held_nm: NDArray[Any], nm: float, holder: str) -> dict[int, float]:
    """The weight of each band that goes into one wavelength."""
    above, nearest = int(np.searchsorted(held_nm, nm)), nearest_band(held_nm, nm)
    between = 0 < above < len(held_nm)
    gap_nm = held_nm[above] - held_nm[above - 1] if between else np.inf
    if nm != held_nm[nearest] and gap_nm <= WIDEST_GAP_NM + SAME_BAND_NM:
        share = float((held_nm[above] - nm) / gap_nm)
        return {above - 1: share, above: 1 - share}
    if abs(nm - held_nm[nearest]) <= SAME_BAND_NM:
        return {nearest: 1.0}
    if between:
        raise ValueError(
            f"{holder} has no band between {held_nm[above - 1]:g} and {held_nm[above]:g} nm, and "
            f"a gap over {WIDEST_GAP_NM} nm is too wide to interpolate {nm:g} nm. Leave it out, "
            "or acquire it."
        )
    raise ValueError(
        f"{holder} covers {held_nm[0]:g} to {held_nm[-1]:g} nm, and {nm:g} nm would be "
        "extrapolated. Keep --to-wavelengths within that range."
    )
