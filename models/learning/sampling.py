"""Draws training pixels from a cube in one pass, in memory that does not depend on its size."""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bandwise.models.cubes import Cube, light, require_complete, strips
from bandwise.models.tissue import GLASS_OD, NUCLEUS_OD, OPAQUE_OD, Pooling

PATCH_PX = 64


class Draw(NamedTuple):
    spectra: NDArray[np.float32]
    pixels: NDArray[np.float32]
    label: NDArray[np.intp]
    patch: NDArray[np.intp]
    at: NDArray[np.intp]
    """Flat indices into the image."""
    fingerprint: str
    """Equal for two files that hold the same image."""


def draw(
    cube: Cube,
    labels: Callable[[slice], NDArray[Any] | int],
    pooling: Pooling,
    per_class: int,
    seed: int,
) -> Draw:
    """Up to `per_class` random tissue pixels of each class. `labels` is -1 where there is none."""
    require_complete(cube)
    bands, rows, columns = cube.shape
    rng, digest = np.random.default_rng(seed), hashlib.sha256()
    kept: list[NDArray[Any]] = []
    blank = np.ones(bands, bool)
    for strip in strips(rows, bands * columns, pooling.window_px // 2):
        od = light(cube, range(bands), strip.read)
        with np.errstate(divide="ignore", invalid="ignore"):
            np.negative(np.log10(od, out=od), out=od)
            density = od[pooling.tissue_band]
            tissue = np.isfinite(od.sum(axis=0)) & (density > GLASS_OD) & (density < OPAQUE_OD)
        blank[blank] = [not np.isfinite(od[band]).any() for band in np.flatnonzero(blank)]
        digest.update(density[strip.inner].tobytes())
        nuclei = True if pooling.nuclei_band is None else od[pooling.nuclei_band] > NUCLEUS_OD

        label = np.full(tissue.shape, -1, np.intp)
        label[strip.inner] = labels(strip.rows)
        at = np.flatnonzero(tissue & (label >= 0))
        ticket = rng.random(len(at))
        drawn = _lowest(ticket, label.flat[at], per_class)
        at, ticket = at[drawn], ticket[drawn]
        pooled, enough = _pool(od, tissue & nuclei, at, pooling)

        row, column = np.divmod(at, columns)
        in_image = at + strip.read.start * columns
        found = [pooled, od[:, row, column].T, label.flat[at], in_image, ticket]
        found = [part[enough] for part in found]
        kept = [np.concatenate(pair) for pair in zip(kept, found, strict=True)] if kept else found
        drawn = _lowest(kept[4], kept[2], per_class)
        kept = [part[drawn] for part in kept]
    if blank.any():
        listed = ", ".join(f"{nm:g}" for nm in cube.wavelengths_nm[blank])
        raise ValueError(
            f"{cube.path} has no valid pixel at {listed} nm. Leave it out, or drop those bands "
            "from every cube with `bandwise convert --to-wavelengths`."
        )
    patch = kept[3] // columns // PATCH_PX * columns + kept[3] % columns // PATCH_PX
    return Draw(kept[0], kept[1], kept[2], patch, kept[3], digest.hexdigest())


def _lowest(ticket: NDArray[Any], label: NDArray[Any], count: int) -> NDArray[np.bool_]:
    """The lowest tickets of each class: a fair draw, however it is split into strips."""
    drawn = np.ones(len(ticket), bool)
    for crowded in np.flatnonzero(np.bincount(label) > count):
        members = np.flatnonzero(label == crowded)
        drawn[members[np.argpartition(ticket[members], count)[count:]]] = False
    return drawn


def _pool(
    od: NDArray[np.float32], counted: NDArray[Any], at: NDArray[np.intp], pooling: Pooling
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """The mean spectrum of the counted pixels around each position, and whether they suffice."""
    reach, size = pooling.window_px // 2, (pooling.window_px,) * 2
    index = np.where(counted, np.arange(counted.size, dtype=np.int32).reshape(counted.shape), -1)
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(index, reach, constant_values=-1), size
    )
    neighbours = windows[np.unravel_index(at, counted.shape)]
    count = (neighbours >= 0).sum(axis=(1, 2))
    shares = np.repeat(1 / np.maximum(count, 1), count).astype(np.float32)
    mean = sparse.csr_array(
        (shares, neighbours[neighbours >= 0], np.r_[0, count.cumsum()]), (len(at), counted.size)
    )
    return np.stack([mean @ band.ravel() for band in od], axis=1), count >= pooling.least_pixels
