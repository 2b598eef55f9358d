"""The service's one thread: commands in, events out, and a worker kept alive in between."""

import logging
import os
import secrets
import time
from collections.abc import Callable
from typing import Any

import zmq

from bandwise.daemon import protocol as p
from bandwise.daemon.config import Config
from bandwise.daemon.service.commands import Answer, CommandPort
from bandwise.daemon.service.events import Publisher
from bandwise.daemon.service.jobs import Job
from bandwise.daemon.service.keys import Gate
from bandwise.daemon.service.supervisor import WorkerProcess
from bandwise.daemon.worker import link

REMEMBERED_JOBS = 32
RETRY_S = 5  # after a worker fails to start
GREETING_S = 0.005  # the least time between heartbeats, however fast clients subscribe
BUSY: dict[type, Any] = {
    p.Calibrate: "calibrating",
    p.Acquire: "acquiring",
    p.Scan: "scanning",
    p.Resume: "scanning",
    p.Look: "looking",
}
log = logging.getLogger(__name__)


class Service:
    def __init__(
        self,
        config: Config,
        commands: zmq.Socket[bytes],
        events: zmq.Socket[bytes],
        gate: Gate | None,
    ) -> None:
        self._config = config
        self._events = events
        self._gate = gate
        self._publisher = Publisher(events)
        # Behind a gate the key is the secret, and the token only tells one run from the next.
        token = self._publisher.session if gate else secrets.token_urlsafe(32)
        self.port = CommandPort(commands, token, self._handle)
        self._model = config.model
        self._worker: WorkerProcess | None = None
        self._ready = False
        self._station: p.Station | None = None
        self._problem = ""
        self._jobs: dict[str, Job] = {}
        self._job: Job | None = None
        self._start_at = self._last_beat = self._next_beat = 0.0
        self.stopping = False

    def run(self, announce: Callable[[], None]) -> None:
        """Serve until `stopping` is set. If the first worker cannot start, raise its reason."""
        announced = False
        try:
            while self._worker or not self.stopping:
                self._supervise()
                self._poll()
                if self._station and not announced:
                    announce()
                    announced = True
        finally:
            if self._worker:
                self._worker.close()

    def _poll(self) -> None:
        if time.monotonic() >= self._next_beat:
            self._publisher.publish(p.Heartbeat(status=self._status()))
            self._last_beat = time.monotonic()
            self._next_beat = self._last_beat + p.HEARTBEAT_S
        sockets = [self.port.socket, self._events]
        if self._worker:
            sockets.append(self._worker.inbox)
        if self._gate:
            sockets.append(self._gate.socket)
        wait_s = min(max(self._next_beat - time.monotonic(), 0.001), 0.05)
        readable, _, _ = zmq.select(sockets, [], [], wait_s)
        if self._worker and self._worker.inbox in readable and (event := self._worker.receive()):
            self._hear(self._worker, event)
        if self._gate and self._gate.socket in readable:
            self._gate.serve_one()
        if self.port.socket in readable:
            self.port.serve_one()
        if self._events in readable and self._events.recv().startswith(b"\x01"):
            self._next_beat = self._last_beat + GREETING_S

    def _supervise(self) -> None:
        if self._worker and (reason := self._worker.ended()):
            self._worker.close()
            self._worker = None
            self._bury(reason)
        if self.stopping:
            if self._worker:
                self._worker.dismiss()
            self._cancel()
        elif not self._worker and time.monotonic() >= self._start_at:
            self._worker = WorkerProcess(
                self._events.context, self._config, self._model, restarted=bool(self._station)
            )
            self._start_at = time.monotonic() + RETRY_S
        elif self._worker and self._ready and self._job and not self._job.with_worker:
            self._worker.tell(self._job.order())

    def _bury(self, reason: str) -> None:
        if not self.stopping:
            if not self._station:
                raise RuntimeError(reason)
            log.error("Restarting the worker. %s", reason)
        for stop in self._publisher.unfinished(reason):
            self._relay(stop)
        job = self._job
        had_started = not self._start_at
        if job and (not had_started or (job.with_worker and not job.take_back())):
            self._conclude("failed", reason, restarting=had_started)
        self._ready = False
        self._problem = reason

    def _hear(self, worker: WorkerProcess, event: p.Event) -> None:
        if isinstance(event, link.Log):
            log.log(event.level, "%s", event.text)
        elif not isinstance(event, link.Ready):
            self._relay(event)
        elif not event.station:
            if not self._station and not self.stopping:
                raise (ValueError if event.status == "refused" else RuntimeError)(event.reason)
            worker.dismiss(event.reason)
        else:
            self._station = event.station
            self._model = event.model
            self._start_at = 0
            self._ready = not event.restart
            self._problem = event.problem
            if self._job and self._job.with_worker:
                self._conclude(event.status, event.reason, event.restart)
            if event.restart:
                self._problem = event.reason
                worker.dismiss(event.reason or "It was told to stop.")

    def _relay(self, event: p.Event) -> None:
        event = self._publisher.publish(event)
        if self._job:
            self._job.hear(event)
        if isinstance(event, p.Stop):
            level = logging.WARNING if event.status == "failed" else logging.INFO
            log.log(level, "Field %s: %s. %s", event.field, event.status, event.reason)

    def _conclude(self, status: str, reason: str, restarting: bool = False) -> None:
        assert self._job
        if done := self._job.outcome(status, reason, restarting):
            log.info("Job %s (%s): %s. %s", done.job, self._job.command.name, done.status, reason)
            self._job.done = self._publisher.publish(done)
            self._job = None
            self._next_beat = 0

    def _cancel(self) -> Job | None:
        if (job := self._job) and not job.cancelled:
            job.cancelled = True
            if self._worker and job.with_worker:
                self._worker.tell("cancel")
            else:
                self._conclude("cancelled", "")
        return job

    def _status(self) -> p.Status:
        state: Any = "idle"
        if self.stopping:
            state = "stopping"
        elif not self._ready:
            state = "starting"
        elif self._job:
            state = BUSY.get(type(self._job.command), "working")
        return p.Status(
            state=state,
            pid=os.getpid(),
            worker_pid=self._worker.pid if self._worker else None,
            folder=str(self._config.folder),
            problem=self._problem,
            job=self._job.id if self._job else None,
            field=self._publisher.field,
            station=self._station,
        )

    def _handle(self, command: p.AnyCommand) -> Answer:
        match command:
            case p.GetStatus():
                return self._status()
            case p.GetJob(job=job, after=after):
                if job not in self._jobs:
                    raise ValueError("The daemon knows no such job.")
                return self._jobs[job].page(after)
            case p.Fetch(event=kind, field=field):
                return self._publisher.recall(kind, field)
            case p.Cancel():
                cancelled = self._cancel()
                return cancelled.page(len(cancelled.stops)) if cancelled else None
            case p.Shutdown():
                self.stopping = True
                return None
        if self._job or self.stopping:
            raise ValueError(f"The daemon is {self._status().state}. Wait, or cancel that first.")
        self._job = Job(command)
        self._jobs[self._job.id] = self._job
        self._next_beat = 0
        if len(self._jobs) > REMEMBERED_JOBS:
            del self._jobs[next(iter(self._jobs))]
        return self._job.page(0)
