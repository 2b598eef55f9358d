"""Checks each request, and sees that one which is sent twice runs once."""

import secrets
from collections.abc import Callable
from typing import Any

import zmq
from pydantic import ValidationError

from bandwise.daemon import protocol as p
from bandwise.daemon.errors import explain

MOST_BYTES = 4 << 20
REMEMBERED_REPLIES = 4096

Answer = p.Status | p.Job | p.Event | None


class _Heading(p.Message):
    """As much of a request as is read before its token is known to be good."""

    protocol: int
    token: p.Name = ""
    id: p.Name | None = None


class CommandPort:
    def __init__(
        self, socket: zmq.Socket[bytes], token: str, handle: Callable[[p.AnyCommand], Answer]
    ) -> None:
        self.socket = socket
        self.token = token
        self._handle = handle
        self._replies: dict[str, tuple[int, list[Any]]] = {}

    def serve_one(self) -> None:
        peer, *frames = self.socket.recv_multipart()
        envelope = [peer, b""] if frames[0] == b"" else [peer]  # REQ adds the empty frame
        self.socket.send_multipart(envelope + self._answer(frames[len(envelope) - 1 :]), copy=False)

    def _answer(self, frames: list[bytes]) -> list[Any]:
        if len(frames) != 1 or len(frames[0]) > MOST_BYTES:
            limit = f"A request is one frame of JSON, of at most {MOST_BYTES >> 20} MB."
            return _refusal(None, "malformed", limit)
        identity = None
        try:
            heading = _Heading.model_validate_json(frames[0])
            identity = heading.id
            if heading.protocol != p.VERSION:
                return _refusal(identity, "malformed", f"This daemon speaks protocol {p.VERSION}.")
            if not secrets.compare_digest(heading.token.encode(), self.token.encode()):
                return _refusal(identity, "unauthorised", "Use the token in the connection file.")
            request = p.Request.model_validate_json(frames[0])
        except ValidationError as error:
            return _refusal(identity, "malformed", explain(error))
        if isinstance(request.command, p.GetStatus | p.GetJob | p.Fetch):
            return self._run(request)
        return self._run_once(request)

    def _run_once(self, request: p.Request) -> list[Any]:
        fingerprint = hash(request.command.model_dump_json())
        if request.id not in self._replies:
            self._replies[request.id] = fingerprint, self._run(request)
            if len(self._replies) > REMEMBERED_REPLIES:
                del self._replies[next(iter(self._replies))]
        first, reply = self._replies[request.id]
        if first != fingerprint:
            return _refusal(request.id, "malformed", "Another command had this id. Use a new one.")
        return reply

    def _run(self, request: p.Request) -> list[Any]:
        try:
            answer = self._handle(request.command)
        except ValueError as error:
            return _refusal(request.id, "refused", str(error))
        reply = p.Reply(
            id=request.id,
            status=answer if isinstance(answer, p.Status) else None,
            job=answer if isinstance(answer, p.Job) else None,
        )
        attached = answer.frames() if isinstance(answer, p.Event) else []
        return [reply.model_dump_json().encode(), *attached]


def _refusal(identity: str | None, kind: Any, message: str) -> list[Any]:
    reply = p.Reply(id=identity, error=p.Problem(kind=kind, message=message))
    return [reply.model_dump_json().encode()]
