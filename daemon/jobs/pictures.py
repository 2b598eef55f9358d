"""What a cube looks like."""

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.cubes.cube import Cube
from bandwise.models.colour import colour_bands, colour_of
from bandwise.models.cubes import strips

LONGEST_PX = 4096


def picture_step(cube: Cube) -> int:
    """A picture takes every this many rows and columns, to keep within `LONGEST_PX`."""
    return -(-max(cube.shape[1:]) // LONGEST_PX)


def thinned(rows: slice, step: int) -> tuple[slice, slice]:
    """The pixels of a strip that are in the picture."""
    return np.s_[-rows.start % step :: step, ::step]


def picture(cube: Cube, step: int | None = None) -> NDArray[np.uint8]:
    """True colour; of a photograph, its own colours."""
    grid_nm = cube.wavelengths_nm
    step = step or picture_step(cube)
    parts = []
    bands = colour_bands(grid_nm)
    for strip in strips(cube.shape[1], len(bands) * cube.shape[2]):
        sampled = cube.transmittance(bands, strip.rows)[:, *thinned(strip.rows, step)]
        parts.append(colour_of(sampled, grid_nm[bands], cube.rgb))
    return np.concatenate(parts)
