"""A simulated rig, described as data."""

from pathlib import Path
from typing import Literal, get_args

from pydantic import Field, field_validator

from bandwise.drivers.rig.settings import (
    FilterSettings,
    Limits,
    LocalPath,
    Orientation,
    RigSettings,
    Settings,
    preset_named,
)
from bandwise.simulators.filters import FILTERS

Fault = Literal[
    "filter-rejects",
    "filter-sticks",
    "filter-busy",
    "filter-hangs",
    "camera-raises",
    "camera-stalls",
    "camera-drops",
    "camera-stale",
    "lamp-fails",
    "lamp-drifts",
    "trigger-missing",
    "trigger-lost",
    "trigger-extra",
    "adapter-crashes",
    "disk-full",
    "cancel",
    "sigterm",
    "kill",
]

CFG = Path(__file__).with_name("simulated.cfg")
BLANK_UM = (10_000.0, 0.0)
LIMITS_UM = Limits(x=(-60_000, 60_000), y=(-40_000, 40_000), z=(-1000, 1000))
SATURATION = 4095
REFERENCE_FRAMES = 3
DEFAULT_GRID_NM = tuple(float(nm) for nm in range(420, 731, 10))


def parse_fault(name: str) -> Fault:
    faults: tuple[Fault, ...] = get_args(Fault)
    if name not in faults:
        raise ValueError(f"There is no fault {name!r}. There are: {', '.join(faults)}.")
    return name


class Lift(Settings):
    """A round part of the section that has come away from the glass."""

    position_um: tuple[float, float]
    radius_um: float = Field(gt=0)
    height_um: float


class SimulatorSettings(Settings):
    rows: int = Field(1024, ge=32, le=8192)
    columns: int = Field(1024, ge=32, le=8192)
    patient: int = Field(1000, ge=0, lt=2**31)
    """Seeds the slide and its staining."""
    diagnosis: Literal["normal", "cancer", "mixed"] = "mixed"
    effect: float = Field(1, ge=0, le=10)
    """The spectral effect of cancer; see `bandwise.simulators.slides.Biopsy`."""
    replay: LocalPath | None = None
    """A cube to use as the slide. The camera takes its size."""
    settle_ms: float = Field(50, ge=0, le=1000)
    exposure_ms: float = Field(20, ge=0.2, le=1000)
    """The lamp is as bright as makes this the mean exposure."""
    timeout_s: float = Field(2, ge=0.1, le=600)
    filter: str | None = None
    """A preset's name, for a filter with the properties and the faults of that adapter."""
    triggered: bool = False
    defocus_um: float = Field(0, ge=-1000, le=1000)
    """Where the focus drive must be for a sharp image at the stage's origin."""
    tilt_um_per_mm: tuple[float, float] = (0, 0)
    lifts: tuple[Lift, ...] = ()
    orientation: Orientation = Orientation()
    """How the camera is mounted."""

    @field_validator("filter")
    @classmethod
    def _known(cls, name: str | None) -> str | None:
        return name if name is None else preset_named(name)

    def rig(self, pixel_size_um: float | None) -> RigSettings:
        """How Bandwise is to drive it."""
        return RigSettings(
            cfg=CFG,
            filter=FilterSettings(
                device="Filter",
                preset=self.filter,
                settle_ms=self.settle_ms,
                table=list(FILTERS[self.filter].table),
            ),
            triggered=self.triggered,
            saturation=SATURATION,
            pixel_size_um=pixel_size_um,
            blank_um=BLANK_UM,
            limits_um=LIMITS_UM,
            orientation=self.orientation,
            reference_frames=REFERENCE_FRAMES,
            timeout_s=self.timeout_s,
        )
