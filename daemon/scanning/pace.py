"""The order of a scan's visits, and the time that the rest will take."""

from collections.abc import Iterable

import numpy as np

from bandwise.models.routes import scouts

MEMORY = 20  # the visits of each kind over which time is averaged


class Pace:
    """A few scouts go first. Each tells whether its stretch of the path is likely to be tissue."""

    def __init__(self, positions: int) -> None:
        self._scouts = scouts(positions)
        self._stretch = np.arange(positions) * len(self._scouts) // positions
        self._tissue = np.full(positions, np.nan)  # unknown until visited
        self._seconds = {False: (0, 0.0), True: (0, 0.0)}  # by tissue: visits, and their mean

    def order(self) -> Iterable[int]:
        """The rest are taken on the way back."""
        rest = np.setdiff1d(np.arange(len(self._tissue)), self._scouts)
        return map(int, np.concatenate([self._scouts, rest[::-1]]))

    def record(self, index: int, tissue: bool, seconds: float | None = None) -> None:
        self._tissue[index] = tissue
        if seconds is not None:
            visits, mean = self._seconds[tissue]
            self._seconds[tissue] = visits + 1, mean + (seconds - mean) / min(visits + 1, MEMORY)

    def seconds_left(self) -> float | None:
        """None until a field of tissue has been timed, if any is expected."""
        found = self._tissue[self._scouts]
        if np.isnan(found).all():
            return None
        likely = np.nan_to_num(found, nan=np.nanmean(found))[self._stretch[np.isnan(self._tissue)]]
        _, glass_s = self._seconds[False]
        timed, tissue_s = self._seconds[True]
        if not timed and (likely.any() or np.isnan(found).any()):
            return None
        return float(likely.sum() * tissue_s + (1 - likely).sum() * glass_s)
