"""A model that reads tissue architecture, alone or beside the spectrum."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bandwise.models.architecture import patches
from bandwise.models.architecture.reader import Reader, add_scores
from bandwise.models.colour import colour_weights
from bandwise.models.cubes import Cube
from bandwise.models.maps import TISSUE, Map
from bandwise.models.model import PIXEL_SIZE_TOLERANCE, Model
from bandwise.models.tissue import SAME_GREEN_NM, Pooling, picture_bands

if TYPE_CHECKING:
    from bandwise.models.live import Frames, Live

ASSUMED_UM = 0.5  # that of most 20x scans; for a cohort in which no image gives its pixel size
COARSEST_UM = 1.5  # the backbone sees about this much in a pixel
SMALLEST = 0.8  # of the side of a tile in training: a smaller image gets wrong classes


@dataclass(frozen=True, eq=False)
class ArchitectureModel(Model):
    """Its one stage gives each pixel's status, and the spectrum's share of the logits.

    Where architecture is alone, that share is zero, and the stage's features are only colour.
    Any source of colour can then stand in for the one that it was trained on: see `on`.
    """

    reader: Reader
    rgb: bool = False
    """Whether it is set up for a photograph's channels."""
    pixel_size_um: float | None = None
    """That of the images that it is set up for."""
    _SAME_NM = SAME_GREEN_NM

    def on(
        self, wavelengths_nm: ArrayLike, pixel_size_um: float | None = None, rgb: bool = False
    ) -> Self:
        self._check_scale("the source", pixel_size_um)
        if self.card.recipe.features != "morphology":
            return replace(self, pixel_size_um=pixel_size_um)
        grid_nm = np.asarray(wavelengths_nm, float)
        bands = picture_bands(grid_nm, "The grid")
        weights = colour_weights(grid_nm, bands, rgb)
        means = [np.interp(grid_nm, self.wavelengths_nm, mean) for mean in self.class_spectra]
        return replace(
            self,
            wavelengths_nm=grid_nm,
            class_spectra=np.array(means),
            pooling=Pooling.on(grid_nm, self._pooling().window_px),
            stages=(replace(self.stages[-1], bands=np.array(bands), weights=weights),),
            rgb=rgb,
            pixel_size_um=pixel_size_um,
        )

    def check_size(self, source: str, shape: Sequence[int], pixel_size_um: float | None) -> None:
        replace(self, pixel_size_um=pixel_size_um).patch_grid(shape, source)

    def caveat(self, pixel_size_um: float | None) -> str:
        own_um = self.card.pixel_size_um
        scale = f"{own_um:g} um" if own_um else f"assumed to be {ASSUMED_UM:g} um"
        return "" if pixel_size_um else f"No pixel size given: taken as in training, {scale}."

    def patch_grid(self, shape: Sequence[int], source: str) -> tuple[int, int]:
        size_um = self.pixel_size_um or self.card.pixel_size_um or ASSUMED_UM
        return patches.patch_grid(shape, size_um, source, math.ceil(SMALLEST * self.reader.tile[0]))

    def predict_proba(self, spectra: ArrayLike) -> NDArray[np.float64]:
        raise ValueError("The model reads tissue architecture, so it needs an image.")

    def live(self, dark: ArrayLike, white: "Frames", saturation: float | None = None) -> "Live":
        from bandwise.models.architecture.live import LiveArchitecture  # Numba is slow to import

        return LiveArchitecture(self, dark, white, saturation)

    def _check_optics(self, source: str, pixel_um: float | None, rgb: bool) -> None:
        self._check_scale(source, pixel_um)
        if self.card.recipe.features != "morphology":
            super()._check_optics(source, pixel_um, rgb)

    def _match(self, source: str, wavelengths_nm: NDArray[Any]) -> list[int]:
        self.reader.open()  # a backbone that cannot be had is a reason to refuse, too
        if self.card.recipe.features == "morphology":
            return picture_bands(wavelengths_nm, source)
        return super()._match(source, wavelengths_nm)

    def _check_scale(self, source: str, pixel_um: float | None) -> None:
        if pixel_um is None:
            return
        if not (own_um := self.card.pixel_size_um):
            raise ValueError(
                f"The model's training images gave no pixel size, so {source} cannot be brought "
                "to their scale. Train again with --pixel-size-um."
            )
        if pixel_um > max(own_um, COARSEST_UM) * (1 + PIXEL_SIZE_TOLERANCE):
            raise ValueError(
                f"The pixels of {source}, at {pixel_um:g} um, are too coarse for the model. "
                "Use a stronger objective, or less binning."
            )

    def _strips(self, cube: Cube, held: list[int]) -> Iterator[tuple[slice, Map]]:
        colours = [held[i] for i in picture_bands(cube.wavelengths_nm[held], str(cube.path))]
        suited = self.on(cube.wavelengths_nm, cube.pixel_size_um, cube.rgb)
        grid, scores = suited.patch_grid(cube.shape[1:], str(cube.path)), None
        for rows, part in Model._strips(suited, cube, held):
            if (part.status == TISSUE).any():
                if scores is None:
                    parts = patches.picture_strips(cube, colours)
                    scores = self.reader.score(patches.shrink(parts, grid, self.reader.open()))
                add_scores(part, scores, rows, cube.shape[1])
            yield rows, part
