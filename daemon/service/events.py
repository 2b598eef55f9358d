"""Publishes events, and remembers what a late or slow client may ask for."""

import secrets
import time
from typing import TypeVar

import zmq

from bandwise.daemon import protocol as p

REMEMBERED_FIELDS = 4
E = TypeVar("E", bound=p.Event)


class Publisher:
    def __init__(self, socket: zmq.Socket[bytes]) -> None:
        self._socket = socket
        self.session = secrets.token_hex(8)
        self._seq = 0
        self._recent: dict[str, dict[str, p.Event]] = {}
        self._open: dict[str, dict[str, p.Event]] = {}

    @property
    def field(self) -> str | None:
        return next(reversed(self._recent), None)

    def publish(self, event: E) -> E:
        self._seq += 1
        stamp = {"session": self.session, "seq": self._seq, "time": time.time()}
        event = event.model_copy(update=stamp)
        self._socket.send_multipart(event.frames(), copy=False)
        if isinstance(event, p.Start):
            self._recent[event.field] = self._open[event.field] = {}
            if len(self._recent) > REMEMBERED_FIELDS:
                del self._recent[next(iter(self._recent))]
        if isinstance(event, p.FieldEvent):
            self._open[event.field][event.type] = event
        if isinstance(event, p.Stop):
            held = self._open.pop(event.field)
            # A provisional map of a field that then failed is not for anyone to find later.
            if isinstance(last := held.get("map"), p.Map) and not last.final:
                del held["map"]
        return event

    def recall(self, kind: str, field: str | None) -> p.Event | None:
        return self._recent.get(field or self.field or "", {}).get(kind)

    def unfinished(self, reason: str) -> list[p.Stop]:
        """The stops that a dead worker owes."""
        stops = []
        for field, held in self._open.items():
            start = held["start"]
            band = held.get("band")
            last = held.get("map")
            assert isinstance(start, p.Start)
            mapped = isinstance(last, p.Map) and last.final
            stops.append(
                p.Stop(
                    field=field,
                    job=start.job,
                    status="failed",
                    reason=reason,
                    exposures=band.taken if isinstance(band, p.Band) else 0,
                    seconds_to_map=last.time - start.time if last and mapped else None,
                    path=start.path,
                )
            )
        return stops
