"""Keeps other pages in the same browser, and other users, from driving the microscope."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BYTES = 16 << 20
HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "referrer-policy": "same-origin",  # the address holds the token
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


class Guard:
    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self._app = app
        self._token = token.encode()
        self._hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if scope["type"] == "lifespan" or not (refusal := self._refusal(HTTPConnection(scope))):
            await self._app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await PlainTextResponse(refusal, 403)(scope, receive, send_with_headers)

    def _refusal(self, request: HTTPConnection) -> str | None:
        host = request.headers.get("host")
        length = request.headers.get("content-length", "0")
        itself = f"http://{host}"
        if host not in self._hosts or request.headers.get("origin", itself) != itself:
            return "This page answers only to itself, on this computer."
        token = request.query_params.get("token", "").encode()
        public = request.scope["path"].startswith("/static/")  # the page's code holds no secret
        if not public and not secrets.compare_digest(token, self._token):
            return "Open the whole address that `bandwise serve` printed, with its token."
        if int(length) > MOST_BYTES or "transfer-encoding" in request.headers:
            return f"A request states its length, of at most {MOST_BYTES >> 20} MB."
        return None
