"""Open a cube: find its format, then add what the user knows and the file does not say."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.cubes.companions import find_reference
from bandwise.drivers.cubes.cube import Cube
from bandwise.drivers.cubes.envi import read_envi
from bandwise.drivers.cubes.metadata import VALUES, values_named
from bandwise.drivers.cubes.references import with_references
from bandwise.drivers.cubes.stack import Stack, Values

TIFF_SUFFIXES = (".tif", ".tiff", ".btf")


def open_cube(
    path: str | Path,
    *,
    values: str | None = None,
    white: str | Path | None = None,
    dark: str | Path | None = None,
    wavelengths_nm: Sequence[float] | NDArray[np.floating] | None = None,
    pixel_size_um: float | None = None,
) -> Cube:
    """Open ENVI, TIFF, a folder of TIFFs, OME-Zarr or a photograph. Pixels are read on demand.

    The options take the place of what the file says. `values` is counts, transmittance or
    optical-density. `white` and `dark` are cubes that imply counts; if left out, they are looked
    for beside the file. `wavelengths_nm` lists every band in the file's order, bad ones included.
    """
    with_wavelengths = wavelengths_nm is None
    stack = _read(Path(path), with_wavelengths)
    stated = _parse_values(values, stack.path) if values else None
    if stack.white and (white or dark or not with_wavelengths or stated not in (None, "counts")):
        raise ValueError(
            f"{path} is a recorded field: raw counts with their own references and wavelengths. "
            "Leave out --values, --white, --dark and --wavelengths."
        )
    held = stated or stack.values
    if (white or dark) and held not in (None, "counts"):
        raise ValueError(
            f"{path} holds {held}, which needs no references. Leave out --white and --dark, "
            "or pass --values counts if it holds raw counts."
        )
    raw = white or dark or held == "counts" or (held is None and stack.dtype.kind != "f")
    if raw and not stack.white:
        white = white or find_reference(Path(path), "white")
        dark = dark or find_reference(Path(path), "dark")
    if white or dark:
        references = (_read(Path(p), with_wavelengths) if p else None for p in (white, dark))
        stack = with_references(stack, *references)
    if stated:
        stack = replace(stack, values=stated)
    if wavelengths_nm is not None:
        stack = replace(stack, wavelengths_nm=[float(value) for value in wavelengths_nm])
    if pixel_size_um is not None:
        if not 0 < pixel_size_um < math.inf:
            raise ValueError(f"The pixel size of {path} must be above 0, not {pixel_size_um}.")
        stack = replace(stack, pixel_size_um=pixel_size_um)
    return Cube(stack)


def _read(path: Path, with_wavelengths: bool) -> Stack:
    """Each format's library is imported only when it is needed."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if path.is_dir():
        return _read_folder(path, with_wavelengths)
    if path.suffix.lower() in TIFF_SUFFIXES:
        from bandwise.drivers.cubes.tiff import read_tiff

        return read_tiff(path, with_wavelengths=with_wavelengths)
    if path.suffix.lower() in (".png", ".jpg", ".jpeg"):
        from bandwise.drivers.cubes.photograph import read_photograph

        return read_photograph(path)
    return read_envi(path, with_wavelengths=with_wavelengths)


def _read_folder(path: Path, with_wavelengths: bool) -> Stack:
    if any((path / name).exists() for name in ("zarr.json", ".zattrs")):
        from bandwise.drivers.cubes.ome_zarr import read_zarr

        return read_zarr(path, with_wavelengths=with_wavelengths)
    if tiffs := [file for file in path.glob("[!.]*") if file.suffix.lower() in TIFF_SUFFIXES]:
        from bandwise.drivers.cubes.tiff import read_tiff_folder

        return read_tiff_folder(path, tiffs, with_wavelengths=with_wavelengths)
    raise ValueError(
        f"{path} is not a Bandwise field, an OME-Zarr or a folder of TIFFs. Give the cube itself."
    )


def _parse_values(text: str, path: Path) -> Values:
    if values := values_named(text):
        return values
    raise ValueError(f"The values of {path} cannot be {text!r}. Use one of: {', '.join(VALUES)}.")
