"""Runs the web server in a process of its own, at an address that outlasts a restart."""

import logging
import multiprocessing
import os
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from bandwise.daemon.config import Config
from bandwise.daemon.connection import state_file, write_private
from bandwise.daemon.protocol import Message

HOST = "127.0.0.1"
WATCH_S = 1
log = logging.getLogger(__name__)


class Address(Message):
    port: int
    token: str


@contextmanager
def running_viewer(config: Config) -> Iterator[str]:
    """Gives the page's address. Port 0 takes the last one again if it can, so open tabs recover."""
    remembered = state_file(config.folder, ".viewer")
    last = None
    with suppress(OSError, ValueError):
        last = Address.model_validate_json(remembered.read_bytes())
    with _listen(config.network.viewer_port, last.port if last else 0) as listener:
        port = listener.getsockname()[1]
        # Whoever has taken the last port may have been sent the last token by an open tab.
        token = last.token if last and last.port == port else secrets.token_urlsafe(24)
        write_private(remembered, Address(port=port, token=token).model_dump_json())
        stop = threading.Event()
        keeper = threading.Thread(target=_keep, args=(listener, config, token, stop))
        keeper.start()
        try:
            yield f"http://{HOST}:{port}/?token={token}"
        finally:
            stop.set()
            keeper.join()


def _keep(listener: socket.socket, config: Config, token: str, stop: threading.Event) -> None:
    """Starts the server again whenever it dies. Meanwhile requests wait at the open port."""
    spawn = multiprocessing.get_context("spawn")
    while not stop.is_set():
        process = spawn.Process(target=_main, args=(listener, config, token), name="viewer")
        process.start()
        while not stop.wait(WATCH_S):
            if not process.is_alive():
                log.warning("The viewer ended with code %s. Starting it again.", process.exitcode)
                break
        process.kill()
        process.join()


def _listen(port: int, preferred: int) -> socket.socket:
    for candidate in [port] if port else [preferred, 0]:
        with suppress(OSError):
            return socket.create_server((HOST, candidate))
    raise ValueError(f"The viewer cannot listen on port {port}. Choose another, or 0 for any.")


def give_way(wholly: bool) -> None:
    """Leave the processor to the acquisition whenever it wants it."""
    import psutil

    with suppress(psutil.AccessDenied):  # it is lower already
        if sys.platform == "win32":
            lower = psutil.IDLE_PRIORITY_CLASS if wholly else psutil.BELOW_NORMAL_PRIORITY_CLASS
            psutil.Process().nice(lower)
        else:
            psutil.Process().nice(19 if wholly else 5)


def _main(listener: socket.socket, config: Config, token: str) -> None:
    def end_with_the_service() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_the_service, daemon=True).start()
    give_way(wholly=False)

    import uvicorn

    from bandwise.daemon.viewer.app import make_app

    app = make_app(config, listener.getsockname()[1], token)
    settings = uvicorn.Config(
        app, log_level="error", access_log=False, ws_per_message_deflate=False, ws_max_size=1024
    )
    uvicorn.Server(settings).run([listener])
