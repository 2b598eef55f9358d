"""The loop that turns bands into displayed colour."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandwise.models.lanes import compiled

Array = NDArray[Any]


@compiled
def paint(out: Array, bands: Array, mixing: Array, offset: Array, curve: Array) -> None:
    """`out[y, x] = curve[offset + bands[:, y, x] @ mixing]`, clipped. NaN takes `curve[0]`."""
    rows, columns, _ = out.shape
    level, index = np.empty(columns, np.float32), np.empty(columns, np.uint16)
    lowest, highest = np.float32(0), np.float32(len(curve) - 1)
    for y in range(rows):
        for channel in range(3):
            level.fill(offset[channel])
            for band in range(len(bands)):
                share = mixing[band, channel]
                for x in range(columns):
                    level[x] += share * bands[band, y, x]
            for x in range(columns):
                index[x] = np.int32(min(level[x] if level[x] > lowest else lowest, highest))
            for x in range(columns):
                out[y, x, channel] = curve[index[x]]
