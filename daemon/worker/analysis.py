"""From a field's frames to its maps and its true colour, under one calibration and model."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bandwise.daemon.protocol import ModelSummary
from bandwise.drivers.rig.rig import Frame
from bandwise.drivers.runs.calibration import Calibration
from bandwise.models.colour import colour_bands, true_colour
from bandwise.models.maps import PackedMap
from bandwise.models.model import Model
from bandwise.models.tissue import GLASS_OD

FIRST_COLOURS = 4  # a field's first bands each refresh its preview
FEW_BANDS = 8  # so few are quicker to add all at once
STRIP_PX = 1 << 16  # stays in the cache
PREVIEW_PX = 512  # the longer side of every preview but a field's last


@dataclass(frozen=True)
class Deployed:
    """A model, with the bands that it needs as bands of the rig."""

    model: Model
    summary: ModelSummary
    bands: list[int]


class _Whites:
    """The white frames on a model's own grid, read only when asked for."""

    def __init__(self, calibration: Calibration, deployed: Deployed) -> None:
        self._white, self._length = calibration.white, len(deployed.model.wavelengths_nm)
        self._on_rig = dict(zip(deployed.model.bands, deployed.bands, strict=True))

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, band: int) -> Frame:
        return self._white[self._on_rig[band]]


class Mapper:
    """Everything is allocated and compiled here, so that no field pays for it."""

    def __init__(
        self, calibration: Calibration, deployed: Deployed, pixel_size_um: float | None
    ) -> None:
        model = deployed.model.on(calibration.wavelengths_nm, pixel_size_um)
        self.deployed = deployed = replace(deployed, model=model)
        dark, whites = calibration.dark, _Whites(calibration, deployed)
        self._stages = {
            len(stage.bands): stage.live(dark, whites, calibration.saturation)
            for stage in (*model.provisional, model)
        }
        self._dark, self._saturation = dark, calibration.saturation
        self._span = _span(calibration, deployed.bands[0])
        for taken, band in enumerate(model.bands, 1):
            self.push(taken, whites[band], wanted=True)

    def push(self, taken: int, frame: Frame, wanted: bool) -> PackedMap | None:
        """Take the field's frame number `taken`, from 1. Gives a map if one is due.

        `wanted` is false when frames are waiting, and then only the final map is made.
        """
        bands = self.deployed.model.bands
        for needs, live in self._stages.items():
            if taken == 1:
                live.reset()
            if taken <= needs:
                live.push(bands[taken - 1], frame)
        if taken == len(bands) or (wanted and taken in self._stages):
            return self._stages[taken].packed_map()
        # While the filter settles, clear the way for the last band.
        if wanted and FEW_BANDS < taken < len(bands):
            self._stages[len(bands)].flush()
        return None

    def bare_glass(self, first: Frame) -> PackedMap | None:
        """The final map, if the field's first frame shows that it needs no other."""
        model = self.deployed.model
        assert model.pooling
        # A few rows nearly always show tissue, and the band loop is waiting for the answer.
        if (
            np.count_nonzero(self._first(first, np.s_[::16]) < 10**-GLASS_OD)
            > model.pooling.least_pixels
        ):
            return None
        glass = model.bare_glass(self._first(first, np.s_[:]))
        return glass.packed() if glass else None

    def _first(self, frame: Frame, rows: slice) -> NDArray[np.float32]:
        transmittance: NDArray[np.float32] = (frame[rows] - self._dark[rows]) / self._span[rows]
        transmittance[frame[rows] >= self._saturation] = np.nan
        return transmittance


class Painter:
    """True colour from a few of a field's frames."""

    def __init__(self, calibration: Calibration, order: list[int]) -> None:
        self._wavelengths_nm, self._dark = calibration.wavelengths_nm, calibration.dark
        bands = {*order[:FIRST_COLOURS], *colour_bands(self._wavelengths_nm)}
        self._gain = {band: 1 / _span(calibration, band) for band in bands}
        self._frames: dict[int, Frame] = {}
        true_colour(np.ones((1, 1, 1), np.float32), self._wavelengths_nm[:1])  # loads its tables

    def push(self, taken: int, band: int, frame: Frame) -> None:
        if taken == 1:
            self._frames.clear()
        if band in self._gain:
            self._frames[band] = frame

    def due(self, taken: int, plan: list[int]) -> int | None:
        """The step between pixels of the preview that is due after this frame, if one is."""
        if taken == max(i for i, band in enumerate(plan, 1) if band in self._gain):
            return 1
        return -(-max(self._dark.shape) // PREVIEW_PX) if taken <= FIRST_COLOURS else None

    def paint(self, step: int) -> tuple[int, NDArray[np.uint8]]:
        """How many bands it rests on, and the image."""
        bands, dark = list(self._frames), self._dark[::step, ::step]
        rgb = np.empty((*dark.shape, 3), np.uint8)
        height = max(1, STRIP_PX // dark.shape[1])
        for top in range(0, len(dark), height):
            rows = slice(top, top + height)
            transmittance = np.empty((len(bands), *dark[rows].shape), np.float32)
            for out, band in zip(transmittance, bands, strict=True):
                np.subtract(self._frames[band][::step, ::step][rows], dark[rows], out=out)
                out *= self._gain[band][::step, ::step][rows]
            rgb[rows] = true_colour(transmittance, self._wavelengths_nm[bands])
        return len(bands), rgb


def _span(calibration: Calibration, band: int) -> NDArray[np.float32]:
    """From dark to white; NaN where there is no light."""
    span = calibration.white[band] - calibration.dark
    return np.where(span > 0, span, np.float32(np.nan))
