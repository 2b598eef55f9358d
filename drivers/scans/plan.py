"""All that is fixed before a scan's first move. It is stored with the mosaic."""

from pathlib import Path
from typing import Any, Literal, Self

from bandwise.drivers.exports.palette import NOT_TISSUE, UNMAPPED, Legend, legend_of
from bandwise.drivers.rig.settings import Orientation
from bandwise.drivers.runs.groups import Record

MOSAIC = "mosaic.ome.zarr"
NO_CLASS = NOT_TISSUE | UNMAPPED


class Plan(Record):
    FORMAT = "scan"
    VERSION = 1

    specimens: list[str]
    positions_um: list[tuple[float, float]]
    """In the order of the stage's path."""
    specimen_of: list[int]
    """An index into `specimens` for each position."""
    patient: str
    bands: Literal["all", "model"]
    field_shape: tuple[int, int]
    """Once a field is upright."""
    pixel_size_um: float
    orientation: Orientation
    model: dict[str, Any] | None
    simulated: bool
    setup: dict[str, str]
    """What must be the same when the scan is resumed."""

    @classmethod
    def of(cls, scan: Path) -> Self:
        return cls.read(scan / MOSAIC)

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.model["classes"]) if self.model else ()

    @property
    def legend(self) -> Legend:
        """The map's values from 1: the classes, and then the reasons for having none."""
        return legend_of(self.classes, NO_CLASS)

    def code(self, reason: str) -> int:
        """The map's value for pixels that have no class, for this reason."""
        return 1 + len(self.classes) + list(NO_CLASS).index(reason)
