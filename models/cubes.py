"""What the mathematics needs of a cube, and how it walks through one too large to hold."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

STRIP_VALUES = 1 << 23  # 32 MB of float32
DIMMEST_GLASS = 0.5  # of white, in a photograph
GLASS_TINT = 1.25  # its brightest channel over its dimmest
FAINTEST_STAIN = 1.09  # blue over green: both stains pass more blue


class Cube(Protocol):
    @property
    def path(self) -> Path: ...
    @property
    def wavelengths_nm(self) -> NDArray[np.float64]: ...
    @property
    def shape(self) -> tuple[int, int, int]: ...
    @property
    def pixel_size_um(self) -> float | None: ...
    @property
    def simulated(self) -> bool: ...
    @property
    def rgb(self) -> bool: ...
    @property
    def status(self) -> str: ...
    def transmittance(self, bands: Sequence[int], rows: slice = ...) -> NDArray[np.float32]: ...


class Strip(NamedTuple):
    rows: slice
    read: slice
    """`rows` with the margin that pooling needs. All strips of a cube read equally many."""
    inner: slice
    """`rows` within `read`."""


def strips(rows: int, values_per_row: int, margin: int = 0) -> Iterator[Strip]:
    count = -(-rows // max(STRIP_VALUES // values_per_row, 8 * margin, 1))
    step = -(-rows // count)
    height = min(step + 2 * margin, rows)
    for top in range(0, rows, step):
        bottom, start = min(top + step, rows), min(max(top - margin, 0), rows - height)
        inner = slice(top - start, bottom - start)
        yield Strip(slice(top, bottom), slice(start, start + height), inner)


def light(cube: Cube, bands: Sequence[int], rows: slice = slice(None)) -> NDArray[np.float32]:
    """Transmittance. A photograph has no white reference, so its light greys are made white."""
    if not cube.rgb:
        return cube.transmittance(bands, rows)
    blue, green, _ = channels = cube.transmittance(range(3), rows)
    dimmest = channels.min(axis=0)
    grey = (dimmest > DIMMEST_GLASS) & (channels.max(axis=0) < GLASS_TINT * dimmest)
    return np.where(grey & (blue < FAINTEST_STAIN * green), 1, channels[list(bands)])


def require_complete(cube: Cube) -> None:
    if cube.status != "complete":
        raise ValueError(f"{cube.path} is a {cube.status} field. Acquire it again.")
