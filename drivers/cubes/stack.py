"""What a file format hands over: its planes as stored, and what the file says about them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Values = Literal["counts", "transmittance", "optical-density"]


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
    rgb: bool = False  # a photograph: whole numbers in sRGB, unless they are said to be counts
    ignored: float | None = None
    transparent: Callable[[range], NDArray[np.bool_]] | None = None  # pixels with nothing in them
    saturation: int | None = None  # counts; by default the largest that the type holds
    white: "Stack | None" = None
    dark: "Stack | None" = None
    pixel_size_um: float | None = None
    simulated: bool = False
    status: str = "complete"

    def floats(self, stored: NDArray[Any], *, counts: bool = False) -> NDArray[np.float32]:
        """Turn what `read` gave into float32, with NaN where it is ignored or infinite.

        Counts are also NaN where they are saturated. `stored` itself may be reused.
        """
        whole = stored.dtype.kind != "f"
        with np.errstate(over="ignore"):
            floats = stored.astype(np.float32, copy=False)
            if self.ignored is not None:
                floats[stored == self.ignored] = np.nan
        if not whole:
            floats[np.isinf(floats)] = np.nan
        elif counts:
            floats[stored >= (self.saturation or np.iinfo(stored.dtype).max)] = np.nan
        return floats
