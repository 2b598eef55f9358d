"""Sets a daemon up and takes it down: claims, log, sockets, connection file and signals."""

import logging
import signal
from collections.abc import Callable
from contextlib import ExitStack
from logging.handlers import RotatingFileHandler

import zmq

from bandwise.daemon.config import Config
from bandwise.daemon.connection import Connection, claimed, published
from bandwise.daemon.service.commands import MOST_BYTES
from bandwise.daemon.service.keys import Gate
from bandwise.daemon.service.loop import Service
from bandwise.daemon.viewer.process import running_viewer

QUEUED_MESSAGES = 32  # for each client; what a slower one misses, it can ask for


def serve(config: Config, announce: Callable[[dict[str, str | None]], None]) -> None:
    """Run until told to stop. `announce` gets the addresses once the rig is ready."""
    for name in ("fields", "scans", "calibrations", "models", "logs"):
        (config.folder / name).mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        stack.enter_context(claimed(config.folder, config.rig.cfg if config.rig else None))
        _start_log(config)
        context = stack.enter_context(zmq.Context())
        network = config.network
        gate = None
        if network.keys:
            gate = Gate(stack.enter_context(context.socket(zmq.REP)), network.keys)
        commands, events = (stack.enter_context(context.socket(k)) for k in (zmq.ROUTER, zmq.XPUB))
        commands.maxmsgsize = 8 * MOST_BYTES
        events.maxmsgsize = 4096
        events.xpub_verbose = 1
        if gate:
            gate.guard(commands)
            gate.guard(events)
        addresses = {
            "commands": _bind(commands, f"tcp://{network.host}:{network.commands_port}"),
            "events": _bind(events, f"tcp://{network.host}:{network.events_port}"),
        }
        service = Service(config, commands, events, gate)
        folder = str(config.folder.resolve())
        local = {name: at.replace("//0.0.0.0:", "//127.0.0.1:") for name, at in addresses.items()}
        keys = gate.local if gate else None
        path = stack.enter_context(
            published(Connection(**local, token=service.port.token, folder=folder, keys=keys))
        )
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(service, "stopping", True))
        viewer = stack.enter_context(running_viewer(config)) if config.viewer else None
        ready = {**addresses, "viewer": viewer, "connection": str(path), "folder": folder}
        service.run(lambda: announce(ready))


def _bind(socket: zmq.Socket[bytes], address: str) -> str:
    socket.sndhwm = QUEUED_MESSAGES
    socket.rcvhwm = 4
    socket.linger = 500
    try:
        socket.bind(address)
    except zmq.ZMQError as error:
        raise ValueError(f"Cannot listen on {address}: {error.strerror}.") from None
    return socket.get_string(zmq.LAST_ENDPOINT)


def _start_log(config: Config) -> None:
    path = config.folder / "logs" / "bandwise.log"
    file = RotatingFileHandler(path, maxBytes=5 << 20, backupCount=5, encoding="utf-8")
    terminal = logging.StreamHandler()
    terminal.setLevel(logging.WARNING)
    logging.raiseExceptions = False  # a full disk must not fill the terminal with tracebacks
    layout = "%(asctime)s %(levelname)s %(message)s"
    logging.basicConfig(handlers=[file, terminal], level=logging.INFO, format=layout)
