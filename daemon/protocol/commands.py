"""What a client asks, and how the daemon replies."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from bandwise.daemon.protocol.events import Done, Stop
from bandwise.daemon.protocol.facts import VERSION, Message, Status

MOST_FIELDS = 100_000
MOST_SPECIMENS = 5000

Name = Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")]
Micrometres = Annotated[float, Field(ge=-1e6, le=1e6)]
Position = tuple[Micrometres, Micrometres]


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
    positions_um: list[Position] = Field([])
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
    positions_um: list[Position] = Field([])
    rectangles_um: list[tuple[Micrometres, Micrometres, Micrometres, Micrometres]] = Field([])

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
