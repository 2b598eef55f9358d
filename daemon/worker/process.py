"""The worker's life: it starts, takes orders one at a time, and never outlives its service."""

import faulthandler
import logging
import math
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from bandwise.daemon.errors import BAD_INPUT, explain
from bandwise.daemon.worker.link import (
    PULSE_S,
    SILENCE_S,
    Cancellation,
    Launch,
    Log,
    Order,
    Outbox,
    Pulse,
    Ready,
)
from bandwise.drivers.rig.calls import within
from bandwise.drivers.rig.errors import DeviceError, RigError

if TYPE_CHECKING:
    from bandwise.daemon.worker.station import Station
    from bandwise.drivers.rig.rig import Rig

GRACE_S = 3.0  # to close the shutter and the recording, once told to leave
NOT_LOADED = (
    "A device stopped answering while the rig was loading. Check each one's power and cable, "
    "or raise rig.load_s if they are only slow."
)
log = logging.getLogger(__name__)


def main(launch: Launch, pipe: Any) -> None:
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # adapters print; stdout is the service's
    _Worker(launch, pipe).run()


class _Worker(logging.Handler):
    def __init__(self, launch: Launch, pipe: Any) -> None:
        super().__init__()
        self._launch = launch
        self._pipe = pipe
        self._outbox = Outbox(launch)
        self._orders = queue.SimpleQueue[Order | None]()
        self._cancellation = Cancellation()
        self._leave_by: float | None = None
        self._load_by = math.inf
        self._rig: Rig | None = None
        self._station: Station | None = None

    def run(self) -> None:
        logging.basicConfig(handlers=[self], level=logging.INFO, format="%(message)s")
        logging.captureWarnings(True)
        signal.signal(
            signal.SIGINT, lambda *_: self._cancellation.ask("It was cancelled by Ctrl-C.")
        )
        signal.signal(signal.SIGTERM, lambda *_: self._leave("The worker was stopped by SIGTERM."))
        for task in (self._listen, self._watch):
            threading.Thread(target=task, daemon=True).start()
        self._attempt(self._start)
        if station := self._station:
            while self._leave_by is None and (order := self._orders.get()):
                self._attempt(partial(station.do, order))
            with suppress(RigError):
                station.close()
        self._outbox.close()
        os._exit(0)  # an orderly exit can abort while our other threads are inside ZeroMQ

    def emit(self, record: logging.LogRecord) -> None:
        self._outbox.send(Log(level=record.levelno, text=self.format(record)))

    def _start(self) -> None:
        from bandwise.daemon.microscope import open_microscope  # slow: the pulse starts first
        from bandwise.daemon.worker.station import Station

        launch = self._launch
        if launch.config.rig:
            self._load_by = time.monotonic() + launch.config.rig.load_s
        microscope = open_microscope(launch.config)
        self._rig = microscope.rig
        self._station = Station(
            microscope, self._outbox.send, self._cancellation, launch.model, launch.restarted
        )

    def _hung(self) -> str | None:
        if self._rig:
            return self._rig.calls.hung()
        return NOT_LOADED if time.monotonic() > self._load_by else None

    def _attempt(self, task: Callable[[], object]) -> None:
        outcome: dict[str, Any] = {}
        try:
            task()
        except CancelledError as error:
            outcome = {"status": "cancelled", "reason": str(error)}
        except BAD_INPUT as error:
            outcome = {"status": "refused", "reason": explain(error)}
        except Exception as error:
            expected = isinstance(error, RigError | OSError)
            if not expected:
                log.exception("The worker met an unexpected error.")
            restart = isinstance(error, DeviceError) or not expected
            outcome = {"status": "failed", "reason": explain(error), "restart": restart}
        if self._leave_by is not None:
            outcome["restart"] = True
        if station := self._station:
            outcome |= {"station": station.describe(), "model": station.model_path}
            outcome["problem"] = station.problem
        self._outbox.send(Ready(**outcome))

    def _leave(self, reason: str) -> None:
        self._leave_by = self._leave_by or time.monotonic() + GRACE_S
        self._cancellation.ask(f"{reason} Take the field again.")
        self._orders.put(None)

    def _listen(self) -> None:
        try:
            while (message := self._pipe.recv()) != "leave":
                if message == "cancel":
                    self._cancellation.ask("It was cancelled.")
                else:
                    self._cancellation.reason = ""
                    self._orders.put(message)
        except (EOFError, OSError):
            self._outbox.abandoned = True
        self._leave("The daemon was stopped.")

    def _watch(self) -> None:
        hung = None
        while self._leave_by is None or (time.monotonic() < self._leave_by and not hung):
            # This timer needs no interpreter, so it ends even an orphan whose adapter holds that.
            faulthandler.dump_traceback_later(SILENCE_S + 2 * GRACE_S, exit=True)
            hung = self._hung()
            self._outbox.send(Pulse(hung=hung))
            time.sleep(PULSE_S)
        # The main thread is stuck in a device. The shutter may be another one, that still answers,
        # and the field before this one may still be on its way to the disk.
        if self._rig:
            within(1, partial(self._rig.core.setShutterOpen, False))
        if self._station:
            within(GRACE_S, self._station.drain)
        within(1, self._outbox.close)
        os._exit(1)
