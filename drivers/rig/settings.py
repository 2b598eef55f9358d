"""A rig, described as data."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, model_validator

if TYPE_CHECKING:
    from numpy.typing import NDArray


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or "", path.expanduser()).absolute()


LocalPath = Annotated[Path, AfterValidator(_beside_the_file)]
"""Relative to the folder that is given as the validation context."""


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


PRESETS: dict[str, dict[str, Any]] = {
    # A VariSpec that loses a status reply hangs its read-back for ever.
    "varispec": {"read_back": False},
    "kurios": {
        "whole": True,
        "ready": {"Status": "Ready"},
        "dark": {"Bandwidth": "Black"},
        "passband": ["Bandwidth"],
    },
    "vf-5": {"settle_ms": 100},
    "varia": {"settle_ms": 200, "passband": ["Bandwidth (nm)"]},
    "monochromator": {"settle_ms": 100},
    "shamrock": {"property": "Centre wavelength", "settle_ms": 500},
    "aotf": {"property": "Frequency (MHz)", "settle_ms": 5, "interpolate": True},
    "wheel": {"property": "State", "settle_ms": 100},
}
NEED_A_TABLE = ("aotf", "wheel")


def preset_named(name: str) -> str:
    if (preset := name.strip().lower()) not in PRESETS:
        raise ValueError(f"preset must be one of {', '.join(PRESETS)}")
    return preset


class FilterSettings(Settings):
    device: str
    preset: str | None = None
    property: str = "Wavelength"
    settle_ms: float = Field(50, ge=0, le=10_000)
    """Waited after every change, whatever the device says of being busy."""
    read_back: bool = True
    whole: bool = False
    """Whether it drops fractions. A property of integer type is known to."""
    dark: dict[str, str] = {}
    """Properties and the values at which the filter passes no light."""
    passband: list[str] = []
    """Other properties that shape the light, and so belong to a calibration."""
    ready: dict[str, str] = {}
    """Properties and the values that they take once the filter is warm."""
    warm_up_s: float = Field(600, ge=0, le=3600)
    table: list[tuple[float, float]] = []
    """Wavelengths in nm with the property's value for each, if that is not the wavelength."""
    interpolate: bool = False

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("preset") is None:
            return given
        preset = preset_named(str(given["preset"]))
        return PRESETS[preset] | given | {"preset": preset}

    @model_validator(mode="after")
    def _check_table(self) -> Self:
        if self.preset in NEED_A_TABLE and "table" not in self.model_fields_set:
            raise ValueError(f"this preset needs table = [[nm, {self.property}], ...]")
        if any(len(set(column)) < len(column) for column in zip(*self.table, strict=True)):
            raise ValueError("table repeats a wavelength or a value")
        return self


class Orientation(Settings):
    """What turns a frame so that its columns run along the stage's x and its rows along its y."""

    transpose: bool = False
    """Done first."""
    flip_x: bool = False
    flip_y: bool = False

    def upright(self, frame: "NDArray[Any]") -> "NDArray[Any]":
        """Rows and columns are the first two axes."""
        turned = frame.swapaxes(0, 1) if self.transpose else frame
        return turned[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]

    def on_stage(self, right: float, down: float) -> tuple[float, float]:
        """A step across a frame, along the stage's x and y."""
        x, y = (down, right) if self.transpose else (right, down)
        return -x if self.flip_x else x, -y if self.flip_y else y

    def shape(self, frame_shape: tuple[int, int]) -> tuple[int, int]:
        return frame_shape[::-1] if self.transpose else frame_shape


Span = Annotated[tuple[float, float], AfterValidator(lambda ends: tuple(sorted(ends)))]


class Limits(Settings):
    """How far the motors may go, in micrometres. Micro-Manager's core does not tell."""

    x: Span
    y: Span
    z: Span

    def check(self, position_um: tuple[float, float] | None, focus_um: float | None = None) -> None:
        for axis, um in zip("xyz", (*(position_um or (None, None)), focus_um), strict=True):
            low, high = getattr(self, axis)
            if um is not None and not low <= um <= high:
                raise ValueError(
                    f"{axis} = {um:g} um is outside the stage's limits, {low:g} to {high:g} um."
                )


class RigSettings(Settings):
    """The camera, shutter and stages are those that the .cfg gives Micro-Manager's core."""

    cfg: LocalPath
    adapters: LocalPath | None = None
    """Micro-Manager's folder, if pymmcore-plus does not find it by itself."""
    filter: FilterSettings
    shutter_ms: float = Field(0, ge=0, le=10_000)
    """From opening or closing the shutter to steady light or dark."""
    saturation: int | None = Field(None, ge=16, le=65535)
    """In counts. By default, the full scale of the camera's bit depth."""
    pixel_size_um: float | None = Field(None, gt=0)
    """By default, that of Micro-Manager's current pixel size configuration."""
    objective: str | None = None
    """The label of a motorised nosepiece."""
    blank_um: tuple[float, float] | None = None
    """A stage position with bare glass. Without one, calibration uses the field in view."""
    limits_um: Limits | None = None
    """No move goes beyond them. A scan needs them."""
    orientation: Orientation = Orientation()
    focus_range_um: float = Field(50, gt=0, le=2000)
    """How far autofocus searches, each way."""
    reference_frames: int = Field(8, ge=1, le=256)
    timeout_s: float = Field(5, ge=0.1, le=600)
    """How long a device may stay busy or silent."""
    load_s: float = Field(120, ge=0.1, le=3600)
    """How long all the devices together may take to load."""
    triggered: bool = False
    """Whether the camera's trigger output steps the filter through a sequence."""
