"""Position lists as Micro-Manager saves them, and useq-schema's sequences."""

import re
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pydantic_core
import useq
import yaml
from pydantic import ValidationError

MOST_BYTES = 200_000_000
MOST_YAML_BYTES = 5_000_000
# As Create Grid and the plate tool name their tiles. A case number, such as S2024_001, is not one.
_TILE = re.compile(r"(.*Pos(?:-\d+)?)[-_]?\d{3}_\d{3}|(.+)-Site_\d+")


class Place(NamedTuple):
    specimen: str
    x_um: float
    y_um: float


def read_positions(path: Path, field_um: tuple[float, float], most: int) -> list[Place]:
    """The middle of each field. Grids are laid out for fields of `field_um`, along x and y.

    Heights are left out: they may be another device's, and a scan finds its own.
    """
    document = _parse(path)
    try:
        keys = {key.lower() for key in document} if isinstance(document, dict) else set()
        listed = keys & {"map", "positions"}
        found = _micro_manager(_lowered(document)) if listed else _useq(document, field_um, most)
        places = list(islice(found, most + 1))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(str(part) for part in first["loc"][:2]) or "its content"
        raise ValueError(f"{path} is not a useq sequence: {where}: {first['msg']}.") from None
    except ValueError as error:
        raise ValueError(f"{path}: {str(error).rstrip('.')}.") from None
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError) as error:
        lack = f" It lacks {error}." if isinstance(error, KeyError) else ""
        raise ValueError(
            f"{path} is neither a Micro-Manager position list nor a useq sequence.{lack}"
        ) from None
    if not 0 < len(places) <= most:
        raise ValueError(f"{path} has {f'over {most:,}' if places else 'no'} positions.")
    return places


def _parse(path: Path) -> Any:
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    if path.stat().st_size > (limit := MOST_YAML_BYTES if is_yaml else MOST_BYTES):
        raise ValueError(f"{path} is over {limit:,} bytes, which is too long for a position list.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        return yaml.safe_load(text) if is_yaml else pydantic_core.from_json(text)
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (RecursionError, ValueError, yaml.YAMLError) as error:
        raise ValueError(f"{path} is not valid {'YAML' if is_yaml else 'JSON'}: {error}") from None


def _lowered(node: Any) -> Any:
    """With keys in lower case, and each typed entry of a property map as its plain value."""
    if isinstance(node, list):
        return [_lowered(item) for item in node]
    if not isinstance(node, dict):
        return node
    entries = {key.lower(): _lowered(value) for key, value in node.items()}
    return entries.get("scalar", entries.get("array")) if "type" in entries else entries


def _micro_manager(document: dict[str, Any]) -> Iterator[Place]:
    """Version 2.0 saves a property map; 1.4 has a layout of its own."""
    modern = "map" in document
    for index, entry in enumerate(
        document["map"]["stagepositions"] if modern else document["positions"]
    ):
        if modern:
            stages = {d["device"]: d["position_um"] for d in entry["devicepositions"]}
            stages = {name: axes for name, axes in stages.items() if len(axes) == 2}
        else:
            stages = {
                d["device"]: (d["x"], d["y"]) for d in entry["devices"] if int(d["axes"]) == 2
            }
        label = str(entry.get("label") or "").strip() or f"Pos{index}"
        default = entry.get("defaultxystage" if modern else "default_xy_stage")
        if default not in stages and len(stages) != 1:
            raise ValueError(f"position {label!r} has {len(stages)} XY stages, and needs one")
        x_um, y_um = stages.get(default) or next(iter(stages.values()))
        tile = _TILE.fullmatch(label)
        yield Place(tile[1] or tile[2] if tile else label, float(x_um), float(y_um))


def _useq(document: Any, field_um: tuple[float, float], most: int) -> Iterator[Place]:
    """A whole sequence, or only its list of positions."""
    document = {"stage_positions": document} if isinstance(document, list) else document
    with warnings.catch_warnings(action="ignore"):
        sequence = useq.MDASequence.model_validate(document)
    _refuse_unknown_keys(document, sequence)
    stops: Any = sequence.stage_positions or [useq.Position()] * bool(sequence.grid_plan)
    if isinstance(stops, useq.WellPlatePlan):
        stops = _sites(stops, field_um, most)
    for index, stop in enumerate(stops):
        name = (stop.name or "").strip() or f"Pos{index}"
        grid = (stop.sequence and stop.sequence.grid_plan) or sequence.grid_plan
        if grid is None or grid.is_relative:
            if stop.x is None or stop.y is None:
                raise ValueError(f"position {name!r} needs an x and a y")
            x_um, y_um = stop.x, stop.y
        else:
            x_um = y_um = 0
        if grid is None:
            yield Place(name, x_um, y_um)
            continue
        _lay_out(grid, field_um, most, name)
        yield from (Place(name, x_um + (at.x or 0), y_um + (at.y or 0)) for at in grid)


def _sites(plate: useq.WellPlatePlan, field_um: tuple[float, float], most: int) -> Iterator[Any]:
    """Each is named for its well, which is the specimen."""
    offsets: Any = plate.well_points_plan
    if isinstance(offsets, useq.RelativePosition):
        offsets = [offsets]
    else:
        _lay_out(offsets, field_um, most, "each well")
    for well in plate.selected_well_positions:
        yield from ((well + offset).model_copy(update={"name": well.name}) for offset in offsets)


def _lay_out(grid: Any, field_um: tuple[float, float], most: int, name: str) -> None:
    grid.fov_width, grid.fov_height = field_um
    if not 0 < grid.num_positions() <= most:
        raise ValueError(f"the grid of {name!r} must have from 1 to {most:,} positions")


def _refuse_unknown_keys(given: Any, parsed: Any) -> None:
    """useq ignores them, so a misspelt `grid_plan` would leave most of a specimen unscanned."""
    if isinstance(given, list) and isinstance(parsed, tuple):
        for pair in zip(given, parsed, strict=False):
            _refuse_unknown_keys(*pair)
    elif isinstance(given, dict) and hasattr(type(parsed), "model_fields"):
        for key, value in given.items():
            if key not in type(parsed).model_fields:
                raise ValueError(
                    f"useq would ignore {key!r}. Check its spelling, and the values beside it"
                )
            if key in ("stage_positions", "sequence", "grid_plan", "well_points_plan"):
                _refuse_unknown_keys(value, getattr(parsed, key))
