"""White and dark references, lined up with the cube that they belong to."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.cubes.stack import Stack

SAME_WAVELENGTH_NM = 0.05  # headers round differently


class Reference:
    """Counts of a reference for each band of a cube; one row stands for every row."""

    def __init__(self, stack: Stack, cube: Stack, planes: Sequence[int], *, dark: bool) -> None:
        """Match `stack` to the given `planes` of `cube`. A dark one may have one band for all."""
        (count, rows, columns), (_, cube_rows, cube_columns) = stack.shape, cube.shape
        if columns != cube_columns or rows not in (1, cube_rows):
            raise ValueError(
                f"The reference {stack.path} is {rows} x {columns} pixels, but {cube.path} is "
                f"{cube_rows} x {cube_columns}. Give a reference of the full frame or of one row."
            )
        self._stack = stack
        self._planes = [0] * len(planes) if dark and count == 1 else _match(stack, cube, planes)

    def counts(self, bands: Sequence[int], rows: range) -> NDArray[np.float32]:
        """Fresh counts that broadcast to (bands, rows, columns), NaN where they are invalid."""
        count, height, _ = self._stack.shape
        planes = [0] if count == 1 else [self._planes[band] for band in bands]
        stored = self._stack.read(planes, range(1) if height == 1 else rows)
        return self._stack.floats(stored, counts=True)


def _match(reference: Stack, cube: Stack, planes: Sequence[int]) -> list[int]:
    """The reference's plane for each of the cube's: by wavelength if it has any, else in order."""
    if reference.wavelengths_nm is None or cube.wavelengths_nm is None:
        if reference.shape[0] != cube.shape[0]:
            raise ValueError(
                f"The reference {reference.path} has {reference.shape[0]} bands, but {cube.path} "
                f"has {cube.shape[0]}. Give a reference taken with the same bands."
            )
        return list(planes)
    held_nm = np.asarray(reference.wavelengths_nm)
    matches = []
    for plane in planes:
        distance_nm = np.abs(held_nm - cube.wavelengths_nm[plane])
        if not (distance_nm <= SAME_WAVELENGTH_NM).any():
            raise ValueError(
                f"The reference {reference.path} has no band at {cube.wavelengths_nm[plane]:g} nm, "
                f"which {cube.path} has. Give a reference taken with the same bands."
            )
        matches.append(int(np.nanargmin(distance_nm)))
    return matches
