"""Keeps a scan in focus: by the surface where that is sharp enough, and else by a search."""

from statistics import median
from typing import NamedTuple

import numpy as np

from bandwise.daemon import protocol as p
from bandwise.daemon.scanning.surveying import Surveyor
from bandwise.drivers.rig.rig import Rig
from bandwise.models.focus import FLANK, FocusSurface, find_peak
from bandwise.models.sharpness import Floats, Mask, detail, stained_patches

FIRST_POINTS = 3  # searched whatever the picture, to learn what sharp means on this slide
RICH = 0.25  # the share of tissue from which a field's sharpness is typical of the slide
TRUSTED = 0.9  # of the typical sharpness: a field this sharp needs no search
USABLE = 0.65  # of the typical sharpness: a field that is less at its best is out of focus
TOLERANCE = 0.03  # of the search's range


class Focus(NamedTuple):
    problem: str = ""
    point: tuple[float, float | None] | None = None
    """The height that a search found, with the sharpness there if the field is rich in tissue."""


class Focuser:
    def __init__(self, rig: Rig, surveyor: Surveyor) -> None:
        self._rig = rig
        self._surveyor = surveyor
        self.surface = FocusSurface(rig.focus_um() or 0)
        self._typical: list[float] = []

    def learn(self, position_um: p.Position, z_um: float, sharpness: float | None) -> None:
        self.surface.add(position_um, z_um)
        if sharpness is not None:
            self._typical.append(sharpness)

    def focus(self, position_um: p.Position, seen: Floats, specks: Mask) -> Focus:
        """Unless it gives a problem, the last frame was sharp and nothing has moved since."""
        patches = stained_patches(specks)
        look = self._surveyor.look
        typical = median(self._typical or [0])
        known = len(self._typical) >= FIRST_POINTS
        if known and detail(seen, patches).sharpness > TRUSTED * typical:
            return Focus()
        range_um = self._rig.settings.focus_range_um
        limits_um = self._surveyor.limits.z
        start_um = float(np.clip(self.surface(position_um), *limits_um))
        low_um, high_um = np.clip([start_um - range_um, start_um + range_um], *limits_um).tolist()
        peak = find_peak(
            lambda z_um: detail(look(z_um), patches).contrast, low_um, high_um, TOLERANCE * range_um
        )
        if not peak:
            self._rig.move(None, start_um)
            return Focus(f"Nothing is sharp between z = {low_um:.0f} and {high_um:.0f} um.")
        z_um, contrast = peak
        best = detail(look(z_um), patches)
        if best.contrast < FLANK * contrast:
            return Focus("The focus drive did not return to the sharpest height.")
        if best.sharpness < USABLE * typical:
            return Focus("Even at its best height, part of it is much less sharp than the rest.")
        point = z_um, best.sharpness if specks.mean() >= RICH else None
        self.learn(position_um, *point)
        return Focus(point=point)
