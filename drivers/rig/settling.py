"""Times a filter by its images, since most cannot say when they have arrived."""

import time
from collections.abc import Sequence

from bandwise.drivers.rig.blocks import Floats, blocks, same_frame
from bandwise.drivers.rig.errors import RigError
from bandwise.drivers.rig.rig import Rig

STEADY_S = 0.2  # light that stays the same for this long has settled
SLOWEST_S = 10


class Step:
    """The longest step in a grid that changes the light. The shutter must be open."""

    def __init__(self, rig: Rig, grid_nm: Sequence[float], exposure_ms: float) -> None:
        self._rig = rig
        self._exposure_ms = exposure_ms
        start = self._steady(grid_nm[0])
        # Lamp and sensor can happen to balance at the two ends of the grid.
        for end_nm in dict.fromkeys((grid_nm[-1], grid_nm[len(grid_nm) // 2])):
            if not same_frame(start, end := self._steady(end_nm)):
                self.ends = {grid_nm[0]: start, end_nm: end}
                return
        raise RigError(
            f"The light is the same at {grid_nm[0]:g} and {grid_nm[-1]:g} nm. Check that the "
            "filter is in the light path, and that rig.filter names the right device."
        )

    def settles_in(self, wait_ms: float) -> bool:
        """Whether, both ways, a frame taken after that wait shows the final light."""
        arrivals = [self._arrives(wavelength_nm, wait_ms) for wavelength_nm in self.ends]
        return all(arrivals)

    def settling_ms(self, guess_ms: float) -> float:
        """The shortest wait that does, to a tenth or 1 ms. It exceeds a guess that does not."""
        short_ms, long_ms = 0.0, guess_ms
        while not self.settles_in(long_ms):
            short_ms, long_ms = long_ms, max(2 * long_ms, 8)
            if long_ms > 2000 * SLOWEST_S:
                raise self._unsteady()
        while long_ms - short_ms > max(0.1 * long_ms, 1):
            middle_ms = (short_ms + long_ms) / 2
            if self.settles_in(middle_ms):
                long_ms = middle_ms
            else:
                short_ms = middle_ms
        return long_ms

    def _arrives(self, wavelength_nm: float, wait_ms: float) -> bool:
        self._rig.filter.tune(wavelength_nm, wait_ms)
        self._rig.filter.wait()
        deadline = time.monotonic() + SLOWEST_S
        at_once = True
        while not same_frame(self.ends[wavelength_nm], self._snap()):
            at_once = False
            if time.monotonic() > deadline:
                raise self._unsteady()
        return at_once

    def _steady(self, wavelength_nm: float) -> Floats:
        self._rig.filter.tune(wavelength_nm)
        self._rig.filter.wait()
        deadline = time.monotonic() + SLOWEST_S
        before = self._snap()
        while time.monotonic() < deadline:
            time.sleep(STEADY_S)
            if same_frame(before, now := self._snap()):
                return now
            before = now
        raise self._unsteady()

    def _snap(self) -> Floats:
        return blocks(self._rig.snap(self._exposure_ms))

    @staticmethod
    def _unsteady() -> RigError:
        return RigError(
            f"The light was not steady after {SLOWEST_S} s. Let the lamp and the filter warm up, "
            "and keep the slide still."
        )
