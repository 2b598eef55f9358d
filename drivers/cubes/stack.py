"""What a file format hands over: its planes as stored, and what the file says about them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Values = Literal["counts", "transmittance", "optical-density"]

WINDOW_BYTES = 4 << 20  # how much of a file a reader holds at once, beside its result


@dataclass(frozen=True, kw_only=True)
class Stack:
    """Planes in the file's own order. None stands for "the file does not say".

    `read(planes, rows)` returns a fresh C-contiguous array of (planes, rows, columns) in native
    byte order, and may be called from several threads. Its arguments are within bounds.
    """

    path: Path
    shape: tuple[int, int, int]
    read: Callable[[Sequence[int], range], NDArray[Any]]
    wavelengths_nm: Sequence[float] | None = None
    bad_planes: frozenset[int] = frozenset()
    values: Values | None = None
    scale: float | None = None  # the stored number that stands for 1
    rgb: bool = False  # a photograph: whole numbers are sRGB, unless they are said to be counts
    ignored: float | None = None
    transparent: Callable[[range], NDArray[np.bool_]] | None = None  # pixels with nothing in them
    saturation: int | None = None  # counts; by default the largest that the type holds
    clipping: tuple[int, ...] = ()  # further counts at which the camera may have clipped
    line_scan: bool = False  # the rows may be successive frames of one line of the sensor
    white: "Stack | None" = None
    dark: "Stack | None" = None
    pixel_size_um: float | None = None
    simulated: bool = False
    status: str = "complete"

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.read([], range(0)).dtype

    def strips(self) -> Iterator[NDArray[Any]]:
        """All planes, a few rows at a time."""
        count, rows, columns = self.shape
        step = max(1, WINDOW_BYTES // (count * columns))
        return (self.read(range(count), range(rows)[top:][:step]) for top in range(0, rows, step))

    def floats(self, stored: NDArray[Any], *, counts: bool = False) -> NDArray[np.float32]:
        """Turn what `read` gave into float32, with NaN where it is ignored or infinite.

        Counts are also NaN where they are saturated. `stored` itself may be reused.
        """
        with np.errstate(over="ignore"):
            floats = stored.astype(np.float32, copy=False)
            if self.ignored is not None:
                floats[stored == self.ignored] = np.nan
        if stored.dtype.kind == "f":
            floats[np.isinf(floats)] = np.nan
        if counts:
            full_scale = np.iinfo(stored.dtype).max if stored.dtype.kind in "ui" else np.inf
            floats[stored >= (self.saturation or full_scale)] = np.nan
            for level in self.clipping:
                floats[stored == level] = np.nan
        return floats
