"""`bandwise info`: facts for a program, and the same in words."""

from typing import TYPE_CHECKING, Any

from bandwise.drivers.cubes.cube import Cube
from bandwise.models.maps import count_pixels

if TYPE_CHECKING:  # describing a cube does without pydantic
    from bandwise.models.model import Model

Description = tuple[dict[str, Any], str]


def describe_model(model: "Model") -> Description:
    from bandwise.models.architecture.model import ArchitectureModel

    card = model.card
    needed = model.wavelengths_nm[model.bands].tolist()
    facts = card.model_dump(mode="json") | {
        "kind": "model",
        "validated": card.strong is not None,
        "beats_chance": card.beats_chance,
        "verdict": card.verdict,
        "wavelengths_nm": model.wavelengths_nm.tolist(),
        "needs_nm": needed,
        "exposures": len(needed),
        "features": len(model.weights),
    }
    backbone = []
    if isinstance(model, ArchitectureModel):
        reader = model.reader
        spectral = len(model.weights) * (card.recipe.features == "both")
        facts["features"] = len(reader.probe) + spectral
        facts["backbone"] = {"name": reader.backbone, "sha256": reader.sha256}
        backbone = [f"Backbone: {reader.backbone} (SHA-256 {reader.sha256[:12]})"]
    listed = f": {_list(needed)}{' nm' * bool(model.pooling)}" if len(needed) <= 12 else ""
    lines = [
        f"Classes: {', '.join(card.classes)}",
        f"Trained on: {card.trained_on} ({card.patients} patients{', simulated' * card.simulated})",
        f"Features: {facts['features']} ({card.recipe.features}), {card.recipe.classifier}",
        *backbone,
        f"Bands: {len(needed)} of {len(model.wavelengths_nm)}{listed}",
        card.verdict,
    ]
    return facts, "\n".join(lines)


def describe_cube(cube: Cube) -> Description:
    grid_nm = cube.wavelengths_nm.tolist()
    bands, rows, columns = cube.shape
    facts: dict[str, Any] = {
        "kind": "cube",
        "shape": cube.shape,
        "wavelengths_nm": grid_nm,
        "values": cube.values,
        "pixel_size_um": cube.pixel_size_um,
        "simulated": cube.simulated,
        "status": cube.status,
    }
    listed = _list(grid_nm) if bands <= 12 else f"{grid_nm[0]:g} to {grid_nm[-1]:g}"
    lines = [
        f"{bands} bands of {rows} x {columns} pixels{', simulated' * cube.simulated}",
        f"Wavelengths: {listed or 'no'} nm",
        f"Values: {cube.values or 'not stated; pass --values, or --white and --dark'}",
        f"Pixel size: {f'{cube.pixel_size_um:g} um' if cube.pixel_size_um else 'not stated'}",
    ]
    if (cube.path / "calibration").is_dir():
        from bandwise.drivers.runs.field import read_field

        field = read_field(cube.path)
        found = field.read_map()
        facts |= field.info.model_dump(mode="json") | {
            "kind": "run",
            "reason": field.reason,
            "exposures_ms": field.exposures_ms.tolist(),
            "model": found and found.model,
            "pixels": found and count_pixels(found.classes, found.labels, found.status),
        }
        lines.append(f"Field {field.info.id}: {field.status}. {field.reason}".strip())
        if found:
            lines.append(f"Map: by {found.model.get('name')}. {found.model.get('verdict')}")
    return facts, "\n".join(lines)


def _list(numbers: list[float]) -> str:
    return ", ".join(f"{number:g}" for number in numbers)
