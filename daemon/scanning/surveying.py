"""Single frames in the band where tissue shows best, and the checks that rest on them."""

import math
from itertools import product

import numpy as np

from bandwise.daemon import protocol as p
from bandwise.daemon.worker.link import Cancellation
from bandwise.daemon.worker.pipeline import Pipeline
from bandwise.drivers.rig.errors import RigError
from bandwise.drivers.rig.settings import Orientation
from bandwise.drivers.runs.calibration import FlatField
from bandwise.models.sharpness import Floats, likeness
from bandwise.models.tissue import TISSUE_NM, nearest_band

UNLIT = 0.2  # of the usual white: behind a field stop there is only noise
MISPLACED = 0.02  # of a field's shorter side
SAME_VIEW = 0.5  # a correlation
CLEARLY = 0.05  # by which one correlation is better than another


class Surveyor:
    """Use it while the rig is lit."""

    def __init__(self, line: Pipeline, pixel_size_um: float, cancellation: Cancellation) -> None:
        self._line = line
        self._pixel_size_um = pixel_size_um
        self._cancellation = cancellation
        calibration = line.calibration
        self._band = nearest_band(calibration.wavelengths_nm, TISSUE_NM)
        self.wavelength_nm = float(calibration.wavelengths_nm[self._band])
        self._flat = FlatField(calibration, self._band)
        span = np.nan_to_num(self._flat.span)
        self._unlit = span <= UNLIT * np.quantile(span, 0.9)
        assert line.rig.settings.limits_um
        self.limits = line.rig.settings.limits_um

    def start_move(self, position_um: p.Position, focus_um: float) -> None:
        self._line.rig.filter.tune(self.wavelength_nm)  # it settles while the stage moves
        self._line.rig.move(position_um, float(np.clip(focus_um, *self.limits.z)))

    def confirm_arrival(self, position_um: p.Position) -> None:
        found_um = self._line.rig.position_um()
        side_px = min(self._unlit.shape)
        assert found_um
        if (off_um := math.dist(found_um, position_um)) > MISPLACED * side_px * self._pixel_size_um:
            raise RigError(f"The stage stopped {off_um:.0f} um off. Check that nothing blocks it.")

    def look(self, focus_um: float | None = None) -> Floats:
        """Transmittance. The frame is checked like a field's, or a fault could pass for glass."""
        self._cancellation.check()
        line = self._line
        line.rig.move(None, focus_um)
        line.rig.wait_for_stages()
        frame = line.rig.snap_at(self.wavelength_nm, line.calibration.exposures_ms[self._band])
        line.checks.start_field()
        line.checks.check(self._band, frame)
        transmittance = self._flat.transmittance(frame)
        transmittance[self._unlit] = 1
        return transmittance

    def confirm_slide(self, earlier: Floats) -> None:
        """That this position still shows what it did. `earlier` is upright."""
        if likeness(earlier, self._line.rig.settings.orientation.upright(self.look())) < SAME_VIEW:
            raise ValueError(
                "This is not the slide that the scan began on, or it has moved, or the stage has "
                "lost its origin. Put it back as it was, or start a new scan."
            )

    def confirm_orientation(self, position_um: p.Position, here: Floats) -> None:
        """Step aside, further in x than in y, and see that the picture moves as it should."""
        rig = self._line.rig
        side_px = min(here.shape)
        inwards = np.where(np.less(position_um, np.mean([self.limits.x, self.limits.y], 1)), 1, -1)
        across, down = steps_px = inwards * (side_px // 6, side_px // 12)
        x_um, y_um = position_um + steps_px * self._pixel_size_um
        rig.move((x_um, y_um))
        there = self.look()
        rig.move(position_um)

        def fit(mount: Orientation) -> float:
            before, after = mount.upright(here), mount.upright(there)
            return likeness(_past(before, down, across), _past(after, -down, -across))

        flags = product((False, True), repeat=3)
        best = max((Orientation(transpose=t, flip_x=x, flip_y=y) for t, x, y in flags), key=fit)
        if fit(best) < SAME_VIEW:
            raise ValueError(
                "The picture does not move as far as the stage says. Check the pixel size, and "
                "that the camera is square to the stage."
            )
        if fit(best) > fit(rig.settings.orientation) + CLEARLY:
            keys = ", ".join(f"{key} = {str(value).lower()}" for key, value in best)
            raise ValueError(
                "The camera is mounted otherwise than configured, so fields would not join. "
                f"Set rig.orientation = {{ {keys} }}, and start a new scan."
            )


def _past(view: Floats, down: int, across: int) -> Floats:
    """What stays in sight when the view moves that far."""
    return view[max(down, 0) : len(view) + down, max(across, 0) : view.shape[1] + across]
