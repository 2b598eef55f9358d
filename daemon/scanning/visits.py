"""One position of a scan: a one-band look, and where that shows tissue, focus and a field.

The stage comes once. Surveying the whole slide first would bring it twice to every field, and
would survey out of focus.
"""

from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import partial

from bandwise.daemon.scanning.assembly import Assembly
from bandwise.daemon.scanning.focusing import RICH, Focuser
from bandwise.daemon.scanning.surveying import Surveyor
from bandwise.daemon.worker.field import FieldRun
from bandwise.daemon.worker.link import Cancellation
from bandwise.daemon.worker.pipeline import Pipeline
from bandwise.drivers.rig.errors import DeviceError, RigError
from bandwise.drivers.scans.journal import Visit
from bandwise.drivers.scans.mosaic import Bytes
from bandwise.models.colour import true_colour
from bandwise.models.sharpness import stained_specks

Task = Callable[[], None]


class Visitor:
    """`later` takes the work of storing each outcome, so that the rig need not wait for it."""

    def __init__(
        self,
        line: Pipeline,
        scan: Assembly,
        cancellation: Cancellation,
        later: Callable[[Task], None],
    ) -> None:
        self._line = line
        self._scan = scan
        self._cancellation = cancellation
        self._later = later
        self._surveyor = Surveyor(line, scan.plan.pixel_size_um, cancellation)
        self._focuser = Focuser(line.rig, self._surveyor)
        self._oriented = False
        for index, point in scan.journal.focused.items():
            self._focuser.learn(scan.plan.positions_um[index], *point)

    def confirm_slide(self) -> None:
        if landmark := self._scan.landmark():
            position_um, view = landmark
            self._surveyor.start_move(position_um, self._focuser.surface(position_um))
            with self._line.rig.lit():
                self._surveyor.confirm_slide(view)

    def visit(self, index: int, job: str) -> Visit:
        """It has a reason if it went wrong. A fault that no scan can go on from is raised."""
        visit = Visit(index, job, "begun")
        position_um = self._scan.plan.positions_um[index]
        try:
            self._surveyor.start_move(position_um, self._focuser.surface(position_um))
            with self._line.rig.lit():
                visit, error = self._survey(visit, position_um)
        except RigError as fault:
            visit = self._mark(replace(visit, outcome="failed", reason=str(fault)))
            error = fault
        if isinstance(error, DeviceError) or not isinstance(error, RigError | None):
            raise error
        return replace(visit, reason=str(error)) if error else visit

    def _survey(
        self, visit: Visit, position_um: tuple[float, float]
    ) -> tuple[Visit, Exception | None]:
        surveyor = self._surveyor
        surveyor.confirm_arrival(position_um)
        seen = surveyor.look()
        specks = stained_specks(seen)
        if not specks.any():
            return self._mark(replace(visit, outcome="glass")), None
        if not self._oriented and specks.mean() >= RICH:
            surveyor.confirm_orientation(position_um, seen)
            self._oriented = True
            seen = surveyor.look()
        problem, point = self._focuser.focus(position_um, seen, specks)
        if problem:
            rgb = true_colour(seen[None], [surveyor.wavelength_nm])
            return self._mark(replace(visit, outcome="out of focus", reason=problem), rgb), None
        return self._acquire(replace(visit, focus=point))

    def _acquire(self, visit: Visit) -> tuple[Visit, Exception | None]:
        plan = self._scan.plan
        specimen = plan.specimens[plan.specimen_of[visit.index]]
        run = FieldRun(self._line, visit.job, specimen, plan.patient, plan.bands == "all")
        visit = replace(visit, field=run.info.id)
        self._scan.journal.add(visit)
        run.acquire(self._cancellation, lambda: self._later(partial(self._store, visit, run.error)))
        return visit, run.error

    def _mark(self, visit: Visit, rgb: Bytes | None = None) -> Visit:
        self._later(partial(self._scan.mark, visit, rgb))
        return visit

    def _store(self, visit: Visit, error: Exception | None) -> None:
        """A field that was cancelled, or that the disk had no room for, is left to be taken."""
        if error is None:
            self._scan.add_field(visit)
        elif isinstance(error, RigError):
            self._scan.mark(replace(visit, outcome="failed", reason=str(error)))
        elif not isinstance(error, CancelledError):
            raise error
