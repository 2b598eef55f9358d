"""Where a stage goes, and in what order."""

import math

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]
Order = NDArray[np.intp]

GOLDEN = (math.sqrt(5) - 1) / 2


def covering(start: float, end: float, field: float, overlap: float) -> Points:
    """The centres of the fewest fields that reach from start to end, and overlap by that share."""
    low, high = sorted((start, end))
    if high - low <= field:
        return np.array([(low + high) / 2])
    steps = math.ceil((high - low - field) / (field * (1 - overlap)) - 1e-9)
    return np.linspace(low + field / 2, high - field / 2, steps + 1)


def length(points: Points) -> float:
    return float(np.hypot(*np.diff(points, axis=0).T).sum())


def short_path(points: Points) -> Order:
    """To and fro in strips, of whichever direction and width is shortest. On a grid, the best."""
    halvings = range(len(points).bit_length() + 1)
    paths = (_strips(points[:, ::turn], 2**n) for turn in (1, -1) for n in halvings)
    return min(paths, key=lambda path: length(points[path]))


def _strips(points: Points, count: int) -> Order:
    along, across = points.T
    strip = np.minimum((across - across.min()) / (np.ptp(across) or 1) * count, count - 1) // 1
    rank = np.unique(strip, return_inverse=True)[1]
    return np.lexsort((across, np.where(rank % 2, -along, along), rank))


def scouts(stops: int) -> Order:
    """A fair sample of a path: one stop from each of a few equal stretches.

    Its place in the stretch follows the golden ratio, so as not to fall in step with a grid's rows.
    """
    count = min(stops, math.ceil(1.5 * math.sqrt(stops)))
    edges = -(-np.arange(count + 1) * stops // count)
    shares = (0.5 + GOLDEN * np.arange(count)) % 1
    return np.asarray(edges[:-1] + shares * np.diff(edges), np.intp)
