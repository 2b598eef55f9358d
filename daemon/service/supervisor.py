"""Starts the worker, and notices when it has died or hung."""

import multiprocessing
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

import zmq

from bandwise.daemon import protocol as p
from bandwise.daemon.config import Config
from bandwise.daemon.worker import link, process


class WorkerProcess:
    def __init__(
        self,
        context: zmq.Context[zmq.Socket[bytes]],
        config: Config,
        model: Path | None,
        restarted: bool,
    ) -> None:
        self.inbox = context.socket(zmq.PULL)
        self.inbox.rcvhwm = link.QUEUED_EVENTS
        self.inbox.linger = 0
        self.inbox.bind("tcp://127.0.0.1:0")
        self._secret = secrets.token_bytes(32)
        address = self.inbox.get_string(zmq.LAST_ENDPOINT)
        launch = link.Launch(config, model, restarted, address, self._secret)
        spawn = multiprocessing.get_context("spawn")
        theirs, self._pipe = spawn.Pipe(duplex=False)
        self._process = spawn.Process(target=process.main, args=(launch, theirs), name="worker")
        self._process.start()
        theirs.close()
        self.pid = self._process.pid
        self._heard = time.monotonic()
        self._dismissed: tuple[float, str] | None = None  # when to kill it, and why

    def tell(self, message: link.Order | Literal["cancel", "leave"]) -> None:
        with suppress(OSError):  # `ended` reports a dead worker
            self._pipe.send(message)

    def dismiss(self, reason: str = "") -> None:
        """Ask it to leave. If it cannot, it is killed."""
        if not self._dismissed:
            self._dismissed = time.monotonic() + process.GRACE_S + 2, reason
            self.tell("leave")

    def receive(self) -> p.Event | None:
        secret, *frames = self.inbox.recv_multipart(copy=False)
        if not secrets.compare_digest(secret.bytes, self._secret):
            return None
        self._heard = time.monotonic()
        event = p.read_event(frames, link.EVENTS)
        if isinstance(event, link.Pulse):
            if event.hung:
                self.dismiss(event.hung)
            return None
        return event

    def ended(self) -> str | None:
        """Why it ended, once it has and its last events have been received."""
        now = time.monotonic()
        if now > self._heard + link.SILENCE_S:
            self.dismiss("The worker stopped answering, probably inside a device adapter.")
        if self._dismissed and now > self._dismissed[0]:
            self._process.kill()
        if self._process.is_alive() or self.inbox.poll(50):
            return None
        if self._dismissed:
            return self._dismissed[1] or "The daemon was stopped."
        return (
            f"The worker ended with code {self._process.exitcode}: a device adapter crashed, or "
            "it was killed. It is being restarted; if this recurs, check the camera's driver."
        )

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._process.close()
        self._pipe.close()
        self.inbox.close()
