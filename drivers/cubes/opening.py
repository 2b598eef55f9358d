"""Open a cube: find its format, then add what the user knows and the file does not say."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.cubes.cube import Cube
from bandwise.drivers.cubes.envi import read_envi
from bandwise.drivers.cubes.stack import Stack, Values


def open_cube(
    path: str | Path,
    *,
    values: str | None = None,
    white: str | Path | None = None,
    dark: str | Path | None = None,
    wavelengths_nm: Sequence[float] | NDArray[np.floating] | None = None,
    pixel_size_um: float | None = None,
) -> Cube:
    """Open an ENVI cube (header or data file) or a recorded field, without reading its pixels.

    The options take the place of what the file says. `values` is counts, transmittance or
    optical-density. `white` and `dark` are cubes of the full frame or of one row, and imply
    counts. `wavelengths_nm` lists every band in the file's own order, bad ones included.
    """
    with_wavelengths = wavelengths_nm is None
    stack = _read(Path(path), with_wavelengths)
    stated = _parse_values(values, stack.path) if values else None
    if stack.white and (white or dark or not with_wavelengths or stated not in (None, "counts")):
        raise ValueError(
            f"{path} is a recorded field: raw counts with their own references and wavelengths. "
            "Leave out --values, --white, --dark and --wavelengths."
        )
    if white or dark:
        if (held := stated or stack.values) not in (None, "counts"):
            raise ValueError(
                f"{path} holds {held}, which needs no references. Leave out --white and --dark, "
                "or pass --values counts if it holds raw counts."
            )
        stack = replace(
            stack,
            values="counts",
            white=_read(Path(white), with_wavelengths) if white else None,
            dark=_read(Path(dark), with_wavelengths) if dark else None,
        )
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
    if path.is_dir():
        from bandwise.drivers.runs.field import read_field  # ENVI users need no tensorstore

        return read_field(path).stack()
    if path.is_file() and path.suffix.lower() in (".png", ".jpg", ".jpeg"):
        from bandwise.drivers.cubes.photograph import read_photograph

        return read_photograph(path)
    return read_envi(path, with_wavelengths=with_wavelengths)


def _parse_values(text: str, path: Path) -> Values:
    choices: tuple[Values, ...] = get_args(Values)
    for choice in choices:
        if choice == re.sub(r"[\s_]+", "-", text.strip().lower()):
            return choice
    raise ValueError(f"The values of {path} cannot be {text!r}. Use one of: {', '.join(choices)}.")
