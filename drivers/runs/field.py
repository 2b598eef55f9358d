"""A recorded field, read back."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import numpy as np
import pydantic
from numpy.typing import NDArray

from bandwise.drivers.cubes.stack import Stack
from bandwise.drivers.runs.calibration import load_calibration
from bandwise.drivers.runs.groups import PIXELS, Record
from bandwise.drivers.runs.maps import StoredMap, load_map
from bandwise.drivers.runs.planes import Planes

CALIBRATION = "calibration"
LABELS = "labels"

Ending = Literal["complete", "failed", "cancelled"]


class FieldInfo(pydantic.BaseModel):
    """What is known of a field before its first band."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid")

    id: str
    specimen: str = ""
    patient: str = ""
    position_um: tuple[float, float] | None = None
    focus_um: float | None = None
    pixel_size_um: float | None = None
    simulated: bool
    started: datetime = pydantic.Field(default_factory=lambda: datetime.now(UTC))


class FieldRecord(Record):
    """The lists of wavelengths and exposures have one entry for each planned channel."""

    FORMAT = "field"
    VERSION = 1

    info: FieldInfo
    wavelengths_nm: list[float]
    exposures_ms: list[float]
    status: Ending | Literal["partial"] = "partial"
    reason: str = ""
    taken: list[int] | None = None  # channels in order of acquisition, known once the field ends


class Field:
    """`wavelengths_nm` (ascending) and `exposures_ms` cover only the bands that were written."""

    def __init__(self, path: Path) -> None:
        record = FieldRecord.read(path)
        self._counts = Planes.open(path / PIXELS)
        on_disk = filter(self._counts.holds, range(len(self._counts)))
        self._channels = sorted(on_disk if record.taken is None else record.taken)
        self.path = path
        self.shape = self._counts.shape[1:]
        self.info = record.info
        self.status = record.status
        self.reason = record.reason
        self.wavelengths_nm: NDArray[np.float64] = np.array(record.wavelengths_nm)[self._channels]
        self.exposures_ms: NDArray[np.float64] = np.array(record.exposures_ms)[self._channels]

    def read_map(self) -> StoredMap | None:
        """The field's map, if it has one."""
        return load_map(self.path / LABELS) if (self.path / LABELS).exists() else None

    def stack(self) -> Stack:
        """The raw counts with their references, for `open_cube`."""
        calibration = load_calibration(self.path / CALIBRATION)
        white, dark = calibration.white, calibration.dark_planes
        return Stack(
            path=self.path,
            shape=(len(self._channels), *self._counts.shape[1:]),
            read=lambda planes, rows: self._counts.read([self._channels[i] for i in planes], rows),
            wavelengths_nm=self.wavelengths_nm.tolist(),
            values="counts",
            saturation=calibration.saturation,
            white=Stack(
                path=white.path,
                shape=white.shape,
                read=white.read,
                wavelengths_nm=calibration.wavelengths_nm.tolist(),
                saturation=calibration.saturation,
            ),
            dark=Stack(path=dark.path, shape=dark.shape, read=dark.read),
            pixel_size_um=self.info.pixel_size_um,
            simulated=self.info.simulated,
            status=self.status,
        )


def read_field(path: str | Path) -> Field:
    """Open a recorded field, finished or not, without reading its pixels."""
    return Field(Path(path))
