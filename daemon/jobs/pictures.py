"""What a cube looks like."""

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.cubes.cube import Cube
from bandwise.models.colour import colour_bands, to_srgb, true_colour
from bandwise.models.cubes import strips

LONGEST_PX = 4096


def picture_step(cube: Cube) -> int:
    """A picture takes every this many rows and columns, to keep within `LONGEST_PX`."""
    return -(-max(cube.shape[1:]) // LONGEST_PX)


def thinned(rows: slice, step: int) -> tuple[slice, slice]:
    """The pixels of a strip that are in the picture."""
    return np.s_[-rows.start % step :: step, ::step]


def picture(cube: Cube) -> NDArray[np.uint8]:
    """True colour; of a photograph, its own colours."""
    grid_nm, step, parts = cube.wavelengths_nm, picture_step(cube), []
    bands = [2, 1, 0] if cube.rgb else colour_bands(grid_nm)
    for strip in strips(cube.shape[1], len(bands) * cube.shape[2]):
        sampled = cube.transmittance(bands, strip.rows)[:, *thinned(strip.rows, step)]
        parts.append(_encode(sampled) if cube.rgb else true_colour(sampled, grid_nm[bands]))
    return np.concatenate(parts)


def _encode(light: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Linear red, green and blue, back to the sRGB numbers that they were read from."""
    return to_srgb(np.nan_to_num(np.moveaxis(light, 0, -1)))
