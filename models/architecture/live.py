"""`Live`, for a model that also reads architecture."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from bandwise.models.architecture.patches import clear_colour, shrink
from bandwise.models.architecture.reader import add_scores
from bandwise.models.live import Frames, Live
from bandwise.models.maps import TISSUE, Map, PackedMap
from bandwise.models.tissue import picture_bands

if TYPE_CHECKING:
    from bandwise.models.architecture.model import ArchitectureModel


class LiveArchitecture(Live):
    """It keeps the frames that make the picture. The backbone runs when the map is asked for."""

    def __init__(
        self, model: "ArchitectureModel", dark: ArrayLike, white: Frames, saturation: float | None
    ) -> None:
        assert model.pooling
        super().__init__(model.stages[-1], model.pooling, model.classes, dark, white, saturation)
        self._model, self._black = model, np.asarray(dark, np.float32)
        self._colours = picture_bands(model.wavelengths_nm, "the model")
        self._grid = model.patch_grid(self.shape, "The field")
        span = np.array([white[band] - self._black for band in self._colours], np.float32)
        self._span = np.where(span > 0, span, np.nan)
        self._light = np.empty_like(span)
        self._backbone = model.reader.open()

    def push(self, band: int, frame: ArrayLike) -> None:
        super().push(band, frame)
        if band in self._colours:
            at = self._colours.index(band)
            # Exactly as from a file: the backbone turns one changed pixel into a moved border.
            counts = np.asarray(frame)
            np.divide(counts - self._black, self._span[at], out=self._light[at])
            self._light[at][counts >= self._saturation] = np.nan

    def map(self, out: Map | None = None) -> Map:
        out, model = super().map(out), self._model
        if (out.status == TISSUE).any():
            picture = clear_colour(self._light, model.wavelengths_nm[self._colours], model.rgb)
            scores = model.reader.score(shrink([picture], self._grid, self._backbone))
            add_scores(out, scores, slice(0, self.shape[0]), self.shape[0])
        return out

    def packed_map(self) -> PackedMap:
        return self.map().packed()
