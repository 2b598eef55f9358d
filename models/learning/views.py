"""The backbone's features at the sampled pixels of a training image. No fold runs it again."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandwise.models.architecture.backbone import Backbone
from bandwise.models.architecture.patches import describe, patch_grid, picture_strips, shrink
from bandwise.models.cubes import Cube
from bandwise.models.learning.variation import restained
from bandwise.models.tissue import picture_bands

VARIED_VIEWS = 4


class View(NamedTuple):
    features: NDArray[np.float32]
    """Pixels x 2 x features: in the image as it is, to test on; and in a random view, to fit on."""
    grid: tuple[int, int]
    """The image's size in patches."""


def view(
    cube: Cube, at: NDArray[np.intp], pixel_size_um: float, backbone: Backbone, seed: int
) -> View:
    """The views are the image itself, and copies that are turned, mirrored and restained."""
    shape, rng = cube.shape[1:], np.random.default_rng(seed)
    grid = patch_grid(shape, pixel_size_um, str(cube.path))
    bands = picture_bands(cube.wavelengths_nm, str(cube.path))
    picture = shrink(picture_strips(cube, bands), grid, backbone)
    row, column = (
        i * n // px for i, n, px in zip(np.unravel_index(at, shape), grid, shape, strict=True)
    )

    features = describe(picture, backbone)[row, column, None].repeat(2, axis=1)
    dealt = rng.integers(1 + VARIED_VIEWS, size=len(at))
    for i, pose in enumerate(rng.permutation(np.arange(1, 8))[:VARIED_VIEWS], 1):
        turns, mirror, mine = pose % 4, np.s_[:: -1 if pose >= 4 else 1], dealt == i
        posed = np.rot90(restained(picture, rng)[mirror], turns)
        found = np.rot90(describe(posed, backbone), -turns)[mirror]
        features[mine, 1] = found[row[mine], column[mine]]
    return View(features, grid)
