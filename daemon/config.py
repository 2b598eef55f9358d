"""The station's configuration file."""

import tomllib
from ipaddress import IPv4Address
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from bandwise.daemon.errors import explain
from bandwise.drivers.rig.settings import LocalPath, Orientation, RigSettings, Settings
from bandwise.simulators.settings import DEFAULT_GRID_NM, SimulatorSettings

MOST_BANDS = 1024
WINDOWS_PATHS = r"a Windows path goes in single quotes, like 'C:\data'"


class Range(Settings):
    start: float
    stop: float
    step: float = Field(ge=0.01)

    def values(self) -> list[float]:
        if self.stop < self.start:
            raise ValueError("stop is below start")
        count = int(min((self.stop - self.start) / self.step + 1e-9, MOST_BANDS)) + 1
        return [round(self.start + i * self.step, 6) for i in range(count)]


def _expand(given: Any) -> Any:
    return Range.model_validate(given).values() if isinstance(given, dict) else given


class Network(Settings):
    host: IPv4Address = IPv4Address("127.0.0.1")
    commands_port: int = Field(0, ge=0, le=65535)
    """0 takes any free port."""
    events_port: int = Field(0, ge=0, le=65535)
    viewer_port: int = Field(0, ge=0, le=65535)
    keys: LocalPath | None = None
    """The folder that `bandwise keys` fills. With it, both sockets admit only listed keys."""

    @model_validator(mode="after")
    def _keyed_beyond_loopback(self) -> Self:
        if not self.host.is_loopback and not self.keys:
            raise ValueError(
                'a host beyond loopback needs keys: add keys = "keys", and run `bandwise keys`'
            )
        return self


class Config(Settings):
    folder: LocalPath = Field(Path("bandwise-runs"), validate_default=True)
    """Holds `fields`, `scans`, `calibrations`, `models` and `logs`."""
    model: LocalPath | None = None
    wavelengths_nm: Annotated[
        tuple[Annotated[float, Field(ge=150, le=3000)], ...],
        BeforeValidator(_expand),
        Field(min_length=1, max_length=MOST_BANDS),
    ] = DEFAULT_GRID_NM
    rig: RigSettings | None = None
    simulator: SimulatorSettings | None = None
    viewer: bool = True
    network: Network = Network()

    @property
    def orientation(self) -> Orientation:
        microscope = self.rig or self.simulator
        assert microscope
        return microscope.orientation

    @field_validator("folder")
    @classmethod
    def _unescaped(cls, folder: Path) -> Path:
        """In double quotes, TOML reads the backslash of many a Windows path as an escape."""
        if any(character < " " for character in str(folder)):
            raise ValueError(WINDOWS_PATHS)
        return folder

    @field_validator("wavelengths_nm")
    @classmethod
    def _ascending(cls, wavelengths_nm: tuple[float, ...]) -> tuple[float, ...]:
        for shorter, longer in pairwise(sorted(wavelengths_nm)):
            if shorter == longer:
                raise ValueError(f"{shorter:g} is listed twice")
        return tuple(sorted(wavelengths_nm))

    @model_validator(mode="after")
    def _one_microscope(self) -> Self:
        if (self.rig is None) == (self.simulator is None):
            raise ValueError("give either a [rig] table or a [simulator] table")
        return self

    def outside_model(self, name: str) -> Path | None:
        """The configured model can be chosen by name too, unless `models/` has one of that name."""
        if self.model and self.model.name == name and not (self.folder / "models" / name).exists():
            return self.model
        return None


def load_config(path: Path) -> Config:
    """Paths in the file are relative to it."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        return Config.model_validate(tomllib.loads(text), context=path.parent)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        hint = f"; {WINDOWS_PATHS}" if "\\" in text else ""
        raise ValueError(f"{path} is not valid TOML: {error}{hint}.") from None
    except ValidationError as error:
        raise ValueError(f"{path}: {explain(error)}") from None
