"""From an image to the backbone's description of each place in it, at a fixed physical scale."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import uniform_filter

from bandwise.models.architecture.backbone import Backbone
from bandwise.models.colour import colour_of, to_srgb
from bandwise.models.cubes import Cube, light, strips
from bandwise.models.tissue import GLASS_OD

Picture = NDArray[np.uint8]

PATCH_UM = 19.84  # a few nuclei, or the wall of a gland
POOLED = 9  # patches on a side: about two crypts
TILE = 16, 24  # the least and most patches on a side; the cost of attention grows with the tile
OVERLAP = 1 / 6  # of the largest tile
FEWEST, MOST = 3, 1 << 20  # on a side, and in all
GLASS_GREEN = to_srgb(np.array(10**-GLASS_OD))


def patch_grid(
    shape: Sequence[int], pixel_size_um: float, source: str, fewest: int = FEWEST
) -> tuple[int, int]:
    rows, columns = (round(length * pixel_size_um / PATCH_UM) for length in shape)
    if min(rows, columns) < fewest or rows * columns > MOST:
        size = " x ".join(f"{length * pixel_size_um:.0f}" for length in shape)
        raise ValueError(
            f"{source} covers {size} um. The model takes from {fewest * PATCH_UM:.0f} um "
            f"on a side to {MOST * PATCH_UM**2 / 1e6:.0f} square mm. Check the pixel size."
        )
    return rows, columns


def usual_tile(grids: Sequence[tuple[int, int]]) -> tuple[int, int]:
    """The backbone answers otherwise for a small tile, so a model keeps to those it knows."""
    least, most = np.minimum(np.median(np.sort(grids), axis=0), TILE).astype(int).tolist()
    return least, most


def shrink(parts: Iterable[Picture], grid: tuple[int, int], backbone: Backbone) -> Picture:
    """Join the strips of a picture, at the size at which the backbone sees it."""
    rows, columns = (count * backbone.patch_px for count in grid)

    def resized(part: Picture, height: int) -> Picture:
        return np.asarray(
            Image.fromarray(part).resize((columns, height), Image.Resampling.BILINEAR)
        )

    return resized(np.concatenate([resized(part, len(part)) for part in parts]), rows)


def picture_strips(cube: Cube, bands: list[int]) -> Iterator[Picture]:
    for strip in strips(cube.shape[1], len(bands) * cube.shape[2]):
        yield clear_colour(light(cube, bands, strip.rows), cube.wavelengths_nm[bands], cube.rgb)


def clear_colour(passed: NDArray[np.float32], wavelengths_nm: NDArray[Any], rgb: bool) -> Picture:
    """What could not be measured is shown as glass: black would look like a structure."""
    return colour_of(np.where(np.isnan(passed).any(axis=0), 1, passed), wavelengths_nm, rgb)


def describe(
    picture: Picture, backbone: Backbone, tile: tuple[int, int] = TILE
) -> NDArray[np.float32]:
    """Patch rows x patch columns x features: the mean over the tissue around each patch."""
    side = backbone.patch_px
    rows, columns = len(picture) // side, picture.shape[1] // side
    stained = (picture[..., 1] < GLASS_GREEN).reshape(rows, side, columns, side)
    tissue = stained.mean(axis=(1, 3), dtype=np.float32)[..., None]
    total = np.zeros((rows, columns, len(backbone.probe)), np.float32)
    tiles = [
        ((down, across), np.outer(fade_down, fade_across)[..., None])
        for (down, fade_down), (across, fade_across) in product(
            _tiles(rows, *tile), _tiles(columns, *tile)
        )
        if tissue[down, across].any()
    ]
    parts = [picture[*(slice(i.start * side, i.stop * side) for i in at)] for at, _ in tiles]
    for (at, fade), tokens in zip(tiles, backbone.tokens(parts), strict=True):
        total[at] += tokens * fade
    total *= tissue
    for plane in (total, tissue):
        uniform_filter(plane, (POOLED, POOLED, 1), output=plane, mode="constant")
    total /= np.maximum(tissue, 1e-6)
    return total


def _tiles(length: int, least: int, most: int) -> list[tuple[slice, NDArray[np.float32]]]:
    """Equal tiles along one axis, which fade into one another so that no seam shows."""
    overlap = math.ceil(OVERLAP * most)
    count = max(math.ceil((length - overlap) / (most - overlap)), 1)
    size = max(math.ceil((length - overlap) / count) + overlap, min(least, length))
    spans = [
        slice(at, at + size) for at in np.linspace(0, length - size, count).round().astype(int)
    ]
    fade = np.minimum(np.arange(1, size + 1), np.arange(size, 0, -1)).astype(np.float32)
    total = np.zeros(length, np.float32)
    for span in spans:
        total[span] += fade
    return [(span, fade / total[span]) for span in spans]
