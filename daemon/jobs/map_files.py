"""A map as the files that other tools read: OME-TIFF, a PNG overlay and GeoJSON."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandwise.daemon.jobs.pictures import picture, picture_step, thinned
from bandwise.daemon.protocol import ModelSummary
from bandwise.drivers.cubes.cube import Cube
from bandwise.drivers.cubes.opening import open_cube
from bandwise.drivers.exports.areas import AreaTable
from bandwise.drivers.exports.overlay import write_overlay
from bandwise.drivers.exports.rasters import Heading, Raster, create_ome_tiff, describe
from bandwise.drivers.exports.regions import MOST_RUNS, count_runs, write_regions
from bandwise.drivers.exports.targets import refuse_inputs, replacing_together
from bandwise.models.cubes import require_complete
from bandwise.models.maps import STATUS_NAMES, count_pixels

FEW_PX = 1000  # dust on bare glass is unfamiliar too
ENDINGS = {"map": ".map.ome.tif", "overlay": ".overlay.png", "regions": ".regions.geojson"}


class Part(NamedTuple):
    """Some rows of a map."""

    rows: slice
    labels: NDArray[np.int8]
    status: NDArray[np.uint8]
    probability: NDArray[np.uint8]


def field_name(path: Path) -> str:
    return path.resolve().stem.removesuffix(".ome")


def export_stored_map(field: Path, out: Path, overwrite: bool = False) -> dict[str, Any]:
    """Export the map that a recorded field got when it was taken, as `classify` would."""
    from bandwise.drivers.runs.field import CALIBRATION, read_field  # tensorstore is slow to import

    cube = open_cube(field)
    require_complete(cube)
    if not (field / CALIBRATION).is_dir() or not (stored := read_field(field).read_map()):
        raise ValueError(f"{field} holds no map. Make one with `bandwise classify`.")
    name = field_name(field)
    table = AreaTable(out)
    maker = ModelSummary.model_validate(stored.model)
    whole = Part(slice(0, cube.shape[1]), stored.labels, stored.status, stored.probability)
    result = export_map(cube, maker, [whole], out / name, overwrite, name in table)
    table.update([result])
    return result | {"areas": str(table.path)}


def export_map(
    cube: Cube,
    maker: ModelSummary,
    parts: Iterable[Part],
    stem: Path,
    overwrite: bool,
    listed: bool,
) -> dict[str, Any]:
    """Write all the files of a map, or none, and give the facts for the table of areas.

    `listed` says that the table already has a field of this name.
    """
    files = {kind: stem.with_name(stem.name + ending) for kind, ending in ENDINGS.items()}
    refuse_inputs([*files.values()], [cube.path])
    if listed and not overwrite:
        raise FileExistsError(
            f"{stem.parent} already has results for {stem.name}. Pass --overwrite to replace them."
        )
    simulated = cube.simulated or maker.simulated
    description = describe("map", simulated, f"Model {maker.name}: {maker.verdict}")
    with replacing_together([*files.values()], overwrite) as (tiff, png, geojson):
        raster = create_ome_tiff(tiff, _heading(cube, maker.classes, description), np.uint8)
        step = picture_step(cube)
        pixels, runs, planes = _fill(raster, parts, maker.classes, step)
        size_um = cube.pixel_size_um and cube.pixel_size_um * step
        notes = ["Simulated."] * simulated + [maker.verdict]
        write_overlay(png, picture(cube), maker.classes, planes, size_um, notes)
        warnings = []
        if pixels["status"]["unfamiliar"] > pixels["status"]["tissue"] + FEW_PX:
            warnings.append(
                f"Most of the tissue in {cube.path} is unlike any in training, and has no class. "
                "Check its pixel size and stain, or train on more patients."
            )
        if runs.sum() > MOST_RUNS:
            warnings.append(
                f"The map of {cube.path} is too speckled to outline, so it has no regions."
            )
            runs = runs[:0]
        description = " ".join([description, *warnings])
        labels = partial(raster.read, 0)
        write_regions(geojson, maker.classes, labels, runs, cube.shape[2], description)
    return {
        "cube": str(cube.path),
        "field": stem.name,
        **{kind: str(path) for kind, path in files.items()},
        "pixels": pixels,
        "pixel_size_um": cube.pixel_size_um,
        "simulated": simulated,
        "model": maker.name,
        "verdict": maker.verdict,
        "warning": " ".join(warnings) or None,
    }


def _heading(cube: Cube, classes: tuple[str, ...], description: str) -> Heading:
    def key(names: Iterable[str]) -> str:
        return ", ".join(f"{value} = {name}" for value, name in enumerate(names))

    return Heading(
        channels=["labels", "status", *(f"probability of {name}" for name in classes)],
        shape=cube.shape[1:],
        description=f"{description} Labels: {key(['no class', *classes])}. "
        f"Status: {key(STATUS_NAMES)}. Probability: 255 is certain.",
        pixel_size_um=cube.pixel_size_um,
    )


def _fill(
    raster: Raster, parts: Iterable[Part], classes: tuple[str, ...], step: int
) -> tuple[dict[str, dict[str, int]], NDArray[np.intp], tuple[NDArray[Any], NDArray[Any]]]:
    """Store the map. Gives its counts, each row's runs, and the overlay's labels and status."""
    pixels = defaultdict[str, Counter[str]](Counter)
    runs = []
    labels = []
    status = []
    for part in parts:
        from_one = (part.labels + 1).view(np.uint8)  # viewers draw label 0 as clear
        raster.write(part.rows, [from_one, part.status, *part.probability])
        runs.append(count_runs(from_one))
        labels.append(part.labels[thinned(part.rows, step)].copy())
        status.append(part.status[thinned(part.rows, step)].copy())
        for kind, counts in count_pixels(classes, part.labels, part.status).items():
            pixels[kind].update(counts)
    totals = {kind: dict(counts) for kind, counts in pixels.items()}
    return totals, np.concatenate(runs), (np.concatenate(labels), np.concatenate(status))
