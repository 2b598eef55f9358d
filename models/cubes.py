"""What the mathematics needs of a cube, and how it walks through one too large to hold."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

STRIP_VALUES = 1 << 23  # 32 MB of float32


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


def require_complete(cube: Cube) -> None:
    if cube.status != "complete":
        raise ValueError(f"{cube.path} is a {cube.status} field. Acquire it again.")
