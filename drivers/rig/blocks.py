"""A frame as a coarse grid of blocks: quick to take, and nearly free of noise."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Frame = NDArray[np.uint16]


def blocks(frame: NDArray[Any]) -> Floats:
    """Up to 32 x 32 blocks, each as up to 256 of its pixels: block rows x columns x pixels."""
    down, across = (min(32, max(1, length // 16)) for length in frame.shape)
    height, width = frame.shape[0] // down, frame.shape[1] // across
    grid = frame[: down * height, : across * width].reshape(down, height, across, width)
    sampled = grid[:, :: -(-height // 16), :, :: -(-width // 16)].transpose(0, 2, 1, 3)
    return sampled.astype(np.float32, order="C").reshape(down, across, -1)


def log_ratio(first: Floats, second: Floats) -> Floats:
    """The change between two grids of count rates, in the blocks bright enough to measure it."""
    lit = first > 0.2 * first.max()
    return np.asarray(np.log(np.maximum(second[lit] / first[lit], 1e-6)))


def same_light(first: Floats, second: Floats) -> bool:
    """Whether two grids of count rates show one scene in one colour, to within lamp flicker."""
    change = log_ratio(first, second)
    return bool(abs(change.mean()) < 0.01 and change.std() < 0.003)


def same_frame(first: Floats, second: Floats) -> bool:
    """Whether the `blocks` of two raw frames differ only by their own noise and 1% of flicker."""
    level = float(first.mean())
    change = first - np.clip(level / max(float(second.mean()), 1), 0.99, 1.01) * second
    noise = np.sqrt(change.var(axis=2).mean() / change.shape[2])
    return bool(np.sqrt(np.mean(change.mean(axis=2) ** 2)) <= 2.5 * noise + 0.002 * level)
