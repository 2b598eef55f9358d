"""Where each field lies in a mosaic, and which pixels are its own."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

MOST_STACKED = 25  # fields with their middles in one quarter of a field


class Tiling:
    """Columns run along the stage's x and rows along its y. A position is a field's middle.

    A pixel belongs to the nearest of the fields that cover it. That depends on the plan alone, so
    overlaps count once, whatever the order of the fields and however often a scan was resumed.
    """

    def __init__(self, positions_um: ArrayLike, shape: tuple[int, int], pixel_size_um: float):
        self.field_shape, self._pixel_size_um = shape, pixel_size_um
        middles = np.rint(np.asarray(positions_um)[:, ::-1] / pixel_size_um).astype(np.int64)
        corners = middles - np.floor_divide(shape, 2)
        self._origin = corners.min(axis=0)
        self.corners: NDArray[np.int64] = corners - self._origin
        """The top and left of each field."""
        rows, columns = (self.corners.max(axis=0) + shape).tolist()
        self.shape: tuple[int, int] = rows, columns
        self._tree = KDTree(self.corners / shape)

    def position_um(self, row: float, column: float) -> tuple[float, float]:
        y_um, x_um = ((self._origin + np.array([row, column])) * self._pixel_size_um).tolist()
        return x_um, y_um

    def crowded(self) -> bool:
        """Whether fields lie so thickly that sharing out their pixels would take too long."""
        cells = np.unique(2 * self.corners // self.field_shape, axis=0, return_counts=True)[1]
        return bool(cells.max() > MOST_STACKED)

    def owner(self, row: int, column: int) -> int | None:
        """The field that a pixel belongs to."""
        inside = np.array([row, column]) - self.corners
        covers = np.flatnonzero(((inside >= 0) & (inside < self.field_shape)).all(axis=1))
        distances = ((2 * inside[covers] + 1 - self.field_shape) ** 2).sum(axis=1)
        return int(covers[distances.argmin()]) if len(covers) else None

    def owned(self, index: int) -> NDArray[np.bool_]:
        """Which of a field's pixels are its own. Of two equally near fields, the first has them."""
        rows, columns = self.field_shape
        own = np.ones(self.field_shape, bool)
        y, x = (2 * np.arange(length) + 1 - length for length in self.field_shape)
        for other in self._tree.query_ball_point(self._tree.data[index], 1, p=np.inf):
            down, across = self.corners[other] - self.corners[index]
            shared = np.s_[max(down, 0) : rows + down, max(across, 0) : columns + across]
            if other != index:  # it takes what lies beyond the line halfway between the two
                halfway = down**2 + across**2 + (index < other)
                own[shared] &= x[shared[1]] * across < halfway - y[shared[0], None] * down
        return own
