"""The exact outlines of a mask, along the edges of its pixels.

Taken row by row, a mask's corners pair up into its horizontal edges; taken column by column,
into its vertical ones. A ring follows the two in turn, so the cost is one step for each edge.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Ring = list[tuple[int, int]]


def outlines(mask: NDArray[np.bool_], top: int = 0, left: int = 0) -> list[list[Ring]]:
    """A valid polygon for each 4-connected region: closed rings of (x, y), holes last."""
    padded = np.pad(mask, 1)
    region, _ = ndimage.label(padded)
    y, x, ends = _corners(padded, region)
    points = list(zip((x + left).tolist(), (y + top).tolist(), strict=True))
    partner = ends.tolist()
    above, below = region[y, x + 1].tolist(), region[y + 1, x + 1].tolist()
    polygons: dict[int, list[Ring]] = {}
    seen = bytearray(len(points) // 2)  # corners 2i and 2i + 1 are the ends of horizontal edge i
    edge = 0
    while (edge := seen.find(0, edge)) >= 0:
        corner = 2 * edge
        ring: Ring = []
        while not seen[corner // 2]:
            seen[corner // 2] = True
            ring += points[corner], points[corner ^ 1]
            corner = partner[corner ^ 1]
        ring.append(ring[0])
        # It began at its top left, with its inside below: a region, or a hole in the one above.
        if below[corner]:
            polygons[below[corner]] = [ring]
        else:
            polygons[above[corner]].append(ring[::-1])
    return list(polygons.values())


def _corners(
    padded: NDArray[np.bool_], region: NDArray[np.int32]
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """Each corner's y and x, in reading order, and the corner that ends its vertical edge."""
    a, b, c, d = padded[:-1, :-1], padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]
    crossing = (a == d) & (b == c) & (a != b)  # pixels that touch diagonally make two corners
    y, x = np.nonzero((a ^ b ^ c ^ d) | crossing)
    copies = 1 + crossing[y, x]
    y, x = y.repeat(copies), x.repeat(copies)

    # The first of the two belongs to the edge on the left, and would turn upwards. No ring may
    # touch itself, so the pair is made to cut two regions apart, or else the two gaps in one.
    first = np.flatnonzero(crossing[y, x])[::2]
    row, column = y[first], x[first]
    falling = a[row, column]
    joined = region[row, column + ~falling] == region[row + 1, column + falling]
    downwards = first[falling == joined]
    order = np.arange(len(x))
    order[downwards] += 1
    order[downwards + 1] -= 1
    order = order[np.argsort(x, kind="stable")]
    partner = np.empty_like(order)
    partner[order[::2]] = order[1::2]
    partner[order[1::2]] = order[::2]
    return y, x, partner
