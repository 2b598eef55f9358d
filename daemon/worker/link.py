"""The private line between a service and its worker.

Orders go down a pipe, whose closing tells the worker that its service has died. Events come back
over ZeroMQ, which carries maps without copying them.
"""

import threading
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Literal, NamedTuple

import zmq

from bandwise.daemon import protocol as p
from bandwise.daemon.config import Config

PULSE_S = 0.2
SILENCE_S = 60  # without a pulse: an adapter has hung while holding the interpreter
QUEUED_EVENTS = 16


class Launch(NamedTuple):
    config: Config
    model: Path | None
    restarted: bool
    address: str
    secret: bytes


class Order(NamedTuple):
    job: str
    command: p.Work


class Cancellation:
    """Any thread, or a signal handler, may ask. The first reason stands."""

    reason = ""

    def ask(self, reason: str) -> None:
        self.reason = self.reason or reason

    def check(self) -> None:
        if self.reason:
            raise CancelledError(self.reason)


class Pulse(p.Event):
    type: Literal["pulse"] = "pulse"
    hung: str | None


class Ready(p.Event):
    """The worker has started, or has ended an order, and waits for the next."""

    type: Literal["ready"] = "ready"
    station: p.Station | None = None
    model: Path | None = None
    status: p.Ending | Literal["refused"] = "complete"
    reason: str = ""
    restart: bool = False
    problem: str = ""


class Log(p.Event):
    """Only the service writes the log file: two writers break its rotation on Windows."""

    type: Literal["log"] = "log"
    level: int
    text: str


EVENTS: dict[str, type[p.Event]] = p.EVENTS | {"pulse": Pulse, "ready": Ready, "log": Log}


class Outbox:
    """Any thread of the worker may send."""

    def __init__(self, launch: Launch) -> None:
        self._secret = launch.secret
        self._lock = threading.Lock()
        self._socket = zmq.Context().socket(zmq.PUSH)
        self._socket.sndhwm = QUEUED_EVENTS
        self._socket.linger = 1000
        self._socket.connect(launch.address)
        self.abandoned = False
        """Set once the service has gone, so that sending no longer waits for it."""

    def send(self, event: p.Event) -> None:
        with self._lock:
            while not self.abandoned:
                if self._socket.poll(100, zmq.POLLOUT):
                    self._socket.send_multipart([self._secret, *event.frames()], copy=False)
                    return

    def close(self) -> None:
        with self._lock:
            self.abandoned = True
            self._socket.close()
            self._socket.context.term()
