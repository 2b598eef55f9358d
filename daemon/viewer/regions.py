"""The regions that are drawn on a field, kept as GeoJSON that QuPath imports."""

import json
import threading
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, FiniteFloat, StringConstraints

from bandwise.drivers.atomic import replacing
from bandwise.drivers.exports.palette import class_colours

_saving = threading.Lock()


class Region(BaseModel):
    label: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
    points: list[tuple[FiniteFloat, FiniteFloat]] = Field(min_length=3, max_length=20_000)


class Edit(BaseModel):
    regions: list[Region] = Field(max_length=2000)
    instead_of: list[Region]


def regions_file(field: Path) -> Path:
    return field.parent.parent / "annotations" / f"{field.stem}.geojson"


def read_regions(field: Path) -> list[Region]:
    if not (path := regions_file(field)).exists():
        return []
    try:
        regions = []
        for feature in json.loads(path.read_bytes())["features"]:
            (ring,) = feature["geometry"]["coordinates"]
            label = feature["properties"]["classification"]["name"]
            regions.append(Region(label=label, points=ring[:-1]))
    except (LookupError, TypeError, ValueError):
        raise ValueError(f"{path} has shapes that only QuPath can edit. It still trains.") from None
    return regions


def save_regions(field: Path, edit: Edit, simulated: bool) -> None:
    labels = sorted({region.label for region in edit.regions})
    colours = dict(zip(labels, class_colours(labels), strict=True))
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [[*region.points, region.points[0]]]},
            "properties": {
                "objectType": "annotation",
                "classification": {"name": region.label, "color": colours[region.label]},
                "metadata": {"tissue": "simulated"} if simulated else {},
            },
        }
        for region in edit.regions
    ]
    with _saving:
        if read_regions(field) != edit.instead_of:
            raise ValueError("Another tab has just changed these regions. Draw yours again.")
        if not features:
            regions_file(field).unlink(missing_ok=True)
            return
        with replacing(regions_file(field), overwrite=True) as draft:
            draft.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
