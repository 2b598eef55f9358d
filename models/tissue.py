"""What counts as tissue, and which of it a pixel is pooled with."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, field_validator

TISSUE_NM = 540.0  # both stains absorb here
NUCLEI_NM = 610.0  # hematoxylin absorbs most here, and eosin not at all

GLASS_OD = 0.07  # at TISSUE_NM: a clearer pixel is glass
OPAQUE_OD = 2.5  # at TISSUE_NM: a darker pixel had no light
NUCLEUS_OD = 0.15  # at NUCLEI_NM: a darker pixel is in a nucleus

SAME_BAND_NM = 0.5

PICTURE_NM = (540.0, 620.0, 520.0, 460.0)  # they give true colour; the most useful first
SAME_COLOUR_NM = 30.0
SAME_GREEN_NM = 15.0  # eosin fades fast beyond it, and tissue would pass for glass


class Pooling(BaseModel):
    """A pixel is classified by the mean spectrum of the tissue in a square around it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    window_px: int = Field(ge=1, le=255)
    tissue_band: int = Field(ge=0)
    nuclei_band: int | None = Field(ge=0)
    """Set if only nuclei are pooled."""

    @field_validator("window_px")
    @classmethod
    def _centred(cls, window_px: int) -> int:
        if window_px % 2 == 0:
            raise ValueError("must be odd, so that a pixel is in the middle of its window")
        return window_px

    @classmethod
    def on(cls, wavelengths_nm: NDArray[Any], window_px: int = 15, nuclei: bool = False) -> Self:
        return cls(
            window_px=window_px,
            tissue_band=nearest_band(wavelengths_nm, TISSUE_NM),
            nuclei_band=nearest_band(wavelengths_nm, NUCLEI_NM) if nuclei else None,
        )

    @property
    def bands(self) -> list[int]:
        return [self.tissue_band] + ([] if self.nuclei_band is None else [self.nuclei_band])

    @property
    def least_pixels(self) -> int:
        """With fewer in its window, a mean is noisier than any that the model was trained on."""
        return -(-(self.window_px**2) // 16)


def nearest_band(wavelengths_nm: Sequence[float] | NDArray[Any], wanted_nm: float) -> int:
    return int(np.abs(np.asarray(wavelengths_nm) - wanted_nm).argmin())


def picture_bands(wavelengths_nm: NDArray[Any], holder: str) -> list[int]:
    """The three or four bands from which architecture is seen."""
    found = [nearest_band(wavelengths_nm, nm) for nm in PICTURE_NM]
    off_nm = np.abs(wavelengths_nm[found] - PICTURE_NM)
    if off_nm[0] > SAME_GREEN_NM or off_nm.max() > SAME_COLOUR_NM or len(set(found)) < 3:
        others = ", ".join(f"{nm:g}" for nm in sorted(PICTURE_NM[1:]))
        raise ValueError(
            f"{holder} lacks the colours in which architecture is seen: it takes a band within "
            f"{SAME_GREEN_NM:g} nm of {PICTURE_NM[0]:g} nm, and one within {SAME_COLOUR_NM:g} nm "
            f"of each of {others} nm."
        )
    return list(dict.fromkeys(found))


def match_bands(wanted_nm: NDArray[Any], held_nm: NDArray[Any], holder: str) -> list[int]:
    """Where each wanted wavelength is among those held."""
    found = [nearest_band(held_nm, nm) for nm in wanted_nm]
    missing = wanted_nm[np.abs(held_nm[found] - wanted_nm) > SAME_BAND_NM]
    if len(missing):
        listed = ", ".join(f"{nm:g}" for nm in sorted(missing))
        raise ValueError(
            f"{holder} lacks wavelengths that the model needs: {listed} nm. Acquire them, or "
            "resample a file with `bandwise convert IN OUT --to-wavelengths START:STOP:STEP`."
        )
    return found
