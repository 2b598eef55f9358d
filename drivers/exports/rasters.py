"""OME-TIFF and ENVI images of any size, filled a strip at a time.

Both hold their planes uncompressed and one after another. A strip of every plane can therefore
be written as soon as it is known, and the source is read only once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

TIFF_STRIP_ROWS = 64  # a viewer reads whole strips


@dataclass(frozen=True, kw_only=True)
class Heading:
    """What an image says about itself."""

    channels: Sequence[str]
    shape: tuple[int, int]
    description: str
    pixel_size_um: float | None
    wavelengths_nm: Sequence[float] | None = None


def describe(content: str, simulated: bool, *sentences: str) -> str:
    """The first words are those by which `open_cube` knows what a file holds."""
    return ". ".join([f"Bandwise export: {content}{', simulated' * simulated}", *sentences])


@dataclass(frozen=True)
class Raster:
    """The pixels of a file."""

    path: Path
    offset_bytes: int
    shape: tuple[int, int]
    dtype: np.dtype[Any]

    def write(self, rows: slice, planes: Sequence[NDArray[Any]] | NDArray[Any]) -> None:
        with self.path.open("r+b") as file:
            for index, plane in enumerate(planes):
                file.seek(self._position(index, rows.start))
                file.write(np.ascontiguousarray(plane, self.dtype).data)

    def read(self, plane: int, rows: slice) -> NDArray[Any]:
        shape = rows.stop - rows.start, self.shape[1]
        position = self._position(plane, rows.start)
        flat = np.fromfile(self.path, self.dtype, shape[0] * shape[1], offset=position)
        return flat.reshape(shape)

    def _position(self, plane: int, row: int) -> int:
        rows, columns = self.shape
        return self.offset_bytes + (plane * rows + row) * columns * self.dtype.itemsize


def create_ome_tiff(path: Path, heading: Heading, dtype: type[np.generic]) -> Raster:
    channel: dict[str, list[Any]] = {"Name": list(heading.channels)}
    if heading.wavelengths_nm is not None:
        channel["EmissionWavelength"] = list(heading.wavelengths_nm)
        channel["EmissionWavelengthUnit"] = ["nm"] * len(heading.channels)
    metadata: dict[str, Any] = {"axes": "CYX", "Description": heading.description}
    if heading.pixel_size_um:  # OME's default unit is the micrometre
        metadata |= dict.fromkeys(("PhysicalSizeX", "PhysicalSizeY"), heading.pixel_size_um)
    extent = tifffile.imwrite(
        path,
        shape=(len(heading.channels), *heading.shape),
        dtype=dtype,
        photometric="minisblack",
        rowsperstrip=TIFF_STRIP_ROWS,
        ome=True,
        metadata=metadata | {"Channel": channel},
        returnoffset=True,
    )
    assert extent
    return Raster(path, extent[0], heading.shape, np.dtype(dtype))


def create_envi(header: Path, data: Path, heading: Heading) -> Raster:
    """Band-sequential float32."""
    entries: dict[str, object] = {
        "description": _braced(heading.description),
        "samples": heading.shape[1],
        "lines": heading.shape[0],
        "bands": len(heading.channels),
        "header offset": 0,
        "file type": "ENVI Standard",
        "data type": 4,
        "interleave": "bsq",
        "byte order": 0,
        "band names": _braced(*heading.channels),
    }
    if heading.wavelengths_nm is not None:
        entries["wavelength units"] = "Nanometers"
        entries["wavelength"] = _braced(*heading.wavelengths_nm)
    if size_um := heading.pixel_size_um:
        entries["pixel size"] = _braced(size_um, size_um, "units=Micrometers")
    lines = "".join(f"{key} = {value}\n" for key, value in entries.items())
    header.write_text(f"ENVI\n{lines}", "utf-8")
    data.touch()
    return Raster(data, 0, heading.shape, np.dtype("<f4"))


def _braced(*items: object) -> str:
    return "{" + ", ".join(map(str, items)) + "}"
