"""A job's progress, which the service keeps so that it survives the worker."""

import secrets
from typing import NamedTuple

from bandwise.daemon import protocol as p
from bandwise.daemon.worker.link import Order

FAILURES_IN_A_ROW = 3
PAGE = 1000


class _HeldStop(NamedTuple):
    """As text it takes a fifth of the memory, and a scan has thousands."""

    status: p.Ending
    reason: str
    json: str


class Job:
    def __init__(self, command: p.Work) -> None:
        self.id = secrets.token_hex(8)
        self.command = command
        self.stops: list[_HeldStop] = []
        self.done: p.Done | None = None
        self.cancelled = False
        self.with_worker = False
        self.begun = False
        """Whether the worker has shown any sign of the current order."""
        self._taken_back = False
        self._stops_before = 0
        self._scan: p.ScanProgress | None = None
        self._restarts_at: list[int] = []  # how many fields were complete, at each

    def hear(self, event: p.Event) -> None:
        self.begun = True
        if isinstance(event, p.Stop):
            self.stops.append(_HeldStop(event.status, event.reason, event.model_dump_json()))
        elif isinstance(event, p.ScanProgress):
            self._scan = event

    def order(self) -> Order:
        """What is left to do."""
        command = self.command
        taken = len(self.stops)
        self.with_worker = True
        self.begun = False
        self._stops_before = taken
        if isinstance(command, p.Acquire):
            left = {"fields": command.fields - taken, "positions_um": command.positions_um[taken:]}
            command = command.model_copy(update=left)
        return Order(self.id, p.Resume(scan=self._scan.scan) if self._scan else command)

    def take_back(self) -> bool:
        """Keep an order that a dead worker never began. Only once: the order may be the cause."""
        if self.begun or self.cancelled or self._taken_back:
            return False
        self.with_worker = False
        self._taken_back = True
        return True

    def outcome(self, status: str, reason: str, restarting: bool) -> p.Done | None:
        """The job's end, given how its order ended; None if it goes on past a failed field."""
        self.with_worker = False
        if isinstance(self.command, p.Scan | p.Resume):
            return self._scan_outcome(status, reason, restarting)
        failed = [stop for stop in self.stops if stop.status == "failed"]
        if self.cancelled or status == "cancelled":
            return p.Done(job=self.id, status="cancelled", reason=reason)
        if status == "refused" and not self.stops:
            return p.Done(job=self.id, status="refused", reason=reason)
        left = isinstance(self.command, p.Acquire) and len(self.stops) < self.command.fields
        if not failed and (status == "complete" or (self.stops and not left)):
            return p.Done(job=self.id, status="complete")
        latest = [stop.status for stop in self.stops[-FAILURES_IN_A_ROW:]]
        hopeless = latest.count("failed") == FAILURES_IN_A_ROW
        if left and len(self.stops) > self._stops_before and not hopeless:
            return None
        return p.Done(job=self.id, status="failed", reason=reason or failed[-1].reason)

    def _scan_outcome(self, status: str, reason: str, restarting: bool) -> p.Done | None:
        """The worker deals with failed fields. A new worker goes on, while that gets anywhere."""
        if self.cancelled and status != "complete":
            status = "cancelled"
        if self._scan and restarting and status == "failed":
            self._restarts_at.append(sum(stop.status == "complete" for stop in self.stops))
            if self._restarts_at.count(self._restarts_at[-1]) < FAILURES_IN_A_ROW:
                return None
        return p.Done(job=self.id, status=status, reason=reason, scan=self._scan)

    def page(self, after: int) -> p.Job:
        stops = [p.Stop.model_validate_json(s.json) for s in self.stops[after : after + PAGE]]
        last = after + len(stops) >= len(self.stops)
        return p.Job(job=self.id, fields=stops, done=self.done if last else None)
