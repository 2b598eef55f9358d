"""OME-Zarr 0.4 and 0.5 images that other programs wrote."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorstore as ts
from numpy.typing import NDArray

from bandwise.drivers.cubes import metadata
from bandwise.drivers.cubes.decoding import decoding
from bandwise.drivers.cubes.stack import Stack
from bandwise.drivers.runs.field import read_field

_AXES = {"c": "channels", "t": "time points", "z": "focal planes"}


def read_zarr(path: Path, *, with_wavelengths: bool = True) -> Stack:
    """Describe a field that we recorded, or the full resolution of any other image."""
    try:
        driver, attributes = _attributes(path)
        if "bandwise" not in attributes:
            return _read_image(path, driver, attributes.get("ome", attributes), with_wavelengths)
    except (AttributeError, LookupError, OSError, TypeError, UnicodeError, json.JSONDecodeError):
        raise ValueError(
            f"{path} is not an OME-Zarr 0.4 or 0.5 image, or its metadata is damaged. "
            "Of a plate or a collection, give the folder of one image."
        ) from None
    return read_field(path).stack()


def _attributes(group: Path) -> tuple[str, dict[str, Any]]:
    """The tensorstore driver for a group's arrays, and the group's attributes."""
    if (group / "zarr.json").exists():
        return "zarr3", json.loads((group / "zarr.json").read_bytes())["attributes"]
    return "zarr", json.loads((group / ".zattrs").read_bytes())


def _read_image(path: Path, driver: str, ome: dict[str, Any], with_wavelengths: bool) -> Stack:
    if "bioformats2raw.layout" in ome and not (path / "1").exists():
        return read_zarr(path / "0", with_wavelengths=with_wavelengths)
    image = ome["multiscales"][0]
    axes = image["axes"]
    dataset = image["datasets"][0]
    names = [axis["name"].lower() for axis in axes]
    place = {name: index for index, name in enumerate(names)}
    with decoding(path):
        store = {"driver": "file", "path": f"{(path / dataset['path']).resolve().as_posix()}/"}
        array = ts.open({"driver": driver, "kvstore": store}, read=True).result()
        sizes = dict(zip(names, array.shape, strict=True))
    rows, columns = sizes.pop("y"), sizes.pop("x")
    labels = [channel.get("label", "") for channel in ome.get("omero", {}).get("channels", [])]
    wavelengths_nm = metadata.wavelengths_in(labels) if with_wavelengths else None
    count = math.prod(sizes.values())
    metadata.check_axes(
        path,
        {_AXES.get(name, f"planes along {name}"): size for name, size in sizes.items()},
        wavelengths_known=not with_wavelengths or len(wavelengths_nm or ()) == count,
    )
    array = array.transpose([place[name] for name in (*sizes, "y", "x")])
    bands = array[tuple(slice(None) if size > 1 else 0 for size in sizes.values())]
    bands = bands if count > 1 else bands[None]

    def read(planes: Sequence[int], strip: range) -> NDArray[Any]:
        with decoding(path):
            part = bands[np.array(planes, int), strip.start : strip.start + len(strip)]
            return np.asarray(part.read().result())

    steps = [*dataset["coordinateTransformations"], *image.get("coordinateTransformations", [])]
    width, height = (
        math.prod(step["scale"][place[name]] for step in steps if "scale" in step) for name in "xy"
    )
    return Stack(
        path=path,
        shape=(count, rows, columns),
        read=read,
        wavelengths_nm=wavelengths_nm,
        pixel_size_um=metadata.square_pixel_um(width, height, axes[place["x"]].get("unit", "")),
    )
