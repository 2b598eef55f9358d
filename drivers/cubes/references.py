"""White and dark references, lined up with the cube that they belong to."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.cubes.metadata import clipping_counts
from bandwise.drivers.cubes.stack import Stack

CAMERA_BITS = (10, 12, 14)
SAME_WAVELENGTH_NM = 0.05  # headers round differently


class Reference:
    """Counts of a reference for each band of a cube.

    One with another number of rows is averaged, and that line stands for every row.
    """

    def __init__(self, stack: Stack, cube: Stack, planes: Sequence[int], *, dark: bool) -> None:
        """Match `stack` to the given `planes` of `cube`. A dark one may have one band for all."""
        count, rows, columns = stack.shape
        _, cube_rows, cube_columns = cube.shape
        if columns != cube_columns or not (rows in (1, cube_rows) or stack.line_scan):
            raise ValueError(
                f"The reference {stack.path} is {rows} x {columns} pixels, but {cube.path} is "
                f"{cube_rows} x {cube_columns}. Give a reference of the full frame, of one row, or "
                "of any number of lines from a line scanner (ENVI, BIL)."
            )
        self._stack = stack
        self._by_line = rows != cube_rows
        self._planes = [0] * len(planes) if dark and count == 1 else _match(stack, cube, planes)

    def counts(self, bands: Sequence[int], rows: range) -> NDArray[np.float32]:
        """Fresh counts that broadcast to (bands, rows, columns), NaN where they are invalid."""
        planes = [0] if self._stack.shape[0] == 1 else [self._planes[band] for band in bands]
        if self._by_line:
            return self._line[planes]
        return self._stack.floats(self._stack.read(planes, rows), counts=True)

    @cached_property
    def _line(self) -> NDArray[np.float32]:
        count, rows, columns = self._stack.shape
        total = np.zeros((count, 1, columns))
        for strip in self._stack.strips():
            total += self._stack.floats(strip, counts=True).sum(1, float, keepdims=True)
        return (total / rows).astype(np.float32)


def with_references(cube: Stack, white: Stack | None, dark: Stack | None) -> Stack:
    """Raw counts with their references, which share what any of them says about clipping."""
    if white:
        saturation = cube.saturation or white.saturation
        clipping = cube.clipping or white.clipping or (() if saturation else _clipping(white))
        cube = replace(cube, saturation=saturation, clipping=clipping)
        white = replace(white, saturation=saturation, clipping=clipping)
    return replace(cube, values="counts", white=white, dark=dark)


def _clipping(white: Stack) -> tuple[int, ...]:
    """The full scale of every usual camera that could have taken the middle row of `white`.

    Only those very counts become invalid, so a wrong candidate costs stray pixels of bare glass.
    """
    count, rows, _ = white.shape
    brightest = np.fmax.reduce(white.read(range(count), range(rows)[rows // 2 :][:1]), axis=None)
    levels = (level for bits in CAMERA_BITS for level in clipping_counts(bits))
    return tuple(level for level in levels if level >= brightest)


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
