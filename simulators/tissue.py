"""Seeded H&E sections of colon, normal or cancerous, with their ground truth.

Only the architecture differs between the diagnoses: the amounts below are balanced so that stained
pixels have the same mean of each stain in both. Lengths are in pixels, amounts in optical density.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bandwise.simulators.glands import Diagnosis, Glands, glands
from bandwise.simulators.texture import Floats, Image, Patch, draw_ellipses, uniform

PIXEL_SIZE_UM = 1.0
GLASS, NORMAL, CANCER = 0, 1, 2

_TILE = 512  # bounds the working memory, and the time for which any one step holds the GIL
_MARGIN = 28  # no pixel depends on the layout further away than this


class Section(NamedTuple):
    """Each stain's peak optical density, and the diagnosis of the region, as rows x columns."""

    hematoxylin: NDArray[np.float32]
    eosin: NDArray[np.float32]
    truth: NDArray[np.uint8]


def section(
    seed: int, diagnosis: Diagnosis, top: int, left: int, shape: tuple[int, int]
) -> Section:
    """A window on the slide `seed`, whose biopsy reaches about 4000 pixels from the origin.

    A pixel depends on its position alone, so overlapping windows agree exactly.
    """
    stains, truth = np.zeros((2, *shape), np.float32), np.full(shape, GLASS, np.uint8)
    inner = np.s_[..., _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    for i, j in product(range(0, shape[0], _TILE), range(0, shape[1], _TILE)):
        tile = np.s_[..., i : i + _TILE, j : j + _TILE]
        y, x = (np.arange(-_MARGIN, size + _MARGIN) for size in truth[tile].shape)
        patch = Patch(seed, top + i + y, left + j + x)
        layout = glands(patch, diagnosis)
        if layout.cover.any():
            stains[tile] = _stain(patch, layout)[inner]
            truth[tile] = np.where(layout.cover > 0, NORMAL + layout.tumour, GLASS)[inner]
    return Section(stains[0], stains[1], truth)


def _stain(patch: Patch, layout: Glands) -> Image:
    """Paint stroma, then epithelium over it, then cut out the lumens and the glass."""
    depth, tumour = layout.depth, layout.tumour
    fine, coarse = patch.noise("fine", 2), patch.noise("coarse", 9)
    grain = 1 + 0.4 * fine
    wall = 28.5 + tumour * (7 * patch.noise("wall", 19) - 4) + 2 * coarse
    sieve = 14 * patch.noise("sieve", 15) - 8  # the extra lumens of cribriform glands
    lumen = np.maximum(depth - wall, tumour * np.minimum(depth - 15, sieve))

    def paint(stains: Image, cells: Iterator[Floats]) -> Image:
        draw_ellipses(stains, patch.y[0], patch.x[0], grain, np.vstack(list(cells)))
        return stains

    ground = np.stack([0.025 + 0.012 * coarse, 0.27 + 0.13 * coarse])
    stains = paint(ground, _stroma(patch, layout))
    cytoplasm = np.stack([0.065 + 0.015 * coarse, 0.37 + 0.07 * coarse])
    stains += np.clip(depth, 0, 1) * (paint(cytoplasm, _epithelium(patch, layout)) - stains)
    stains[1] *= 1 + 0.3 * patch.noise("granules", 3) + 0.22 * patch.noise("uptake", 60)

    debris = np.minimum(lumen - 3, 9 * patch.noise("debris", 50) + 3 * coarse - 1)
    debris = tumour * np.clip(debris, 0, 1) * np.clip(0.7 + fine + coarse / 2, 0, 2)
    stains *= np.clip(1 - lumen, 0, 1)
    stains += np.stack([0.07 * debris * grain, 0.33 * debris])
    for _ in range(2):  # a slight blur along each axis, as of an objective
        stains[:, 1:-1] = 0.76 * stains[:, 1:-1] + 0.12 * (stains[:, 2:] + stains[:, :-2])
        stains = stains.swapaxes(1, 2)
    return stains * layout.cover


def _stroma(patch: Patch, layout: Glands) -> Iterator[Floats]:
    """Lamina propria, loose and full of round cells; desmoplasia, dense and full of spindles."""
    y, x, a, b, c = patch.scatter("fibres", 5)
    depth, tumour, inward = _probe(patch, layout, y, x)
    along = inward + np.pi / 2 + (a - 0.5) * (0.9 - 0.5 * tumour)
    eosin = 0.02 + 0.85 * c
    yield _cells(depth < 2, y, x, along, 5 + 4 * b + 4 * tumour, 0.9 + 0.5 * a, 0.025, eosin, 0)

    y, x, a, b, kind = patch.scatter("stromal cells", 8)
    depth, tumour, inward = _probe(patch, layout, y, x)
    free, along = depth < -2, inward + np.pi / 2
    kind = kind * (1 + 4 * tumour)
    lymphocyte, plasma = free & (kind < 0.45), free & (kind >= 0.45) & (kind < 0.68)
    red_cell, spindle = free & (kind >= 0.68) & (kind < 0.73), (depth < 0) & (kind > 0.73)
    yield _cells(plasma, y + 2 * np.sin(7 * a), x + 2 * np.cos(7 * a), 7 * a, 5.5, 4, 0.1, 0.46, 0)
    yield _cells(plasma, y, x, 7 * a, 3, 2.7, 0.48, 0.36, 0.35)
    yield _cells(lymphocyte, y, x, 7 * a, 2.4 + b, 2.2 + b / 2, 0.42 + 0.2 * a, 0.38, 0)
    yield _cells(red_cell, y, x, 7 * a, 3.3, 2 + b, 0.02, 0.95, 0)
    yield _cells(spindle & (kind < 2.2), y, x, along, 4.5 + 3 * b, 1.3, 0.3 + 0.15 * a, 0.38, 0)


def _epithelium(patch: Patch, layout: Glands) -> Iterator[Floats]:
    """Crypts have goblet cells inside one row of nuclei; tumour has tiers of large nuclei."""
    y, x, inward, a, b = _ring(patch, layout, "goblet cells", 13, 18)
    yield _cells(a < 0.88, y, x, inward, 7 + 3 * b, 4.6 + 2 * b, 0.08, 0.52, 0)
    yield _cells(a < 0.88, y, x, inward, 6 + 3 * b, 3.6 + 2 * b, 0.035, 0.08 + a / 8, 0.5)
    y, x, inward, a, b = _ring(patch, layout, "basal nuclei", 38, 5.5)
    yield _cells(a > 0.03, y, x, inward, 3.4 + 1.2 * b, 2.2, 0.39 + 0.18 * a, 0.36, 0.3)

    y, x, a, b, c = patch.scatter("tumour nuclei", 7)
    depth, tumour, inward = _probe(patch, layout, y, x)
    placed = (tumour > 0) & (depth > 3) & (depth < 14 + 9 * c)
    angle = inward + 0.4 * (c - 0.5)
    # These two amounts are what balances the mean stain of cancer against that of normal tissue.
    yield _cells(placed, y, x, angle, 5 + 3 * b, 2.2 + 0.9 * a, 0.465 - 0.22 * a, 0.322, 0.45)


def _ring(patch: Patch, layout: Glands, name: str, count: int, depth: float) -> tuple[Floats, ...]:
    """Cells around each crypt at `depth`: y, x, inward angle, and two random numbers."""
    y, x, radius, turn = layout.crypts[..., None]
    a, b, c = uniform(patch.seed, name, (turn * 2**30).astype(int), np.arange(count), 3)
    angle = 2 * np.pi * (turn + (np.arange(count) + 0.35 * c) / count)
    y, x = y + (radius + 2 - depth) * np.sin(angle), x + (radius + 2 - depth) * np.cos(angle)
    found, _, inward = _probe(patch, layout, y, x)
    step = np.clip(depth + 2 * (b - 0.5) - found, -6, 6)
    return y + step * np.sin(inward), x + step * np.cos(inward), inward, a, b


def _probe(patch: Patch, layout: Glands, y: Floats, x: Floats) -> tuple[Floats, Floats, Floats]:
    """At each point: its depth, whether it is in tumour, and the angle towards the lumen."""
    here, down, up, right, left = (
        patch.sample(layout.depth, y + dy, x + dx)
        for dy, dx in ((0, 0), (3, 0), (-3, 0), (0, 3), (0, -3))
    )
    return here, patch.sample(layout.tumour, y, x), np.arctan2(down - up, right - left)


def _cells(chosen: NDArray[np.bool_], *columns: ArrayLike) -> Floats:
    """Rows for `draw_ellipses`: y, x, angle, length, width, hematoxylin, eosin, hollowness."""
    return np.column_stack([np.broadcast_to(c, chosen.shape)[chosen] for c in columns])
