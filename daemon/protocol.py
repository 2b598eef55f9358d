"""Every message that crosses a socket. docs/protocol.md describes the framing."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, TypeAdapter, model_validator

if TYPE_CHECKING:
    from numpy.typing import NDArray

VERSION: Literal[1] = 1
HEARTBEAT_S = 0.5
MOST_FIELDS = 100_000
MOST_SPECIMENS = 5000

Ending = Literal["complete", "failed", "cancelled"]
Name = Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")]
Micrometres = Annotated[float, Field(ge=-1e6, le=1e6)]
Position = tuple[Micrometres, Micrometres]


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class ModelSummary(Message):
    name: str
    classes: tuple[str, ...]
    wavelengths_nm: list[float]
    simulated: bool
    verdict: str


class Station(Message):
    """What the worker knows of itself."""

    simulated: bool
    wavelengths_nm: tuple[float, ...]
    shape: tuple[int, int]
    pixel_size_um: float | None
    field_um: tuple[float, float] | None = None
    """A field's extent along the stage's x and y."""
    calibration: str | None
    model: ModelSummary | None


class Status(Message):
    state: Literal[
        "starting", "idle", "calibrating", "acquiring", "scanning", "looking", "working", "stopping"
    ]
    pid: int
    worker_pid: int | None
    folder: str
    problem: str
    job: str | None
    field: str | None
    station: Station | None


class Finding(Message):
    """A field of a scan, and how much of the suspected class it holds."""

    field: str
    position_um: tuple[float, float]
    area_mm2: float


class SpecimenSummary(Message):
    name: str
    positions: dict[str, int]
    """How many were acquired, glass, out of focus, failed, or not scanned."""
    classes_mm2: dict[str, float]
    no_class_mm2: dict[str, float]
    """By the reason for having none."""
    suspicious: list[Finding]
    regions: str | None


class ScanSummary(Message):
    format: Literal["scan summary"] = "scan summary"
    version: Literal[1] = 1
    scan: str
    path: str
    complete: bool
    """Whether every position was either bare glass or acquired in focus."""
    reason: str
    simulated: bool
    model: ModelSummary | None
    suspected: str | None
    """The class by which fields are ranked."""
    specimens: list[SpecimenSummary]


# Events


class Layout(Message):
    name: str
    dtype: Literal["uint8", "int8"]
    shape: tuple[int, ...]


class Event(Message):
    """The service stamps each event with its session, its place in the sequence and the time."""

    protocol: Literal[1] = VERSION
    type: str
    session: str = ""
    seq: int = 0
    time: float = 0
    arrays: tuple[Layout, ...] = ()
    _buffers: Sequence[Any] = PrivateAttr(())

    def carrying(self, **arrays: "NDArray[Any]") -> Self:
        """The arrays are sent without a copy, so nothing may write to them again."""
        layouts = (Layout(name=k, dtype=a.dtype.name, shape=a.shape) for k, a in arrays.items())
        event = self.model_copy(update={"arrays": tuple(layouts)})
        event._buffers = tuple(arrays.values())
        return event

    def array(self, name: str) -> "NDArray[Any]":
        import numpy as np  # a client that only asks for the status does without it

        at = [layout.name for layout in self.arrays].index(name)
        return np.frombuffer(self._buffers[at], self.arrays[at].dtype).reshape(
            self.arrays[at].shape
        )

    def frames(self) -> list[Any]:
        return [self.type.encode(), self.model_dump_json().encode(), *self._buffers]


class Heartbeat(Event):
    type: Literal["heartbeat"] = "heartbeat"
    status: Status


class FieldEvent(Event):
    field: str


class Start(FieldEvent):
    type: Literal["start"] = "start"
    job: str
    wavelengths_nm: list[float]
    shape: tuple[int, int]
    pixel_size_um: float | None
    position_um: tuple[float, float] | None
    simulated: bool
    path: str


class Band(FieldEvent):
    type: Literal["band"] = "band"
    wavelength_nm: float
    taken: int
    planned: int


class Preview(FieldEvent):
    type: Literal["preview"] = "preview"
    bands: int
    step: int

    @property
    def rgb(self) -> "NDArray[Any]":
        return self.array("rgb")


class Map(FieldEvent):
    type: Literal["map"] = "map"
    final: bool
    bands: int
    model: ModelSummary
    simulated: bool

    @property
    def labels(self) -> "NDArray[Any]":
        return self.array("labels")

    @property
    def status(self) -> "NDArray[Any]":
        return self.array("status")

    @property
    def probability(self) -> "NDArray[Any]":
        """From 0 to 1, like that of `Model.classify`. On the wire it runs to 255."""
        scaled = self.array("probability").astype("float32")
        scaled /= 255
        return scaled


class Stop(FieldEvent):
    type: Literal["stop"] = "stop"
    job: str
    status: Ending
    reason: str
    exposures: int
    seconds_to_map: float | None
    path: str
    pixels: dict[str, dict[str, int]] | None = None

    def summary(self) -> dict[str, Any]:
        return self.model_dump(exclude={*Event.model_fields, "job"})


class View(Event):
    type: Literal["view"] = "view"
    step: int
    focus: float
    saturated: float
    position_um: tuple[float, float] | None
    focus_um: float | None


class Progress(Event):
    type: Literal["progress"] = "progress"
    job: str
    done: int
    total: int


class ScanProgress(Event):
    type: Literal["scan"] = "scan"
    job: str
    scan: str
    done: int
    total: int
    seconds_left: float | None
    summary: ScanSummary | None = None


class Done(Event):
    type: Literal["done"] = "done"
    job: str
    status: Ending | Literal["refused"]
    reason: str = ""
    scan: ScanProgress | None = None
    """A scan's last such event."""


AnyEvent = Heartbeat | Start | Band | Preview | Map | Stop | View | Progress | ScanProgress | Done
EVENTS: dict[str, type[Event]] = {
    kind.model_fields["type"].default: kind for kind in AnyEvent.__args__
}


def read_event(frames: Sequence[Any], kinds: dict[str, type[Event]] = EVENTS) -> Event:
    topic, header, *buffers = frames
    event = kinds.get(bytes(topic).decode(), Event).model_validate_json(bytes(header))
    event._buffers = buffers
    return event


# Commands


class Command(Message):
    model_config = ConfigDict(extra="forbid", strict=True)


class GetStatus(Command):
    name: Literal["status"] = "status"


class GetJob(Command):
    name: Literal["job"] = "job"
    job: Name
    after: int = Field(0, ge=0)


class Fetch(Command):
    name: Literal["fetch"] = "fetch"
    event: Literal["start", "preview", "map", "stop"]
    field: Name | None = None


class Cancel(Command):
    name: Literal["cancel"] = "cancel"


class Shutdown(Command):
    name: Literal["shutdown"] = "shutdown"


class Calibrate(Command):
    name: Literal["calibrate"] = "calibrate"


class Acquire(Command):
    name: Literal["acquire"] = "acquire"
    fields: int = Field(1, ge=1, le=MOST_FIELDS)
    bands: Literal["all", "model"] = "all"
    positions_um: list[Position] = []
    specimen: Name = ""
    patient: Name = ""

    @model_validator(mode="after")
    def _a_position_each(self) -> Self:
        if self.positions_um and len(self.positions_um) != self.fields:
            raise ValueError("give one position for each field, or none")
        return self


class Specimen(Command):
    """The fields at these positions, and those that cover these rectangles (x, y, x, y)."""

    name: Name = ""
    positions_um: list[Position] = []
    rectangles_um: list[tuple[Micrometres, Micrometres, Micrometres, Micrometres]] = []

    @model_validator(mode="after")
    def _somewhere(self) -> Self:
        if not self.positions_um and not self.rectangles_um:
            raise ValueError("give a specimen a position or a rectangle")
        return self


class Scan(Command):
    name: Literal["scan"] = "scan"
    specimens: list[Specimen] = Field(min_length=1, max_length=MOST_SPECIMENS)
    bands: Literal["all", "model"] = "all"
    patient: Name = ""


class Resume(Command):
    name: Literal["resume"] = "resume"
    scan: Name


class Move(Command):
    name: Literal["move"] = "move"
    position_um: Position | None = None
    focus_um: Micrometres | None = None
    relative: bool = False


class Look(Command):
    name: Literal["look"] = "look"
    seconds: float = Field(120, gt=0, le=600)


class UseModel(Command):
    name: Literal["use-model"] = "use-model"
    model: Name | None


class Inject(Command):
    name: Literal["inject"] = "inject"
    fault: Name
    band: int = Field(1, ge=0, le=1023)


Work = Calibrate | Acquire | Scan | Resume | Move | Look | UseModel | Inject
"""The commands that start a job."""
AnyCommand = GetStatus | GetJob | Fetch | Cancel | Shutdown | Work


class Request(Command):
    protocol: Literal[1]
    token: Name
    id: Annotated[Name, Field(min_length=1)]
    command: AnyCommand = Field(discriminator="name")


class Job(Message):
    job: str
    fields: list[Stop]
    done: Done | None


class Problem(Message):
    kind: Literal["malformed", "unauthorised", "refused"]
    message: str


class Reply(Message):
    """An event's frames follow it, in answer to `fetch`."""

    protocol: Literal[1] = VERSION
    id: str | None
    error: Problem | None = None
    job: Job | None = None
    status: Status | None = None


def schema() -> str:
    """The JSON Schema that docs/protocol.schema.json publishes."""
    return json.dumps(TypeAdapter(Request | Reply | AnyEvent).json_schema(), indent=1) + "\n"
