"""The metadata of OME-Zarr 0.5 groups, with our own versioned record beside it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict

METADATA = "zarr.json"
PIXELS = "0"  # the array of an image group: there is one resolution


class Record(BaseModel):
    """What we keep under the `bandwise` attribute of a group."""

    model_config = ConfigDict(frozen=True)
    FORMAT: ClassVar[str]
    VERSION: ClassVar[int]

    @classmethod
    def read(cls, group: Path) -> Self:
        if not group.exists():
            raise FileNotFoundError(f"{group} does not exist.")
        wrong = f"{group} is not a Bandwise {cls.FORMAT}"
        try:
            stored = json.loads((group / METADATA).read_bytes())["attributes"]["bandwise"]
            kind = stored["format"]
            version = int(stored["version"])
            if kind == cls.FORMAT and version <= cls.VERSION:
                return cls.model_validate(stored)
        except (FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{wrong}, or its {METADATA} is damaged.") from error
        if kind != cls.FORMAT:
            raise ValueError(f"{wrong} but a {kind}.")
        raise ValueError(
            f"{group} is in {kind} format {version}, and this Bandwise reads up to {cls.VERSION}. "
            "Upgrade Bandwise."
        )


def group_json(ome: dict[str, Any], record: Record | None = None) -> bytes:
    attributes = {"ome": {"version": "0.5", **ome}}
    if record is not None:
        stamp = {"format": record.FORMAT, "version": record.VERSION}
        attributes["bandwise"] = stamp | record.model_dump(mode="json")
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}).encode()


def image(name: str, pixel_size_um: float | None = None) -> dict[str, Any]:
    """OME metadata for one array of (channels, rows, columns)."""
    unit = {"unit": "micrometer"} if pixel_size_um else {}
    axes = [{"name": "c", "type": "channel"}]
    axes += [{"name": axis, "type": "space", **unit} for axis in "yx"]
    scale = {"type": "scale", "scale": [1.0, *[pixel_size_um or 1.0] * 2]}
    dataset = {"path": PIXELS, "coordinateTransformations": [scale]}
    return {"multiscales": [{"name": name, "axes": axes, "datasets": [dataset]}]}


def channels(labels: Sequence[str], maximum: int, shown: int = 0) -> dict[str, Any]:
    """OME metadata that names the channels, and has viewers start with the one `shown`."""
    window = {"min": 0, "max": maximum, "start": 0, "end": maximum}
    entries = [
        {"label": label, "color": "FFFFFF", "window": window, "active": index == shown}
        for index, label in enumerate(labels)
    ]
    return {"omero": {"channels": entries}}
