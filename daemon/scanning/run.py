"""A scan: at each position a one-band look, and where that shows tissue, focus and a field.

The stage goes to each position once. Surveying first and returning would move it twice to every
field, and would survey out of focus.
"""

import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from functools import partial

from bandwise.daemon import protocol as p
from bandwise.daemon.errors import explain
from bandwise.daemon.scanning.assembly import Assembly
from bandwise.daemon.scanning.focusing import RICH, Focuser
from bandwise.daemon.scanning.pace import Pace
from bandwise.daemon.scanning.reports import withdraw_reports, write_reports
from bandwise.daemon.scanning.summary import summarise
from bandwise.daemon.scanning.surveying import Surveyor
from bandwise.daemon.worker.field import FieldRun, Pipeline
from bandwise.daemon.worker.lanes import Lane
from bandwise.daemon.worker.link import Cancellation
from bandwise.drivers.rig.errors import DeviceError, RigError
from bandwise.drivers.scans.journal import Visit
from bandwise.drivers.scans.mosaic import Bytes
from bandwise.models.colour import true_colour
from bandwise.models.sharpness import stained_specks

TRIES = 2  # at each position, in one job
SETBACKS_IN_A_ROW = 10  # then the fault is the rig's, not the slide's
WAITING_TILES = 4


class ScanRun:
    def __init__(self, line: Pipeline, scan: Assembly, job: str, cancellation: Cancellation):
        self._line, self._scan, self._job, self._cancellation = line, scan, job, cancellation
        self._plan, self._journal = scan.plan, scan.journal
        self._surveyor = Surveyor(line, scan.plan.pixel_size_um, cancellation)
        self._focuser = Focuser(line.rig, self._surveyor)
        self._pace = Pace(len(scan.plan.positions_um))
        self._tiler = Lane("tiler", WAITING_TILES)
        self._fault: Exception | None = None  # of the disk, on another thread
        self._setbacks = 0
        self._oriented = False

    def run(self) -> None:
        """Raises unless every position is finished. However it ends, it leaves a summary."""
        self._pick_up()
        try:
            for _ in range(TRIES):
                self._sweep()
        except Exception as error:
            self._drain()
            with suppress(OSError):  # the first fault is the one to report
                self._conclude(explain(error), outline=False)
            raise
        if not (summary := self._conclude("", outline=True)).complete:
            raise RigError(summary.reason)

    def _pick_up(self) -> None:
        self._scan.recover(self._job)
        for index, point in self._journal.focused.items():
            self._focuser.learn(self._plan.positions_um[index], *point)
        for index, visit in self._journal.latest.items():
            if not self._is_due(index):
                self._pace.record(index, visit.outcome != "glass")
        if landmark := self._scan.landmark():
            position_um, view = landmark
            self._surveyor.start_move(position_um, self._focuser.surface(position_um))
            with self._line.rig.lit():
                self._surveyor.confirm_slide(view)
        withdraw_reports(self._scan)
        self._announce()

    def _is_due(self, index: int) -> bool:
        return (
            not self._journal.finished(index) and self._journal.setbacks[self._job, index] < TRIES
        )

    def _sweep(self) -> None:
        for index in filter(self._is_due, self._pace.order()):
            started = time.perf_counter()
            visit = self._visit(Visit(index, self._job, "begun"))
            self._pace.record(index, visit.outcome != "glass", time.perf_counter() - started)
            self._setbacks = self._setbacks + 1 if visit.reason else 0
            if self._fault:
                break
            if self._setbacks == SETBACKS_IN_A_ROW:
                raise RigError(f"{SETBACKS_IN_A_ROW} positions in a row went wrong. {visit.reason}")
        self._drain()
        if self._fault:
            raise self._fault

    def _visit(self, visit: Visit) -> Visit:
        position_um, surveyor = self._plan.positions_um[visit.index], self._surveyor
        try:
            surveyor.start_move(position_um, self._focuser.surface(position_um))
            with self._line.rig.lit():
                surveyor.confirm_arrival(position_um)
                specks = stained_specks(seen := surveyor.look())
                if not specks.any():
                    return self._mark(replace(visit, outcome="glass"))
                if not self._oriented and specks.mean() >= RICH:
                    surveyor.confirm_orientation(position_um, seen)
                    self._oriented, seen = True, surveyor.look()
                problem, point = self._focuser.focus(position_um, seen, specks)
                if problem:
                    rgb = true_colour(seen[None], [surveyor.wavelength_nm])
                    return self._mark(replace(visit, outcome="out of focus", reason=problem), rgb)
                run = FieldRun(
                    self._line, self._job, *self._names(visit), self._plan.bands == "all"
                )
                visit = replace(visit, field=run.info.id, focus=point)
                self._journal.add(visit)
                run.acquire(
                    self._cancellation, partial(self._later, partial(self._add, visit, run))
                )
        except RigError as error:
            visit = self._mark(replace(visit, outcome="failed", reason=str(error)))
            if isinstance(error, DeviceError):
                raise
            return visit
        if run.error and (
            isinstance(run.error, DeviceError) or not isinstance(run.error, RigError)
        ):
            raise run.error
        return replace(visit, reason=str(run.error or ""))

    def _names(self, visit: Visit) -> tuple[str, str]:
        return self._plan.specimens[self._plan.specimen_of[visit.index]], self._plan.patient

    def _mark(self, visit: Visit, rgb: Bytes | None = None) -> Visit:
        self._later(partial(self._scan.mark, visit, rgb))
        return visit

    def _add(self, visit: Visit, run: FieldRun) -> None:
        """A field that was cancelled, or that the disk had no room for, is left to be taken."""
        if run.error is None:
            self._scan.add_field(visit)
        elif isinstance(run.error, RigError):
            self._scan.mark(replace(visit, outcome="failed", reason=str(run.error)))
        elif not isinstance(run.error, CancelledError):
            raise run.error

    def _later(self, task: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                task()
                self._announce()
            except Exception as error:
                self._fault = self._fault or error

        self._tiler.submit(guarded)

    def _drain(self) -> None:
        for lane in (self._line.analyst, self._line.scribe, self._tiler):
            lane.drain()

    def _conclude(self, reason: str, outline: bool) -> p.ScanSummary:
        summary = summarise(self._scan, reason)
        try:
            summary = write_reports(self._scan, summary, outline)
        finally:
            self._announce(summary)
        return summary

    def _announce(self, summary: p.ScanSummary | None = None) -> None:
        event = p.ScanProgress(
            job=self._job,
            scan=self._scan.path.name,
            done=self._journal.settled,
            total=len(self._plan.positions_um),
            seconds_left=None if summary else self._pace.seconds_left(),
            summary=summary,
        )
        self._line.publish(event)
