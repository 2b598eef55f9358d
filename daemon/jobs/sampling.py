"""Opens the image of a manifest's row, and draws its labelled samples."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from bandwise.daemon.errors import BAD_INPUT, explain
from bandwise.drivers.cohorts.annotations import read_annotations
from bandwise.drivers.cohorts.manifest import Entry
from bandwise.drivers.cohorts.rows import RowsError
from bandwise.drivers.cubes.cube import Cube
from bandwise.drivers.cubes.opening import open_cube
from bandwise.models.architecture.backbone import Backbone
from bandwise.models.learning.sampling import Draw, draw
from bandwise.models.learning.views import View, view
from bandwise.models.tissue import Pooling


class TooLittleTissueError(RowsError):
    def __str__(self) -> str:
        return f"{super().__str__()} Leave it out, or lower --window-px."


class Sampled(NamedTuple):
    entry: Entry
    draw: Draw
    classes: tuple[str, ...]
    skipped_objects: int
    view: View | None


@dataclass(frozen=True)
class Sampler:
    manifest: Path
    defaults: dict[str, Any]
    pooling: Pooling
    per_class: int
    backbone: Backbone | None
    pixel_size_um: float
    """For an image that gives none."""

    def sample(self, entry: Entry, seed: int) -> Sampled:
        cube = open_entry(self.manifest, entry, self.defaults)
        with _in_row(self.manifest, entry):
            sampled = self._sample(entry, cube, seed)
        if sampled is None:
            sought = "tissue" if self.pooling.nuclei_band is None else "nuclear stain"
            problem = (
                f"{entry.path} shows too little {sought} where it is labelled for a window of "
                f"{self.pooling.window_px} pixels."
            )
            raise TooLittleTissueError(self.manifest, [entry.row], problem)
        return sampled

    def _sample(self, entry: Entry, cube: Cube, seed: int) -> Sampled | None:
        regions = read_annotations(entry.annotations, cube.shape[1:]) if entry.annotations else None
        labels = regions.labels if regions else lambda rows: 0
        drawn = draw(cube, labels, self.pooling, self.per_class, seed)
        if not len(drawn.label):
            return None
        size_um = cube.pixel_size_um or self.pixel_size_um
        views = view(cube, drawn.at, size_um, self.backbone, seed) if self.backbone else None
        if regions:
            return Sampled(entry, drawn, regions.classes, regions.skipped, views)
        return Sampled(entry, drawn, (str(entry.label),), 0, views)


def open_entry(manifest: Path, entry: Entry, defaults: dict[str, Any]) -> Cube:
    """`defaults` are options of `open_cube`, for where the row gives none."""
    cells = {name: getattr(entry, name) for name in ("values", "white", "dark", "pixel_size_um")}
    given = {name: value for name, value in cells.items() if value is not None}
    with _in_row(manifest, entry):
        return open_cube(entry.path, **defaults | given)


@contextmanager
def _in_row(manifest: Path, entry: Entry) -> Iterator[None]:
    try:
        yield
    except BAD_INPUT as error:
        raise RowsError(manifest, [entry.row], explain(error)) from None
