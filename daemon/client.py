"""A typed client of a running daemon."""

import sys
import time
import uuid
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self

import zmq

from bandwise.daemon import protocol as p
from bandwise.daemon.connection import Connection, find

TRIES = 3
QUEUED_EVENTS = 8


class Client:
    """Use one in each thread.

    `station` is a daemon's folder, configuration file or connection file; it can be left out if
    this user runs just one daemon. A refused command raises `ValueError`, a failed job
    `RuntimeError`, and a daemon that has died or restarted `ConnectionError`.
    """

    def __init__(
        self, station: str | Path | Connection | None = None, timeout_s: float = 6
    ) -> None:
        self._connection = station if isinstance(station, Connection) else find(station)
        self._timeout_s = timeout_s
        self._token = self._connection.token
        self._commands = self._connect(zmq.DEALER, self._connection.commands)
        self.missed = 0
        """How many events the daemon has dropped because this client read too slowly."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._commands.close()

    def status(self) -> p.Status:
        status = self._ask(p.GetStatus())[0].status
        assert status
        return status

    def calibrate(self) -> None:
        self._finish(p.Calibrate())

    def acquire(
        self,
        fields: int | None = None,
        bands: Literal["all", "model"] = "all",
        positions_um: Sequence[tuple[float, float]] = (),
        specimen: str = "",
        patient: str = "",
    ) -> list[p.Stop]:
        """Take `fields` fields here, or one at each position. A stop says how each ended."""
        command = p.Acquire(
            fields=(len(positions_um) or 1) if fields is None else fields,
            bands=bands,
            positions_um=[(float(x), float(y)) for x, y in positions_um],
            specimen=specimen,
            patient=patient,
        )
        return self._finish(command)

    def scan(
        self,
        where: Sequence[float] | Sequence[p.Specimen] | str | Path,
        bands: Literal["all", "model"] = "all",
        specimen: str = "",
        patient: str = "",
    ) -> p.ScanSummary:
        """Scan a rectangle (two corners, in um), a file of positions, or some `Specimen`s.

        The summary says whether it is `complete`, and else why not.
        """
        specimens: Any = where
        if isinstance(where, str | Path):
            specimens = self.specimens(where, name=specimen)
        elif not all(isinstance(item, p.Specimen) for item in where):
            import numpy as np

            corners_um: Any = tuple(np.asarray(where, float).ravel().tolist())
            specimens = [p.Specimen(name=specimen, rectangles_um=[corners_um])]
        return self._summary(p.Scan(specimens=list(specimens), bands=bands, patient=patient))

    def resume(self, scan: str) -> p.ScanSummary:
        """Take what the scan of this name still lacks."""
        return self._summary(p.Resume(scan=scan))

    def specimens(
        self, path: str | Path, core_um: float | None = None, name: str = ""
    ) -> list[p.Specimen]:
        """Those of a position file, or with a `name` all as one. Positions may mark cores."""
        from bandwise.daemon.scanning.specimens import read_specimens  # useq is slow to import

        return read_specimens(Path(path), self.status().station, core_um, name)

    def move(
        self,
        position_um: p.Position | None = None,
        focus_um: float | None = None,
        relative: bool = False,
    ) -> None:
        self._finish(p.Move(position_um=position_um, focus_um=focus_um, relative=relative))

    def use_model(self, name: str | None) -> None:
        """Switch to a file in the daemon's `models` folder, or to no model."""
        self._finish(p.UseModel(model=name))

    def inject(self, fault: str, band: int = 1) -> None:
        """Make the simulated rig fail at that band of the next field."""
        self._finish(p.Inject(fault=fault, band=band))

    def cancel(self) -> str | None:
        """Stop the running job and give its id. Waits for its end, but not past the time-out."""
        job = self._ask(p.Cancel())[0].job
        deadline = time.monotonic() + self._timeout_s
        while job and self.status().job == job.job and time.monotonic() < deadline:
            time.sleep(0.01)
        return job.job if job else None

    def done(self, job: str) -> p.Done | None:
        """How a recent job ended, if it has."""
        return self._job(p.GetJob(job=job, after=sys.maxsize)).done

    def shutdown(self) -> None:
        self._ask(p.Shutdown())

    def map(self, field: str | None = None) -> p.Map | None:
        """The newest map of a recent field; by default, of the current one."""
        event = self.fetch("map", field)
        return event if isinstance(event, p.Map) else None

    def fetch(
        self, event: Literal["start", "preview", "map", "stop"], field: str | None = None
    ) -> p.Event | None:
        frames = self._ask(p.Fetch(event=event, field=field))[1]
        return p.read_event(frames) if frames else None

    def events(self) -> Generator[p.Event]:
        """The daemon's state and its current field, and then every event as it comes."""
        with self._subscription() as (hello, stream):
            yield hello
            if field := hello.status.field:
                held = [self.fetch(kind, field) for kind in ("start", "preview", "map", "stop")]
                yield from sorted((e for e in held if e and e.seq < hello.seq), key=lambda e: e.seq)
            yield from stream

    def submit(self, command: p.Work) -> str:
        """Start a job and give its id at once. Its `Done` event says how it ended."""
        return self._job(command).job

    def run(self, command: p.Work) -> Generator[p.Event]:
        """Start a job and follow it to its `Done`. Raises if it is refused, or fails at once.

        A slow reader still gets each stop once, after that field's final map if it is still held.
        """
        with self._subscription() as (hello, stream):
            job = self.submit(command)
            mapped = set[str]()
            stopped = False
            for event in self._unbroken(job, hello.seq, stream):
                if getattr(event, "job", job) != job:
                    continue
                match event:
                    case p.Map(final=True):
                        mapped.add(event.field)
                    case p.Stop():
                        stopped = True
                        if event.field not in mapped and (final := self.map(event.field)):
                            yield final
                    case p.Done(status="refused"):
                        raise ValueError(event.reason)
                    case p.Done(status="failed", scan=None) if not stopped:
                        raise RuntimeError(event.reason)
                yield event
                if isinstance(event, p.Done):
                    return

    def _unbroken(self, job: str, seq: int, stream: Iterator[p.Event]) -> Iterator[p.Event]:
        """The events after `seq`, with the job's stops and end put back into any gap."""
        stops = 0
        for event in stream:
            missed = self._recall(job, stops, event.seq) if event.seq > seq + 1 else []
            for each in (*missed, event):
                stops += isinstance(each, p.Stop) and each.job == job
                yield each
            seq = event.seq

    def _recall(self, job: str, after: int, before_seq: int) -> list[p.Event]:
        held: list[p.Event] = []
        while (page := self._job(p.GetJob(job=job, after=after + len(held)))).fields:
            held += page.fields
        return [event for event in (*held, page.done) if event and event.seq < before_seq]

    def _finish(self, command: p.Work) -> list[p.Stop]:
        """Raises for a job that fell short, unless that shows in the stops that it returns."""
        *events, done = (e for e in self.run(command) if isinstance(e, p.Stop | p.Done))
        stops = [event for event in events if isinstance(event, p.Stop)]
        if done.status == "failed" and all(stop.status == "complete" for stop in stops):
            raise RuntimeError(done.reason)
        if done.status == "cancelled" and not isinstance(command, p.Acquire):
            raise RuntimeError("The job was cancelled.")
        return stops

    def _summary(self, command: p.Scan | p.Resume) -> p.ScanSummary:
        (done,) = (event for event in self.run(command) if isinstance(event, p.Done))
        if not (done.scan and done.scan.summary):
            raise RuntimeError(done.reason or "The job was cancelled.")
        return done.scan.summary

    def _job(self, command: p.AnyCommand) -> p.Job:
        job = self._ask(command)[0].job
        assert job
        return job

    def _ask(self, command: p.AnyCommand) -> tuple[p.Reply, list[Any]]:
        """A request that is sent again keeps its id, so the daemon runs it once."""
        if not self._token:
            with self._subscription() as (hello, _):
                self._token = hello.session
        identity = uuid.uuid4().hex
        request = p.Request(protocol=p.VERSION, token=self._token, id=identity, command=command)
        for _ in range(TRIES):
            self._commands.send_multipart([b"", request.model_dump_json().encode()])
            while self._commands.poll(int(1000 * self._timeout_s / TRIES)):
                _, header, *frames = self._commands.recv_multipart(copy=False)
                reply = p.Reply.model_validate_json(header.bytes)
                if reply.id not in (identity, None):
                    continue  # a second answer to an earlier request
                if reply.error and reply.error.kind == "unauthorised":
                    raise ConnectionError("The daemon has restarted, or the token is wrong.")
                if reply.error:
                    raise ValueError(reply.error.message)
                return reply, frames
        # Requests still queued here must not reach a daemon that comes back later.
        self._commands.close()
        self._commands = self._connect(zmq.DEALER, self._connection.commands)
        raise ConnectionError(f"The daemon at {self._connection.commands} does not answer.")

    @contextmanager
    def _subscription(self) -> Iterator[tuple[p.Heartbeat, Iterator[p.Event]]]:
        """The daemon greets each subscription with a heartbeat; nothing after it is lost unseen."""
        with self._connect(zmq.SUB, self._connection.events) as socket:
            socket.subscribe(b"")
            stream = self._receive(socket)
            yield next(event for event in stream if isinstance(event, p.Heartbeat)), stream

    def _receive(self, socket: zmq.Socket[bytes]) -> Iterator[p.Event]:
        last = None
        while socket.poll(int(1000 * self._timeout_s)):
            event = p.read_event(socket.recv_multipart(copy=False))
            if last and event.session != last.session:
                raise ConnectionError("The daemon has restarted.")
            if last:
                self.missed += event.seq - last.seq - 1
            last = p.Event(type=event.type, session=event.session, seq=event.seq)
            yield event
        doubt = " It is not running, or this key is not listed."
        raise ConnectionError(
            f"The daemon has been silent for {self._timeout_s:g} s."
            + (doubt if self._connection.keys and not last else "")
        )

    def _connect(self, kind: int, address: str) -> zmq.Socket[bytes]:
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
        socket.linger = 0
        socket.rcvhwm = QUEUED_EVENTS
        if keys := self._connection.keys:
            socket.curve_serverkey = keys.station.encode()
            socket.curve_publickey = keys.public.encode()
            socket.curve_secretkey = keys.secret.encode()
        try:
            socket.connect(address)
        except zmq.ZMQError:
            socket.close()
            raise ValueError(f"{address!r} is not an address like tcp://HOST:PORT.") from None
        return socket
