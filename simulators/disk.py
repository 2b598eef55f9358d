"""A disk that can be made to fill."""

import errno
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.runs.recorder import Recorder
from bandwise.simulators.bench import Bench


class BenchRecorder(Recorder):
    def __init__(self, bench: Bench, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._bench = bench

    def write_band(self, index: int, frame: NDArray[np.uint16]) -> None:
        if self._bench.disk_is_full(len(self._taken)):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        super().write_band(index, frame)
