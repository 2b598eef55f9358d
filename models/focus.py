"""The height of best focus: at one place by search, and over a slide by interpolation."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.optimize import least_squares, minimize_scalar

FLANK = 0.9  # a peak counts only if the score falls to this share of it on both sides
ROUGHNESS_UM = 2.0  # a point that is further from the plane pulls on it no harder
REACH_MM = 1.0  # beyond this, a point's own departure from the plane fades
TILT_PENALTY_MM = 0.1  # leaves the plane level in a direction that the points do not span


def find_peak(
    score: Callable[[float], float], low_um: float, high_um: float, tolerance_um: float
) -> tuple[float, float] | None:
    """The height and score of the peak, by Brent's method. None if the range holds no clear one."""
    tried: list[float] = []

    @cache
    def at(z_um: float) -> float:
        tried.append(z_um)
        return score(z_um)

    options = {"xatol": tolerance_um, "maxiter": 20}
    found = minimize_scalar(lambda z: -at(float(z)), bounds=(low_um, high_um), options=options)
    best_um = float(found.x)
    for end_um in (low_um, high_um):
        side = [z for z in tried if (z - best_um) * (end_um - best_um) > 0]
        if not any(at(z) < FLANK * at(best_um) for z in (*side, end_um)):
            return None
    return best_um, at(best_um)


class FocusSurface:
    """A plane for the slide's tilt, bent to pass through each point that was focused."""

    def __init__(self, start_um: float) -> None:
        self._places_mm, self._heights_um = np.empty((0, 2)), np.empty(0)
        self._plane = np.array([start_um, 0, 0])

    def add(self, position_um: tuple[float, float], z_um: float) -> None:
        self._places_mm = np.vstack([self._places_mm, np.divide(position_um, 1000)])
        self._heights_um = np.append(self._heights_um, z_um)
        centre_mm = self._places_mm.mean(axis=0)
        design = np.column_stack([np.ones(len(self._heights_um)), self._places_mm - centre_mm])
        design = np.vstack([design, TILT_PENALTY_MM * np.eye(3)[1:]])
        wanted = np.append(self._heights_um, [0, 0])
        start = np.linalg.lstsq(design, wanted)[0]
        level, *tilt = least_squares(
            lambda plane: design @ plane - wanted, start, loss="soft_l1", f_scale=ROUGHNESS_UM
        ).x
        self._plane = np.array([level - centre_mm @ tilt, *tilt])

    def __call__(self, position_um: tuple[float, float]) -> float:
        place_mm, level, tilt = np.divide(position_um, 1000), self._plane[0], self._plane[1:]
        departures_um = self._heights_um - level - self._places_mm @ tilt
        weights = (REACH_MM**2 / (((self._places_mm - place_mm) ** 2).sum(axis=1) + 1e-9)) ** 2
        return float(level + place_mm @ tilt + weights @ departures_um / (1 + weights.sum()))
