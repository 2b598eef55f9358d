"""From a field's frames to its maps and its true colour, under one calibration and model."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bandwise.daemon.worker.deploying import Deployed
from bandwise.drivers.rig.rig import Frame
from bandwise.drivers.runs.calibration import Calibration, FlatField
from bandwise.models.colour import colour_bands, true_colour
from bandwise.models.maps import PackedMap
from bandwise.models.tissue import GLASS_OD

FIRST_COLOURS = 4  # a field's first bands each refresh its preview
FEW_BANDS = 8  # so few are quicker to add all at once
STRIP_PX = 1 << 16  # stays in the cache
PREVIEW_PX = 512  # the longer side of every preview but a field's last


class _Whites:
    """The white frames on a model's own grid, read only when asked for."""

    def __init__(self, calibration: Calibration, deployed: Deployed) -> None:
        self._white = calibration.white
        self._length = len(deployed.model.wavelengths_nm)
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
        whites = _Whites(calibration, deployed)
        self._stages = {
            len(stage.bands): stage.live(calibration.dark, whites, calibration.saturation)
            for stage in (*model.provisional, model)
        }
        self._saturation = calibration.saturation
        self._first_flat = FlatField(calibration, deployed.bands[0])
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
        stained = self._first(first, np.s_[::16]) < 10**-GLASS_OD
        if np.count_nonzero(stained) > model.pooling.least_pixels:
            return None
        glass = model.bare_glass(self._first(first, np.s_[:]))
        return glass.packed() if glass else None

    def _first(self, frame: Frame, rows: slice) -> NDArray[np.float32]:
        transmittance = self._first_flat.transmittance(frame, rows)
        transmittance[frame[rows] >= self._saturation] = np.nan
        return transmittance


class Painter:
    """True colour from a few of a field's frames."""

    def __init__(self, calibration: Calibration, order: list[int]) -> None:
        self._wavelengths_nm = calibration.wavelengths_nm
        self._shape = calibration.dark.shape
        bands = {*order[:FIRST_COLOURS], *colour_bands(self._wavelengths_nm)}
        self._flats = {band: FlatField(calibration, band) for band in bands}
        self._frames: dict[int, Frame] = {}
        true_colour(np.ones((1, 1, 1), np.float32), self._wavelengths_nm[:1])  # loads its tables

    def push(self, taken: int, band: int, frame: Frame) -> None:
        if taken == 1:
            self._frames.clear()
        if band in self._flats:
            self._frames[band] = frame

    def due(self, taken: int, plan: list[int]) -> int | None:
        """The step between pixels of the preview that is due after this frame, if one is."""
        if taken == max(i for i, band in enumerate(plan, 1) if band in self._flats):
            return 1
        return -(-max(self._shape) // PREVIEW_PX) if taken <= FIRST_COLOURS else None

    def paint(self, step: int) -> tuple[int, NDArray[np.uint8]]:
        """How many bands it rests on, and the image."""
        bands = list(self._frames)
        rows, columns = (-(-length // step) for length in self._shape)
        rgb = np.empty((rows, columns, 3), np.uint8)
        height = max(1, STRIP_PX // columns)
        for top in range(0, rows, height):
            strip = rgb[top : top + height]
            part = np.s_[top * step : (top + height) * step : step, ::step]
            transmittance = np.empty((len(bands), len(strip), columns), np.float32)
            for out, band in zip(transmittance, bands, strict=True):
                self._flats[band].transmittance(self._frames[band], part, out)
            strip[:] = true_colour(transmittance, self._wavelengths_nm[bands])
        return len(bands), rgb
