"""A scan's job: every position that is still due, and then the reports."""

import time
from contextlib import suppress

from bandwise.daemon import protocol as p
from bandwise.daemon.errors import explain
from bandwise.daemon.scanning.assembly import Assembly
from bandwise.daemon.scanning.pace import Pace
from bandwise.daemon.scanning.reports import withdraw_reports, write_regions, write_summary
from bandwise.daemon.scanning.summary import summarise
from bandwise.daemon.scanning.visits import Task, Visitor
from bandwise.daemon.worker.lanes import Lane
from bandwise.daemon.worker.link import Cancellation
from bandwise.daemon.worker.pipeline import Pipeline
from bandwise.drivers.rig.errors import RigError

TRIES = 2  # at each position, in one job
SETBACKS_IN_A_ROW = 10  # then the fault is the rig's, not the slide's
WAITING_TILES = 4


class ScanRun:
    def __init__(self, line: Pipeline, scan: Assembly, job: str, cancellation: Cancellation):
        self._line = line
        self._scan = scan
        self._job = job
        self._cancellation = cancellation
        self._visitor = Visitor(line, scan, cancellation, self._later)
        self._pace = Pace(len(scan.plan.positions_um))
        self._tiler = Lane("tiler", WAITING_TILES)
        self._fault: Exception | None = None  # met in storing, on another thread

    def run(self) -> None:
        """Raises unless every position is finished. However it ends, it leaves a summary."""
        self._pick_up()
        try:
            for _ in range(TRIES):
                self._sweep()
            summary = write_regions(self._scan, summarise(self._scan), self._cancellation.check)
        except Exception as error:
            self._drain()
            with suppress(OSError):  # the first fault is the one to report
                self._conclude(summarise(self._scan, explain(error)))
            raise
        self._conclude(summary)
        if not summary.complete:
            raise RigError(summary.reason)

    def _pick_up(self) -> None:
        self._scan.recover(self._job)
        self._visitor.confirm_slide()
        for index, visit in self._scan.journal.latest.items():
            if not self._is_due(index):
                self._pace.record(index, visit.outcome != "glass")
        withdraw_reports(self._scan)
        self._announce()

    def _is_due(self, index: int) -> bool:
        journal = self._scan.journal
        return not journal.finished(index) and journal.setbacks[self._job, index] < TRIES

    def _sweep(self) -> None:
        journal = self._scan.journal
        setbacks = 0
        for index in filter(self._is_due, self._pace.order()):
            started = time.perf_counter()
            is_new = index not in journal.latest
            visit = self._visitor.visit(index, self._job)
            self._pace.record(index, visit.outcome != "glass", time.perf_counter() - started)
            # A bubble, or a position that went wrong before, says nothing of the rig.
            is_bubble = visit.outcome == "out of focus" and bool(journal.focused)
            if not visit.reason:
                setbacks = 0
            elif is_new and not is_bubble:
                setbacks += 1
            if self._fault:
                break
            if setbacks == SETBACKS_IN_A_ROW:
                raise RigError(f"{setbacks} positions in a row went wrong. {visit.reason}")
        self._drain()
        if self._fault:
            raise self._fault

    def _later(self, task: Task) -> None:
        def guarded() -> None:
            try:
                task()
                self._announce()
            except Exception as error:
                self._fault = self._fault or error

        self._tiler.submit(guarded)

    def _drain(self) -> None:
        self._line.drain()
        self._tiler.drain()

    def _conclude(self, summary: p.ScanSummary) -> None:
        try:
            write_summary(self._scan, summary)
        finally:
            self._announce(summary)

    def _announce(self, summary: p.ScanSummary | None = None) -> None:
        event = p.ScanProgress(
            job=self._job,
            scan=self._scan.path.name,
            done=self._scan.journal.settled,
            total=len(self._scan.plan.positions_um),
            seconds_left=None if summary else self._pace.seconds_left(),
            summary=summary,
        )
        self._line.publish(event)
