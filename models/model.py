"""A trained model, and the two ways to use it: on frames as they arrive, or on a cube."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bandwise.models.card import Card
from bandwise.models.classifier import Classifier
from bandwise.models.cubes import Cube, light, require_complete, strips
from bandwise.models.maps import GLASS, INVALID, UNFAMILIAR, Map
from bandwise.models.tissue import GLASS_OD, OPAQUE_OD, SAME_BAND_NM, Pooling, match_bands

if TYPE_CHECKING:
    from bandwise.models.live import Frames, Live

PIXEL_SIZE_TOLERANCE = 0.1


@dataclass(frozen=True, eq=False)
class Model:
    card: Card
    wavelengths_nm: NDArray[np.float64]
    """The grid that it was trained on; for a table of spectra, the table's own positions."""
    class_spectra: NDArray[np.float64]
    """Mean optical density in training, classes x bands."""
    pooling: Pooling | None
    """None if it was trained on a table."""
    stages: tuple[Classifier, ...]
    """Classifiers on ever more bands. The last gives the final map."""
    _SAME_NM: ClassVar[float] = SAME_BAND_NM

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    @property
    def weights(self) -> NDArray[np.float64]:
        """Features x bands; zero for the bands that it does not need."""
        return self.stages[-1].weights

    @property
    def bands(self) -> list[int]:
        """The bands that it needs, as indices into `wavelengths_nm`, the most useful first."""
        return [int(band) for band in self.stages[-1].bands]

    @property
    def provisional(self) -> list[Self]:
        """Models that need only the first few of `bands`."""
        return [replace(self, stages=(stage,)) for stage in self.stages[:-1]]

    def on(
        self, wavelengths_nm: ArrayLike, pixel_size_um: float | None = None, rgb: bool = False
    ) -> Self:
        """The model, set up for a source that `locate` accepts. A spectral one needs no change."""
        return self

    def check_size(self, source: str, shape: Sequence[int], pixel_size_um: float | None) -> None:
        """Refuses fields of a size that it would map wrongly. A spectral model takes any."""

    def caveat(self, pixel_size_um: float | None) -> str:
        """What to say beside the maps of a source with this pixel size, if anything."""
        return ""

    def predict_proba(self, spectra: ArrayLike) -> NDArray[np.float64]:
        """Samples x classes, from samples x bands of a table, or of pooled optical density."""
        spectra = np.asarray(spectra, float)
        if spectra.shape[1:] != self.wavelengths_nm.shape:
            raise ValueError(f"Expected samples x {len(self.wavelengths_nm)} bands.")
        return self.stages[-1].probability(spectra)

    def live(self, dark: ArrayLike, white: "Frames", saturation: float | None = None) -> "Live":
        """A classifier for your own acquisition loop.

        `white` is bands x rows x columns on the model's grid, and `dark` is rows x columns. A
        pixel that reaches `saturation` counts is invalid. By default that is the full scale of
        the shallowest camera, of 8 to 16 bits, that could have taken `white`.
        """
        from bandwise.models.live import Live  # Numba is slow to import

        return Live(self.stages[-1], self._pooling(), self.classes, dark, white, saturation)

    def locate(
        self,
        source: str,
        wavelengths_nm: NDArray[Any],
        pixel_um: float | None,
        simulated: bool,
        rgb: bool = False,
    ) -> list[int]:
        """Where `bands` are on the grid of a cube or rig. Refuses one it would map wrongly."""
        self._admit(source, pixel_um, simulated, rgb)
        return self._match(source, wavelengths_nm)

    def _admit(self, source: str, pixel_um: float | None, simulated: bool, rgb: bool) -> None:
        self._pooling()
        if self.card.simulated and not simulated:
            raise ValueError(
                f"The model was trained on simulated tissue, and {source} is real. "
                "Train one on real slides."
            )
        self._check_optics(source, pixel_um, rgb)

    def _check_optics(self, source: str, pixel_um: float | None, rgb: bool) -> None:
        if self.card.rgb != rgb:
            kinds = "narrow bands", "colour photographs"
            raise ValueError(
                f"The model was trained on {kinds[self.card.rgb]}, and {source} gives "
                f"{kinds[rgb]}. Train one on {kinds[rgb]}."
            )
        own_um = self.card.pixel_size_um
        if own_um and pixel_um and abs(pixel_um / own_um - 1) > PIXEL_SIZE_TOLERANCE:
            raise ValueError(
                f"The model was trained on {own_um:g} um pixels, and {source} has {pixel_um:g} um "
                "pixels. Use the objective and binning that it was trained with."
            )

    def _match(self, source: str, wavelengths_nm: NDArray[Any]) -> list[int]:
        return match_bands(self.wavelengths_nm[self.bands], wavelengths_nm, source)

    def classify(self, cube: Cube) -> Map:
        out = Map.empty(self.classes, cube.shape[1:])
        for rows, part in self.classify_strips(cube):
            out.probability[:, rows] = part.probability
            out.labels[rows], out.status[rows] = part.labels, part.status
        return out

    def classify_strips(self, cube: Cube) -> Iterator[tuple[slice, Map]]:
        """The map of a cube of any size, some rows at a time. Each part overwrites the last."""
        require_complete(cube)
        if glass := self._ended_on_glass(cube):
            yield slice(0, cube.shape[1]), glass
        else:
            yield from self._strips(cube, self._locate_in(cube))

    def _strips(self, cube: Cube, held: list[int]) -> Iterator[tuple[slice, Map]]:
        _, rows, columns = cube.shape
        parts = list(strips(rows, len(held) * columns, self._pooling().window_px // 2))
        shape = (len(self.wavelengths_nm), parts[0].read.stop, columns)
        live = Model.live(self, 0, np.broadcast_to(np.float32(1), shape), np.inf)
        out = None
        for strip in parts:
            live.reset()
            for band, frame in zip(self.bands, light(cube, held, strip.read), strict=True):
                live.push(band, frame)
            out, inner = live.map(out), strip.inner
            part = out.probability[:, inner], out.labels[inner], out.status[inner]
            yield strip.rows, Map(self.classes, *part)

    def bare_glass(self, transmittance: NDArray[np.float32]) -> Map | None:
        """The final map, if the first band shows too little stain for any pixel to get a class."""
        stained = transmittance < np.float32(10**-GLASS_OD)
        if np.count_nonzero(stained) >= self._pooling().least_pixels:
            return None
        out = Map.empty(self.classes, stained.shape)
        out.probability[:], out.labels[:], out.status[:] = 1 / len(self.classes), -1, GLASS
        out.status[stained] = UNFAMILIAR
        out.status[~(transmittance > 10**-OPAQUE_OD)] = INVALID
        return out

    def _ended_on_glass(self, cube: Cube) -> Map | None:
        """A field of bare glass may hold only the band that finds tissue."""
        off_nm = np.abs(cube.wavelengths_nm - self.wavelengths_nm[self.bands[0]])
        if not cube.shape[0] == 1 < len(self.bands) or off_nm[0] > self._SAME_NM:
            return None
        self._admit(str(cube.path), cube.pixel_size_um, cube.simulated, cube.rgb)
        return self.bare_glass(cube.transmittance([0])[0])

    def _locate_in(self, cube: Cube) -> list[int]:
        return self.locate(
            str(cube.path), cube.wavelengths_nm, cube.pixel_size_um, cube.simulated, cube.rgb
        )

    def _pooling(self) -> Pooling:
        if self.pooling is None:
            raise ValueError("The model was trained on a table of spectra, so it maps no images.")
        return self.pooling
