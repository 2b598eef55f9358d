"""What events and replies say of a station, a model and a scan."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

VERSION: Literal[1] = 1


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

    @property
    def model(self) -> ModelSummary | None:
        return self.station.model if self.station else None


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
