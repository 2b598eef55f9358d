"""ENVI cubes: a text header beside a file of raw numbers."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.cubes import metadata
from bandwise.drivers.cubes.envi_header import Header
from bandwise.drivers.cubes.stack import WINDOW_BYTES, Stack

DATA_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
INTERLEAVES = ("bsq", "bil", "bip")
DATA_SUFFIXES = ("", ".img", ".dat", ".raw", ".bin", ".bsq", ".bil", ".bip")


def read_envi(path: Path, *, with_wavelengths: bool = True) -> Stack:
    """Describe the cube whose header or data file is `path`."""
    given_header = path.suffix.lower() == ".hdr"
    header = Header(path if given_header else _find_header(path))
    layout = _layout(header)
    data = _find_data(path, layout.size_bytes) if given_header else path
    if (size_bytes := data.stat().st_size) != layout.size_bytes:
        raise ValueError(
            f"{data} has {size_bytes:,} bytes, but {header.path.name} describes "
            f"{layout.size_bytes:,}. Copy the file again, or correct the header."
        )
    scale = header.number("reflectance scale factor")
    if scale is not None and not 0 < scale < math.inf:
        raise header.error(f"has a `reflectance scale factor` of {scale:g}. It must be above 0.")
    data = data.absolute()
    description = header.get("description", "")
    floating = layout.dtype.kind == "f"
    return Stack(
        path=path,
        shape=layout.shape,
        read=lambda planes, rows: layout.read(data, planes, rows),
        wavelengths_nm=header.wavelengths_nm() if with_wavelengths else None,
        bad_planes=_bad_planes(header, layout.shape[0]),
        values=metadata.stated_values(description, floating=floating, scaled=scale is not None),
        scale=scale,
        ignored=header.number("data ignore value"),
        saturation=header.integer("ceiling", minimum=1) if "ceiling" in header else None,
        clipping=metadata.clipping_counts(header.number("bit depth") or 0),
        line_scan=layout.interleave == "bil",
        pixel_size_um=_pixel_size_um(header),
        simulated=metadata.stated_simulated(description),
        rgb=metadata.stated_rgb(description),
    )


@dataclass(frozen=True)
class _Layout:
    """Where each number lies in a data file."""

    shape: tuple[int, int, int]
    dtype: np.dtype[Any]
    interleave: str
    offset_bytes: int

    @property
    def size_bytes(self) -> int:
        return self.offset_bytes + math.prod(self.shape) * self.dtype.itemsize

    def read(self, path: Path, planes: Sequence[int], rows: range) -> NDArray[Any]:
        bands, height, columns = self.shape
        out = np.empty((len(planes), len(rows), columns), self.dtype.newbyteorder("="))
        row_bytes = columns * self.dtype.itemsize
        with path.open("rb") as file:
            if self.interleave == "bsq":
                for target, plane in zip(out, planes, strict=True):
                    file.seek(self.offset_bytes + (plane * height + rows.start) * row_bytes)
                    if file.readinto(target) != target.nbytes:
                        raise ValueError(f"{path} has shrunk since it was opened.")
                return out if self.dtype.isnative else out.byteswap(inplace=True)
            line = (bands, columns) if self.interleave == "bil" else (columns, bands)
            step = max(1, WINDOW_BYTES // (bands * row_bytes))
            for top in range(0, len(rows), step):
                part = out[:, top : top + step]
                offset_bytes = self.offset_bytes + rows[top] * bands * row_bytes
                window = np.memmap(file, self.dtype, "r", offset_bytes, (part.shape[1], *line))
                by_band = np.moveaxis(np.asarray(window), 1 if self.interleave == "bil" else 2, 0)
                for target, plane in zip(part, planes, strict=True):
                    target[:] = by_band[plane]
        return out


def _layout(header: Header) -> _Layout:
    bands, rows, columns = (header.integer(key, minimum=1) for key in ("bands", "lines", "samples"))
    code = header.integer("data type", minimum=1)
    if code not in DATA_TYPES:
        raise header.error(f"has `data type = {code}`. Save it as real numbers, such as type 4.")
    byte_order = header.integer("byte order", minimum=0, default=0)
    if byte_order > 1:
        raise header.error(f"has `byte order = {byte_order}`. Give 0 (little-endian) or 1.")
    interleave = header.get("interleave", "bsq" if bands == 1 else "").lower()
    if interleave not in INTERLEAVES:
        raise header.error("needs one `interleave` line that says bsq, bil or bip.")
    dtype = np.dtype("<>"[byte_order] + DATA_TYPES[code])
    offset_bytes = header.integer("header offset", minimum=0, default=0)
    return _Layout((bands, rows, columns), dtype, interleave, offset_bytes)


def _namesakes(folder: Path, name: str) -> list[Path]:
    """The files called `name`, with or without one more extension; exact letter case first."""
    lower = name.lower()
    with os.scandir(folder) as entries:
        near = [Path(entry) for entry in entries if entry.name.lower().startswith(lower)]
    files = [f for f in near if lower in (f.name.lower(), f.stem.lower()) and f.is_file()]
    return sorted(files, key=lambda file: (not file.name.startswith(name), file))


def _find_header(data: Path) -> Path:
    for name in (data.name, data.stem):
        for file in _namesakes(data.parent, name):
            if file.suffix.lower() == ".hdr":
                return file
    raise ValueError(
        f"{data} has no {data.stem}.hdr beside it. Give an ENVI cube, a TIFF, PNG or JPEG image, "
        "an OME-Zarr or a folder of TIFFs."
    )


def _find_data(header: Path, size_bytes: int) -> Path:
    """Previews and notes often share the name, so the size and the extension decide."""
    files = [file for file in _namesakes(header.parent, header.stem) if file.name != header.name]
    named = [file for file in files if file.name == header.stem]
    usual = [file for file in files if file.suffix.lower() in DATA_SUFFIXES]
    fitting = [file for file in files if file.stat().st_size == size_bytes]
    found = [file for file in usual if file in fitting] or fitting or named or usual
    if not found:
        raise FileNotFoundError(
            f"{header} has no data file of {size_bytes:,} bytes beside it, such as "
            f"{header.stem}.img. Keep the two files together."
        )
    if len(found) > 1:
        names = " or ".join(file.name for file in found)
        raise ValueError(f"{header} could describe {names}. Give the data file instead.")
    return found[0]


def _bad_planes(header: Header, bands: int) -> frozenset[int]:
    good = header.numbers("bbl")
    if good and len(good) != bands:
        raise header.error(f"has {bands} bands but {len(good)} entries in `bbl`. Correct the list.")
    if good and not any(good):
        raise header.error("marks every band as bad. In `bbl`, give 1 for each good band.")
    return frozenset(plane for plane, flag in enumerate(good) if not flag)


def _pixel_size_um(header: Header) -> float | None:
    """From `pixel size = {x, y, units=...}`, if the pixels are square and the unit is given."""
    match header.entries("pixel size"):
        case [x, y, unit]:
            width, height = header.parse("pixel size", x), header.parse("pixel size", y)
            return metadata.square_pixel_um(width, height, unit.rpartition("=")[2])
    return None
