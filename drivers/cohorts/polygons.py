"""Classified polygons, turned into pixels a strip at a time."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Polygon = list[NDArray[np.float64]]
"""An outline and its holes: rings of (x, y), where the first pixel's centre is (0.5, 0.5)."""


class Polygons:
    """A scan-line fill that works on runs of pixels, so that its cost follows the outlines.

    A pixel is inside if its centre is, by the even-odd rule, which needs no valid topology.
    A centre on an edge goes to the polygon to the right or below, so neighbours never overlap.
    A polygon with None for a class masks all others.
    """

    def __init__(
        self,
        polygons: Sequence[tuple[str | None, Polygon]],
        classes: tuple[str, ...],
        shape: tuple[int, int],
        skipped: int,
    ) -> None:
        self.classes = classes
        self.skipped = skipped
        self._shape = shape
        self._class_of = np.array([classes.index(name) if name else -1 for name, _ in polygons])
        rings = [ring for _, polygon in polygons for ring in polygon]
        starts = np.concatenate(rings) - 0.5  # from here on, pixel centres are whole numbers
        ends = np.concatenate([np.roll(ring, -1, axis=0) for ring in rings]) - 0.5
        downward = starts[:, 1:] < ends[:, 1:]
        self._top = np.where(downward, starts, ends)
        self._bottom = np.where(downward, ends, starts)
        vertices = [sum(map(len, polygon)) for _, polygon in polygons]
        self._polygon_of = np.repeat(np.arange(len(polygons)), vertices)

    def labels(self, rows: slice) -> NDArray[np.int16]:
        """A strip of indices into `classes`; -1 where there is no class, or more than one."""
        first, stop, step = rows.indices(self._shape[0])
        if step < 0:
            raise ValueError("A strip's rows must run downwards.")
        height, width = max(stop - first, 0), self._shape[1]
        starts, ends, classes = self._spans(first, stop)
        cuts = np.unique(np.concatenate([[0, height * width], starts, ends]))
        runs = np.full(len(cuts) - 1, -1, np.int16)
        taken = np.zeros(len(runs), bool)
        for index in np.unique(classes):
            opened, closed = (
                np.sort(offsets[classes == index]).searchsorted(cuts[:-1], side="right")
                for offsets in (starts, ends)
            )
            inside = opened > closed
            runs[inside] = np.where(taken[inside], -1, index)
            taken |= inside
        return np.repeat(runs, np.diff(cuts)).reshape(height, width)[::step]

    def _spans(
        self, first: int, stop: int
    ) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
        """Start, end and class of each span inside a polygon, as offsets into the flat strip."""
        near = np.flatnonzero((self._top[:, 1] < stop) & (self._bottom[:, 1] > first))
        begin, end = (
            np.ceil(vertex[near, 1]).clip(first, stop).astype(np.int64)
            for vertex in (self._top, self._bottom)
        )
        crossings = end - begin
        edge = np.repeat(near, crossings)
        row = np.arange(len(edge)) + np.repeat(end - np.cumsum(crossings), crossings)
        (x0, y0), (x1, y1) = self._top[edge].T, self._bottom[edge].T
        width = self._shape[1]
        column = np.ceil(x0 + (row - y0) * (x1 - x0) / (y1 - y0)).clip(0, width).astype(np.int64)

        offset = (row - first) * width + column
        polygon = self._polygon_of[edge]
        order = np.lexsort((offset, polygon))  # a polygon's crossings of a row come in pairs
        enters, leaves = order[::2], order[1::2]
        return offset[enters], offset[leaves], self._class_of[polygon[enters]]
