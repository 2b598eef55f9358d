"""Refuses a cohort whose classes could be told apart by something other than their tissue."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from statistics import median_high, mode

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.cohorts.rows import RowsError
from bandwise.drivers.cubes.cube import Cube
from bandwise.models.model import PIXEL_SIZE_TOLERANCE
from bandwise.models.tissue import SAME_BAND_NM

Cubes = Mapping[int, Cube]
"""By their row in the manifest."""


def refuse_mixture(path: Path, cubes: Cubes) -> None:
    for kinds in (
        {row: "simulated" if cube.simulated else "real" for row, cube in cubes.items()},
        {row: "photographs" if cube.rgb else "spectral cubes" for row, cube in cubes.items()},
    ):
        usual = mode(kinds.values())
        if odd := [row for row, kind in kinds.items() if kind != usual]:
            problem = f"these are {kinds[odd[0]]}, and the others are {usual}."
            raise RowsError(path, odd, f"{problem} Give each kind a manifest of its own.")


def common_grid_nm(path: Path, cubes: Cubes) -> NDArray[np.float64]:
    usual = np.array(mode(tuple(cube.wavelengths_nm) for cube in cubes.values()))

    def differs(grid_nm: NDArray[np.float64]) -> bool:
        return bool(grid_nm.shape != usual.shape or np.abs(grid_nm - usual).max() > SAME_BAND_NM)

    if odd := [row for row, cube in cubes.items() if differs(cube.wavelengths_nm)]:
        problem = f"the wavelengths differ from the other cubes' {len(usual)} bands."
        raise RowsError(path, odd, f"{problem} Resample with `bandwise convert --to-wavelengths`.")
    return usual


def common_pixel_size_um(path: Path, cubes: Cubes, rescaled: bool) -> float | None:
    """Images that are to be `rescaled` may differ in it."""
    sizes_um = {row: cube.pixel_size_um for row, cube in cubes.items() if cube.pixel_size_um}
    if not sizes_um:
        return None
    usual_um = median_high(sizes_um.values())
    odd = [row for row, um in sizes_um.items() if abs(um / usual_um - 1) > PIXEL_SIZE_TOLERANCE]
    if odd and not rescaled:
        raise RowsError(path, odd, f"the pixels are not the others' {usual_um:g} um.")
    return usual_um


def refuse_copies(path: Path, thing: str, seen: Iterable[tuple[Hashable, int, Hashable]]) -> None:
    """The same content under two patients would put one patient on both sides of a test."""
    owners = defaultdict[Hashable, dict[Hashable, int]](dict)
    for content, row, patient in seen:
        owners[content].setdefault(patient, row)
        if len(owners[content]) > 1:
            rows = list(owners[content].values())
            raise RowsError(path, rows, f"the same {thing} is listed under two patients.")
