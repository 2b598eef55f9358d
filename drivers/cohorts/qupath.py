"""GeoJSON as QuPath exports it: polygons in the pixels of the full-size image."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.cohorts.documents import is_ignored, read_json, sorted_classes
from bandwise.drivers.cohorts.names import canonical
from bandwise.drivers.cohorts.polygons import Polygon, Polygons

_MASK = "ignore*"  # other starred classes, such as `Region*`, often enclose the annotations
_MAX_OVERHANG = 0.1  # of the image's side; a pen slips over the edge, but not by more
_WITHOUT_AREA = {"Point", "MultiPoint", "LineString", "MultiLineString"}


def read_geojson(path: Path, shape: tuple[int, int]) -> Polygons:
    """Read the classified polygons of a file, and check that they fit an image of `shape`."""
    polygons: list[tuple[str | None, Polygon]] = []
    skipped = 0
    for number, feature in enumerate(_features(path), start=1):
        try:
            name = _class_name(feature)
            masks = _MASK in name.split(": ")
            wanted = masks or (name and not is_ignored(name))
            parts = _polygons(feature["geometry"]) if wanted else []
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
            raise ValueError(
                f"{path}, object {number}: its class or its coordinates are not valid GeoJSON. "
                "Export the annotations from QuPath again."
            ) from None
        skipped += masks or not parts
        polygons += [(None if masks else name, part) for part in parts]
    classes = sorted_classes(path, (name for name, _ in polygons if name))
    _check_extent(path, np.concatenate([ring for _, part in polygons for ring in part]), shape)
    return Polygons(polygons, classes, shape, skipped)


def _features(path: Path) -> list[Any]:
    match read_json(path):
        case {"features": [*features]} | [*features]:
            return features
        case {"geometry": _} as feature:
            return [feature]
    raise ValueError(
        f"{path} holds no GeoJSON features. Export the objects from QuPath as GeoJSON."
    )


def _class_name(feature: Any) -> str:
    """The canonical class, or nothing. A derived class reads as in QuPath: `tumor: positive`."""
    match (feature.get("properties") or {}).get("classification") or None:
        case None:
            return ""
        case {"names": [_, *_] as parts}:
            pass
        case {"name": str(name)} | str(name):
            parts = name.split(": ")
        case _:
            raise ValueError("a classification has no name")
    return ": ".join(map(canonical, parts))


def _polygons(geometry: Any) -> list[Polygon]:
    if geometry is None or geometry["type"] in _WITHOUT_AREA:
        return []
    if geometry["type"] == "GeometryCollection":
        return [polygon for member in geometry["geometries"] for polygon in _polygons(member)]
    coordinates = geometry["coordinates"]
    parts = {"Polygon": [coordinates], "MultiPolygon": coordinates}[geometry["type"]]
    return [[_ring(ring) for ring in rings if ring] for rings in parts if rings and rings[0]]


def _ring(positions: Any) -> NDArray[np.float64]:
    ring = np.array(positions, dtype=np.float64)
    if ring.ndim != 2 or ring.shape[1] < 2 or not np.isfinite(ring).all():
        raise ValueError("a ring is not a list of positions")
    return ring[:, :2]


def _check_extent(path: Path, vertices: NDArray[np.float64], shape: tuple[int, int]) -> None:
    size = np.array(shape[::-1])
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    margin = _MAX_OVERHANG * size
    outside = (low < -margin).any() or (high > size + margin).any()
    in_fractions = (high <= 1).all()
    if outside or in_fractions:
        raise ValueError(
            f"{path} spans x {low[0]:g} to {high[0]:g} and y {low[1]:g} to {high[1]:g}, but the "
            f"image is {size[0]} pixels wide and {size[1]} high. Export annotations that were "
            "drawn on this image, in its pixels."
        )
