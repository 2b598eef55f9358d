"""A frame as a coarse grid of blocks: quick to take, and nearly free of noise."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def blocks(frame: NDArray[Any]) -> Floats:
    """Up to 32 x 32 blocks, each as up to 256 of its pixels: block rows x columns x pixels."""
    down, across = (min(32, max(1, length // 16)) for length in frame.shape)
    height, width = frame.shape[0] // down, frame.shape[1] // across
    grid = frame[: down * height, : across * width].reshape(down, height, across, width)
    sampled = grid[:, :: -(-height // 16), :, :: -(-width // 16)].transpose(0, 2, 1, 3)
    return sampled.astype(np.float32, order="C").reshape(down, across, -1)


def same_light(first: Floats, second: Floats) -> bool:
    """Whether two grids of count rates show one scene in one colour, to within lamp flicker."""
    lit = (first > 0.2 * first.max()) & (second > 0)
    if not lit.any():
        return False
    change = np.log(second[lit] / first[lit])
    return bool(abs(change.mean()) < 0.01 and change.std() < 0.003)
