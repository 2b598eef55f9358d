"""Randomness and brushes that depend on slide position alone, so that windows join seamlessly."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Image = NDArray[np.float32]
Indices = NDArray[np.int64]


def uniform(seed: int, name: str, rows: Indices, columns: Indices, count: int) -> Floats:
    """`count` numbers in [0, 1) for each lattice node, hashed from its indices and `name`."""
    keys = np.random.SeedSequence([seed, *name.encode()]).generate_state(count, np.uint64)
    bits = np.add.outer(keys, (rows * 2**32 + columns).astype(np.uint64))
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits *= np.uint64(multiplier)
        bits ^= bits >> np.uint64(31)
    return (bits >> np.uint64(11)) / 2.0**53


class Patch(NamedTuple):
    """A rectangle of one slide, as the slide coordinates of its pixel rows and columns."""

    seed: int
    y: Indices
    x: Indices

    def nodes(self, row_pitch: int, column_pitch: int, beyond: int) -> tuple[Indices, Indices]:
        """Indices of the lattice that covers the patch, and `beyond` more nodes on each side."""
        rows, columns = self.y // row_pitch, self.x // column_pitch
        down, across = (np.arange(n[0] - beyond, n[-1] + beyond + 1) for n in (rows, columns))
        return down[:, None], across

    def noise(self, name: str, scale: int) -> Image:
        """A smooth random image between -1 and 1, with features `scale` pixels wide."""
        values = uniform(self.seed, name, *self.nodes(scale, scale, 1), 1)
        image: Image = 2 * values[0].astype(np.float32) - 1
        for pixels in (self.x, self.y):
            node = pixels // scale - pixels[0] // scale + 1
            t = (pixels % scale / scale).astype(np.float32)[:, None]
            image = np.ascontiguousarray(image.T)
            rise = np.diff(image, axis=0)[node]
            rise *= t * t * (3 - 2 * t)
            image = np.add(rise, image[node], out=rise)
        return image

    def scatter(self, name: str, pitch: int) -> Floats:
        """About one point per `pitch` square, as rows y, x and three numbers in [0, 1)."""
        rows, columns = self.nodes(pitch, pitch, 1)
        points = uniform(self.seed, name, rows, columns, 5)
        points[0] = (rows + 0.8 * points[0]) * pitch
        points[1] = (columns + 0.8 * points[1] + rows % 2 / 2) * pitch
        return points.reshape(5, -1)

    def sample(self, image: Image, y: Floats, x: Floats) -> Floats:
        """The image at slide positions; those outside the patch take its nearest pixel."""
        rows = np.rint(y).astype(int) - self.y[0]
        columns = np.rint(x).astype(int) - self.x[0]
        inside = rows.clip(0, self.y.size - 1), columns.clip(0, self.x.size - 1)
        return np.asarray(image[inside], np.float64)


@njit(cache=True, nogil=True)
def draw_capsules(
    depths: Image, top: int, left: int, warp: Image, capsules: Floats, reach: int
) -> None:
    """Raise each layer of `depths` to the distance inside its capsules, negative outside them.

    A capsule is a row of layer, radius and the y, x of both ends. `warp` displaces each pixel
    along y and x. Distances are drawn up to `reach` pixels from a capsule's axis.
    """
    for n in range(len(capsules)):
        layer, radius, y, x = int(capsules[n, 0]), capsules[n, 1], capsules[n, 2], capsules[n, 3]
        dy, dx = capsules[n, 4] - y, capsules[n, 5] - x
        inverse = 1 / (dy * dy + dx * dx)
        first = max(math.floor(y + min(dy, 0.0)) - reach - top, 0)
        last = min(math.floor(y + max(dy, 0.0)) + reach - top, depths.shape[1])
        start = max(math.floor(x + min(dx, 0.0)) - reach - left, 0)
        stop = min(math.floor(x + max(dx, 0.0)) + reach - left, depths.shape[2])
        for i in range(first, last):
            row, warp_y, warp_x = depths[layer, i, start:], warp[0, i, start:], warp[1, i, start:]
            for j in range(stop - start):
                v, u = top + i - y + warp_y[j], left + start + j - x + warp_x[j]
                t = min(max((v * dy + u * dx) * inverse, 0.0), 1.0)
                row[j] = max(row[j], radius - math.sqrt((v - t * dy) ** 2 + (u - t * dx) ** 2))


@njit(cache=True, nogil=True)
def draw_ellipses(stains: Image, top: int, left: int, grain: Image, ellipses: Floats) -> None:
    """Paint soft-edged ellipses, in order, over the hematoxylin and eosin planes of `stains`.

    An ellipse is a row of y, x, angle, both semi-axes, both stains, and how much paler its centre
    is than its rim. `grain` multiplies its hematoxylin.
    """
    for n in range(len(ellipses)):
        y, x, angle, long, short, hematoxylin, eosin, hollow = ellipses[n]
        sin, cos = math.sin(angle), math.cos(angle)
        height = int(math.sqrt((long * sin) ** 2 + (short * cos) ** 2) * (1 + 0.5 / short)) + 1
        width = int(math.sqrt((long * cos) ** 2 + (short * sin) ** 2) * (1 + 0.5 / short)) + 1
        along_x, along_y, across_x, across_y = cos / long, sin / long, -sin / short, cos / short
        row, column = math.floor(y) - top, math.floor(x) - left
        for i in range(max(row - height + 1, 0), min(row + height + 1, grain.shape[0])):
            for j in range(max(column - width + 1, 0), min(column + width + 1, grain.shape[1])):
                v, u = top + i - y, left + j - x
                r2 = (u * along_x + v * along_y) ** 2 + (u * across_x + v * across_y) ** 2
                cover = min(0.5 + (1 - r2) * short / 2, 1.0)
                if cover > 0:
                    chromatin = hematoxylin * grain[i, j] * (1 - hollow * (1 - r2))
                    stains[0, i, j] += cover * (chromatin - stains[0, i, j])
                    stains[1, i, j] += cover * (eosin - stains[1, i, j])
