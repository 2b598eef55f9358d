"""What one band's transmittance shows of a slide: where there is tissue, and how sharp it is.

Sharpness rests on the structure function: the mean squared difference between pixels that lie a
given lag apart. Blur lowers it, and most of all at short lags.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]

SPECK_PX = 4  # the side of the smallest speck that counts as tissue
STAINED = 0.9  # of the light that glass passes
GLASS_RANGE = (0.92, 1.08)  # beyond this, a frame fails its checks
PATCH_SPECKS = 8  # the side of the patches in which detail is measured
MOST_PATCHES = 128
LAGS_PX = (1, 2, 8)
ABOVE_NOISE = 1.5  # noise alone differs as much at the shortest lag as at the longest
WORST_SHARE = 0.1  # of the patches: a mean would let the sharp half of a field hide the other


class Detail(NamedTuple):
    contrast: float
    """Peaks at a scene's best focus, and still has a slope far from it."""
    sharpness: float
    """The share of the contrast that is fine, in the worst patches, whatever the stain or lamp."""


def binned(image: Floats, side: int) -> Floats:
    """The mean of each whole square of pixels."""
    rows, columns = (length - length % side for length in image.shape)
    strips = image[:rows, :columns].reshape(-1, side, columns).sum(axis=1)
    total = sum(strips[:, i::side] for i in range(side))
    return np.asarray(total / np.float32(side * side))


def stained_specks(transmittance: Floats) -> Mask:
    """Which squares of `SPECK_PX` are darker than glass. Blur spreads a stain, but keeps it."""
    specks = binned(transmittance, SPECK_PX)
    glass = np.clip(np.median(specks[::4, ::4]), *GLASS_RANGE)
    return np.asarray(specks < STAINED * glass)


def stained_patches(specks: Mask) -> NDArray[np.intp]:
    """The top and left, in pixels, of patches that are spread over the tissue."""
    last = np.subtract(specks.shape, PATCH_SPECKS)
    down, across = (np.unique([*range(0, end, PATCH_SPECKS), end]) for end in last)
    windows = np.lib.stride_tricks.sliding_window_view(specks, (PATCH_SPECKS, PATCH_SPECKS))
    rows, columns = np.nonzero(windows[np.ix_(down, across)].any(axis=(2, 3)))
    corners: NDArray[np.intp] = SPECK_PX * np.column_stack([down[rows], across[columns]])
    return corners[:: -(-len(corners) // MOST_PATCHES)]


def detail(transmittance: Floats, patches: NDArray[np.intp]) -> Detail:
    side = SPECK_PX * PATCH_SPECKS
    stack = np.array([transmittance[y : y + side, x : x + side] for y, x in patches])
    stack /= stack.mean()
    near, fine, coarse = (
        np.mean((stack[:, lag:] - stack[:, :-lag]) ** 2, axis=(1, 2))
        + np.mean((stack[:, :, lag:] - stack[:, :, :-lag]) ** 2, axis=(1, 2))
        for lag in LAGS_PX
    )
    # Noise adds the same to every lag, so it cancels in the differences.
    textured = coarse > ABOVE_NOISE * near
    shares = (fine - near)[textured] / (coarse - near)[textured]
    sharpness = np.quantile(shares, WORST_SHARE) if len(shares) else 0
    return Detail(float(np.mean(fine + coarse)), float(sharpness))


def likeness(first: Floats, second: Floats) -> float:
    """The correlation of two views, coarse enough to forgive a stage's error and some blur.

    Where the first is NaN, neither counts.
    """
    side = max(1, min(first.shape) // 24)
    a, b = (binned(view, side).ravel() for view in (first, second))
    a, b = (values[np.isfinite(a)] - np.mean(values, where=np.isfinite(a)) for values in (a, b))
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-12))
