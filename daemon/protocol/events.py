"""What the daemon publishes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import PrivateAttr

from bandwise.daemon.protocol.facts import VERSION, Message, ModelSummary, ScanSummary, Status

if TYPE_CHECKING:
    from numpy.typing import NDArray

HEARTBEAT_S = 0.5

Ending = Literal["complete", "failed", "cancelled"]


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
        layout = self.arrays[at]
        return np.frombuffer(self._buffers[at], layout.dtype).reshape(layout.shape)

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
