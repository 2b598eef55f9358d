"""The open tabs. Each has a subscription of its own, so a slow one delays no other."""

import asyncio
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from bandwise.daemon import protocol as p
from bandwise.daemon.client import Client
from bandwise.daemon.viewer.packets import event_packet, packet

MOST_TABS = 16
QUICK_BANDS = 8
GONE = (OSError, RuntimeError, WebSocketDisconnect)


class Tabs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._open: dict[WebSocket, asyncio.AbstractEventLoop] = {}

    async def serve(self, socket: WebSocket) -> None:
        if len(self._open) >= MOST_TABS:
            return await socket.close()
        await socket.accept()
        loop = self._open[socket] = asyncio.get_running_loop()

        def send(data: bytes) -> None:
            asyncio.run_coroutine_threadsafe(socket.send_bytes(data), loop).result()

        def relay() -> None:
            with suppress(*GONE):
                self._follow(send)
            with suppress(*GONE):  # the page then says that the daemon is gone, and tries again
                asyncio.run_coroutine_threadsafe(socket.close(), loop).result()

        threading.Thread(target=relay, daemon=True).start()
        try:
            await socket.receive()  # a tab says nothing but goodbye
        finally:
            del self._open[socket]

    def tell(self, **notice: Any) -> None:
        """Tell every tab, from any thread, of a change that the daemon does not know of."""
        for socket, loop in list(self._open.items()):
            asyncio.run_coroutine_threadsafe(socket.send_bytes(packet(notice)), loop)

    def _follow(self, send: Callable[[bytes], object]) -> None:
        with Client(self._folder, timeout_s=3) as client:
            while True:
                missed = client.missed
                with closing(client.events()) as events:
                    for event in _steady(events):
                        if client.missed > missed:
                            break  # a tab that fell behind starts again from the present
                        send(event_packet(event))


def _steady(events: Iterable[p.Event]) -> Iterator[p.Event]:
    """In a run of quick fields, provisional maps and grey previews would only flicker."""
    job = None
    running = False
    for event in events:
        if isinstance(event, p.Start):
            running = event.job == job and len(event.wavelengths_nm) <= QUICK_BANDS
            job = event.job
        provisional = isinstance(event, p.Map) and not event.final
        grey = isinstance(event, p.Preview) and event.bands < 3 and event.step > 1
        if not (running and (provisional or grey)):
            yield event
