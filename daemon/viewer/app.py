"""The page's routes. Each handler is a plain function, and runs in a thread."""

import mimetypes
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from bandwise.daemon import protocol as p
from bandwise.daemon.client import Client
from bandwise.daemon.config import Config
from bandwise.daemon.errors import explain
from bandwise.daemon.viewer.guard import Guard
from bandwise.daemon.viewer.library import Library
from bandwise.daemon.viewer.mosaics import list_scans, mosaic_packet, place
from bandwise.daemon.viewer.regions import Edit, read_regions, save_regions
from bandwise.daemon.viewer.tabs import Tabs
from bandwise.daemon.viewer.teaching import Teacher

STATIC = Path(__file__).with_name("static")
REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"
REPORT = {"content-security-policy": REPORT_POLICY}
KEEP = {"cache-control": "private, max-age=3600"}
COMMANDS: TypeAdapter[Any] = TypeAdapter(
    Annotated[
        p.Calibrate | p.Acquire | p.Move | p.Look | p.UseModel | p.Cancel,
        Field(discriminator="name"),
    ]
)


class _Query(dict[str, Any]):
    def __missing__(self, name: str) -> None:
        raise ValueError(f"The request lacks {name}.")


# Some Windows registries call a script text/plain, which a browser then refuses to run.
mimetypes.add_type("text/javascript", ".js")


def make_app(config: Config, port: int, token: str) -> ASGIApp:
    folder = config.folder
    library = Library(config)
    tabs = Tabs(folder)
    teacher = Teacher(folder, tabs.tell)

    def command(q: _Query) -> None:
        order = COMMANDS.validate_json(q["body"])
        with Client(folder, timeout_s=3) as client:
            if isinstance(order, p.Cancel) or client.status().state == "looking":
                client.cancel()  # the live view gives way to anything
            if isinstance(order, p.Move):
                position_um = order.position_um
                if position_um and order.relative:  # an arrow points across the camera's picture
                    position_um = config.orientation.on_stage(*position_um)
                client.move(position_um, order.focus_um, order.relative)
            elif not isinstance(order, p.Cancel):
                client.submit(order)

    def draw(q: _Query) -> None:
        field = library.field(q["field"])
        edit = Edit.model_validate_json(q["body"])
        save_regions(field, edit, library.describe(field.stem)["simulated"])
        tabs.tell(type="regions", field=field.stem)

    def thumbnail(q: _Query) -> Response:
        return Response(library.thumbnail(q["field"]), headers=KEEP, media_type="image/png")

    handlers: dict[str, Callable[[_Query], Any]] = {
        "GET /": lambda q: FileResponse(STATIC / "index.html"),
        "POST /command": command,
        "GET /fields": lambda q: library.fields(q.get("before", "")),
        "GET /field": lambda q: library.describe(q["field"]),
        "GET /thumbnail": thumbnail,
        "GET /image": lambda q: library.image(q["field"], q["show"]),
        "GET /map": lambda q: library.map(q["field"], q.get("model")),
        "GET /spectrum": lambda q: library.spectrum(
            q["field"], int(q["x"]), int(q["y"]), q.get("model")
        ),
        "GET /export": lambda q: library.export(q["field"], q.get("model")),
        "GET /regions": lambda q: read_regions(library.field(q["field"])),
        "POST /regions": draw,
        "GET /scans": lambda q: list_scans(folder),
        "GET /mosaic": lambda q: mosaic_packet(library.path("scans", q["scan"])),
        "GET /place": lambda q: place(library.path("scans", q["scan"]), int(q["y"]), int(q["x"])),
        "GET /models": lambda q: library.models(),
        "GET /report": lambda q: FileResponse(
            library.path("reports", f"{q['model']}.html"), headers=REPORT
        ),
        "GET /training": lambda q: teacher.state,
        "POST /training": lambda q: teacher.start(q["name"]),
    }
    routes = [
        *(_route(line, handler) for line, handler in handlers.items()),
        WebSocketRoute("/events", tabs.serve),
        Mount("/static", StaticFiles(directory=STATIC)),
    ]
    return Guard(Starlette(routes=routes, exception_handlers={Exception: _fault}), port, token)


def _fault(request: Request, error: Exception) -> Response:
    """Starlette goes on to log the traceback."""
    advice = "Try again. If it recurs, report what the daemon's terminal shows."
    return PlainTextResponse(f"Unexpected error: {explain(error).rstrip('.')}. {advice}", 500)


def _route(line: str, handler: Callable[[_Query], Any]) -> Route:
    async def endpoint(request: Request) -> Response:
        query = _Query(request.query_params, body=await request.body())
        try:
            answer = await run_in_threadpool(handler, query)
        except (ValueError, OSError, RuntimeError) as error:
            return JSONResponse({"error": explain(error)}, 400)
        if isinstance(answer, bytes):
            return Response(answer, media_type="application/octet-stream")
        if isinstance(answer, Response):
            return answer
        return Response(to_json(answer), media_type="application/json")

    method, path = line.split()
    return Route(path, endpoint, methods=[method])
