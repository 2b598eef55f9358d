"""A stored calibration: each band's exposure and white frame, and one dark frame."""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.atomic import replacing
from bandwise.drivers.runs.groups import METADATA, PIXELS, Record, channels, group_json, image
from bandwise.drivers.runs.planes import Planes, plane_file

DARK = "dark"


class _CalibrationRecord(Record):
    FORMAT = "calibration"
    VERSION = 1

    wavelengths_nm: list[float]
    exposures_ms: list[float]
    saturation: int
    created: datetime
    setup: dict[str, str]


class Calibration:
    """References that are read on demand: `white[i]` is the uint16 frame of band i."""

    def __init__(self, path: Path) -> None:
        record = _CalibrationRecord.read(path)
        self.path = path
        self.wavelengths_nm: NDArray[np.float64] = np.array(record.wavelengths_nm)
        self.exposures_ms: NDArray[np.float64] = np.array(record.exposures_ms)
        self.saturation = record.saturation
        self.created = record.created
        self.setup = record.setup
        self.white = Planes.open(path / PIXELS)
        self.dark_planes = Planes.open(path / DARK / PIXELS)

    @cached_property
    def dark(self) -> NDArray[np.float32]:
        """The dark frame of every band."""
        return self.dark_planes[0]

    def copy_to(self, folder: Path, bands: Iterable[int]) -> None:
        """Copy it with only the white frames of `bands`; hard links make that free."""
        (folder / PIXELS).mkdir(parents=True)
        (folder / DARK / PIXELS).mkdir(parents=True)
        files = [Path(part, METADATA) for part in ("", PIXELS, DARK, Path(DARK, PIXELS))]
        files += [Path(DARK, PIXELS, plane_file(0)), *(Path(PIXELS, plane_file(i)) for i in bands)]
        for file in files:
            try:
                os.link(self.path / file, folder / file)
            except OSError:  # another volume, one without links, or a file with too many
                shutil.copyfile(self.path / file, folder / file)


class FlatField:
    """Turns one band's counts into transmittance, which is NaN where the lamp gives no light."""

    def __init__(self, calibration: Calibration, band: int) -> None:
        self._dark = calibration.dark
        span = calibration.white[band] - self._dark
        self.span: NDArray[np.float32] = np.where(span > 0, span, np.float32(np.nan))

    def transmittance(
        self,
        frame: NDArray[np.uint16],
        part: slice | tuple[slice, slice] = slice(None),
        out: NDArray[np.float32] | None = None,
    ) -> NDArray[np.float32]:
        signal = np.subtract(frame[part], self._dark[part], out=out)
        return np.divide(signal, self.span[part], out=signal)


def load_calibration(path: str | Path) -> Calibration:
    """Open a stored calibration without reading its frames."""
    return Calibration(Path(path))


def save_calibration(
    path: str | Path,
    *,
    wavelengths_nm: Sequence[float] | NDArray[np.float64],
    saturation: int,
    setup: Mapping[str, str],
    dark: NDArray[np.floating],
    bands: Iterable[tuple[float, NDArray[np.uint16]]],
) -> Calibration:
    """Store a new calibration, whole or not at all.

    `bands` yields (exposure_ms, white) for each wavelength in turn, and is written as it comes.
    """
    if len(wavelengths_nm) == 0 or not (np.diff(wavelengths_nm) > 0).all():
        raise ValueError("A calibration needs wavelengths in ascending order, each once.")
    with replacing(path) as draft:
        Planes.create(draft / DARK / PIXELS, (1, *dark.shape), np.float32)[0] = dark.astype("f4")
        (draft / DARK / METADATA).write_bytes(group_json(image("dark")))
        whites = Planes.create(draft / PIXELS, (len(wavelengths_nm), *dark.shape), np.uint16)
        exposures_ms = []
        for index, (exposure_ms, white) in zip(range(len(whites)), bands, strict=True):
            whites[index] = white
            exposures_ms.append(exposure_ms)
        record = _CalibrationRecord(
            wavelengths_nm=list(wavelengths_nm),
            exposures_ms=exposures_ms,
            saturation=saturation,
            created=datetime.now(UTC),
            setup=dict(setup),
        )
        ome = image("white") | channels([f"{nm:g} nm" for nm in wavelengths_nm], record.saturation)
        (draft / METADATA).write_bytes(group_json(ome, record))
    return load_calibration(path)
