"""A field's map, stored as the OME-Zarr labels of its image."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.atomic import replacing
from bandwise.drivers.exports.palette import NOT_TISSUE
from bandwise.drivers.runs.groups import METADATA, PIXELS, Record, channels, group_json, image
from bandwise.drivers.runs.planes import Planes


class _MapRecord(Record):
    FORMAT = "map"
    VERSION = 1

    classes: tuple[str, ...]
    model: dict[str, Any]


@dataclass(frozen=True, eq=False)
class StoredMap:
    """A map and the model that made it."""

    classes: tuple[str, ...]
    labels: NDArray[np.int8]  # index into classes; -1: no class
    status: NDArray[np.uint8]  # 0 tissue, 1 glass, 2 invalid, 3 unfamiliar
    probability: NDArray[np.uint8]  # classes x rows x columns; 255 is certain
    model: dict[str, Any]


def save_map(folder: Path, stored: StoredMap, pixel_size_um: float | None) -> None:
    record = _MapRecord(classes=stored.classes, model=stored.model)
    from_one = (stored.labels + 1).astype(np.uint8)  # viewers draw label 0 as clear
    images = {
        "classes": (from_one[None], _label_names(stored.classes)),
        "status": (stored.status[None], _label_names(NOT_TISSUE)),
        "probability": (stored.probability, channels(stored.classes, 255)),
    }
    with replacing(folder, overwrite=True) as draft:
        for name, (pixels, ome) in images.items():
            planes = Planes.create(draft / name / PIXELS, pixels.shape, np.uint8)
            for index, plane in enumerate(pixels):
                planes[index] = plane
            (draft / name / METADATA).write_bytes(group_json(image(name, pixel_size_um) | ome))
        (draft / METADATA).write_bytes(group_json({"labels": ["classes", "status"]}, record))


def load_map(folder: Path) -> StoredMap:
    record = _MapRecord.read(folder)
    from_one, status, probability = (
        Planes.open(folder / name / PIXELS) for name in ("classes", "status", "probability")
    )
    return StoredMap(
        classes=record.classes,
        labels=from_one[0].astype(np.int8) - np.int8(1),
        status=status[0],
        probability=probability.read(range(len(probability)), range(probability.shape[1])),
        model=record.model,
    )


def _label_names(names: Iterable[str]) -> dict[str, Any]:
    properties = [{"label-value": value, "name": name} for value, name in enumerate(names, 1)]
    return {"image-label": {"properties": properties, "source": {"image": "../../"}}}
