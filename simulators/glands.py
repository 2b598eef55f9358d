"""Where a biopsy's crypts, tumour glands and clefts lie. Lengths are in pixels.

Each site of a jittered hexagonal lattice is a crypt, tumour or glass. Neighbouring sites of one
tumour clone fuse into a branching gland, and neighbouring glass sites into a cleft.
"""

from typing import Literal, NamedTuple

import numpy as np

from bandwise.simulators.texture import Floats, Image, Patch, draw_capsules, uniform

Diagnosis = Literal["normal", "cancer", "mixed"]

_ROW_PITCH, _COLUMN_PITCH = 78, 90
_BIOPSY_RADIUS = 3500
_GAP, _CRYPT, _FIRST_CLONE, _LAYERS = 0, 1, 2, 5  # layers: gaps, crypts, three clones
_REACH = 78  # from a gland's axis to the furthest stroma that can belong to it


class Glands(NamedTuple):
    """The layout of one patch."""

    depth: Image  # distance inside the basement membrane; negative in stroma
    tumour: Image  # 1 where the nearest gland is malignant, otherwise 0
    cover: Image  # 1 in the biopsy, 0 on glass
    crypts: Floats  # rows y, x, radius and a number in [0, 1)


def _sites(patch: Patch, diagnosis: Diagnosis) -> tuple[Floats, Floats]:
    """The capsules that make up the glands and gaps around `patch`, and its crypts."""
    rows, columns = patch.nodes(_ROW_PITCH, _COLUMN_PITCH, 5)
    y, x, size, turn, clone, *bonds = uniform(patch.seed, "sites", rows, columns, 8)
    shift_y, shift_x = np.random.default_rng(patch.seed).uniform(-0.5, 0.5, 2)
    y = (rows + shift_y) * _ROW_PITCH + 14 * (y - 0.5)
    x = (columns + shift_x + rows % 2 / 2) * _COLUMN_PITCH + 14 * (x - 0.5)
    bend_y, bend_x = (_waves(patch.seed, name, y + 900, x, 1100) for name in ("bend y", "bend x"))
    y, x = y + 22 * bend_y, x + 22 * bend_x

    outside = np.hypot(y, x) > _BIOPSY_RADIUS + 220 * _waves(patch.seed, "edge", y, x + 900, 2500)
    # Clefts avoid the x axis, so that the smallest field along it still shows tissue.
    cleft = (abs(_waves(patch.seed, "clefts", y, x, 750)) < 0.1) & (abs(y) > 120)
    mixed = _waves(patch.seed, "tumour", y, x, 1200) > 0
    malignant = mixed if diagnosis == "mixed" else np.full(y.shape, diagnosis == "cancer")
    kinds = [outside, cleft, malignant]
    layer = np.select(kinds, [_GAP, _GAP, _FIRST_CLONE + np.floor(3 * clone)], _CRYPT)
    radius = np.select(kinds, [46, 27 + 12 * size, 27 + 17 * size], 31 + 8 * size)

    stretch = np.where(malignant, 14, 4) * np.exp(2j * np.pi * turn)
    ends = [y - stretch.imag, x - stretch.real, y + stretch.imag, x + stretch.real]
    capsules = [np.stack([layer, radius, *ends]).reshape(6, -1)]
    i, j = np.mgrid[: y.shape[0] - 1, 1 : y.shape[1] - 1]
    odd = rows[:-1] % 2
    for bond, to in zip(bonds, [(i, j + 1), (i + 1, j + odd - 1), (i + 1, j + odd)], strict=True):
        fused = (layer[i, j] == layer[to]) & (layer[to] != _CRYPT)
        fused &= (layer[to] == _GAP) | (bond[i, j] < 0.7)
        neck = 0.9 * np.minimum(radius[i, j], radius[to])
        capsules.append(np.stack([layer[to], neck, y[i, j], x[i, j], y[to], x[to]])[:, fused])

    return np.hstack(capsules), np.stack([y, x, radius, turn])[:, layer == _CRYPT]


def glands(patch: Patch, diagnosis: Diagnosis) -> Glands:
    """Lay out the glands that reach into `patch`."""
    capsules, crypts = _sites(patch, diagnosis)
    depths = _depths(patch, capsules)
    first, second = depths[_GAP], np.full_like(depths[_GAP], -_REACH)
    for other in depths[_CRYPT:]:
        first, second = np.maximum(first, other), np.maximum(second, np.minimum(first, other))
    overlap = second + 4
    depth = first - 0.4 * (overlap + np.sqrt(overlap**2 + 30))  # neighbours flatten each other
    tumour = depths[_FIRST_CLONE:].max(axis=0) > depths[_CRYPT]
    nearest = depths[_CRYPT:].max(axis=0)
    # Stroma ends at a gap or far from any gland, but a gap never cuts into a gland.
    stroma = np.minimum(-depths[_GAP], nearest + 32) + 2.5 * patch.noise("fray", 7)
    cover = np.clip(np.maximum(stroma, nearest + 4), 0, 1)
    depth = np.where(depths[_GAP] == first, np.minimum(nearest, -1), depth)
    return Glands(depth, tumour.astype("f4"), cover, crypts)


def _depths(patch: Patch, capsules: Floats) -> Image:
    """Distance inside each layer: gently warped for crypts, strongly for tumour and clefts."""
    warp = np.stack([patch.noise(name, 44) + patch.noise(name, 17) / 4 for name in "yx"])
    depths = np.full((_LAYERS, *warp.shape[1:]), -_REACH, np.float32)
    for chosen, amount in ((capsules[0] == _CRYPT, 2), (capsules[0] != _CRYPT, 11)):
        table = np.ascontiguousarray(capsules.T[chosen])
        draw_capsules(depths, patch.y[0], patch.x[0], (amount * warp).astype("f4"), table, _REACH)
    return depths


def _waves(seed: int, name: str, y: Floats, x: Floats, wavelength: float) -> Floats:
    """A smooth field of about unit size. It is odd, so half of any centred window is positive."""
    rng = np.random.default_rng([seed, *name.encode()])
    angles = rng.uniform(0, 2 * np.pi) + np.arange(4) * np.pi / 4 + rng.uniform(-0.3, 0.3, 4)
    numbers = 2 * np.pi / wavelength * rng.uniform(0.7, 1.3, 4)
    phases = y[..., None] * numbers * np.sin(angles) + x[..., None] * numbers * np.cos(angles)
    return np.asarray(np.sin(phases).sum(axis=-1) / 2)
