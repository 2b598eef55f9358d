"""`bandwise classify`: one folder of results for each cube."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray

from bandwise.daemon.errors import BAD_INPUT, explain
from bandwise.drivers.atomic import replacing
from bandwise.drivers.cubes.cube import Cube
from bandwise.drivers.cubes.opening import open_cube
from bandwise.drivers.exports.overlay import write_overlay
from bandwise.models.colour import colour_bands, true_colour
from bandwise.models.cubes import strips
from bandwise.models.maps import count_pixels
from bandwise.models.model import Model

OVERLAY_PX = 4096  # a larger field is drawn at a fraction of its size


def classify_files(
    paths: Sequence[Path],
    model: Model,
    out: Path,
    overwrite: bool,
    options: dict[str, Any],
    progress: Callable[[int, int], None],
) -> list[dict[str, Any]]:
    """A cube that cannot be classified gets an `error`, and does not stop the others."""
    tasks = (
        delayed(_classify_file)(path.absolute(), model, out.absolute() / name, overwrite, options)
        for path, name in zip(paths, _distinct_names(paths), strict=True)
    )
    results: list[dict[str, Any]] = []
    for result in Parallel(return_as="generator", prefer="threads")(tasks):
        results.append(result)
        progress(len(results), len(paths))
    return results


def _distinct_names(paths: Sequence[Path]) -> list[str]:
    """Scanners often give every cube the same name, in a folder of its own."""
    stems = [path.resolve().stem.removesuffix(".ome") for path in paths]
    counts, names, taken = Counter(stem.casefold() for stem in stems), [], set()
    for path, stem in zip(paths, stems, strict=True):
        name = stem if counts[stem.casefold()] == 1 else f"{path.resolve().parent.name}-{stem}"
        while name.casefold() in taken:
            name += "+"
        names.append(name)
        taken.add(name.casefold())
    return names


def _classify_file(
    path: Path, model: Model, out: Path, overwrite: bool, options: dict[str, Any]
) -> dict[str, Any]:
    try:
        cube = open_cube(path, **options)
        with replacing(out.with_name(f"{out.name}.png"), overwrite=overwrite) as draft:
            labels, status = np.empty(cube.shape[1:], np.int8), np.empty(cube.shape[1:], np.uint8)
            for rows, part in model.classify_strips(cube):
                labels[rows], status[rows] = part.labels, part.status
            step = -(-max(labels.shape) // OVERLAY_PX)
            planes = labels[::step, ::step], status[::step, ::step]
            size_um = cube.pixel_size_um and cube.pixel_size_um * step
            write_overlay(
                draft, picture(cube, step), model.classes, planes, size_um, [model.card.verdict]
            )
    except (*BAD_INPUT, OSError) as error:
        return {
            "cube": str(path),
            "error": explain(error),
            "bad_input": isinstance(error, BAD_INPUT),
        }
    return {
        "cube": str(path),
        "path": str(out),
        "pixels": count_pixels(model.classes, labels, status),
    }


def picture(cube: Cube, step: int) -> NDArray[np.uint8]:
    """True colour, of every `step`th row and column."""
    bands = colour_bands(cube.wavelengths_nm)
    parts = []
    for strip in strips(cube.shape[1], len(bands) * cube.shape[2]):
        sampled = cube.transmittance(bands, strip.rows)[:, -strip.rows.start % step :: step, ::step]
        parts.append(true_colour(sampled, cube.wavelengths_nm[bands]))
    return np.concatenate(parts)
