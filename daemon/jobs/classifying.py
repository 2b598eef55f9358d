"""`bandwise classify`: the files of a map for each cube, and one table of areas for them all."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from joblib import delayed

from bandwise.daemon.attribution import summarise_model
from bandwise.daemon.errors import BAD_INPUT, explain
from bandwise.daemon.jobs.map_files import Part, export_map, field_name
from bandwise.daemon.jobs.threads import in_threads
from bandwise.drivers.cubes.opening import open_cube
from bandwise.drivers.exports.areas import AreaTable
from bandwise.models.model import Model
from bandwise.models.storage import load_model


def classify_files(
    paths: Sequence[Path],
    model_file: Path,
    out: Path,
    overwrite: bool,
    options: dict[str, Any],
    progress: Callable[[int, int], None],
) -> dict[str, Any]:
    """A cube that cannot be classified gets an `error`, and does not stop the others."""
    model = load_model(model_file)
    table = AreaTable(out)
    out = out.absolute()
    task = delayed(_classify_file)
    tasks = (
        task(path.absolute(), options, model, model_file.name, out / name, overwrite, name in table)
        for path, name in zip(paths, _distinct_names(paths), strict=True)
    )
    results: list[dict[str, Any]] = []
    try:
        for result in in_threads(tasks):
            results.append(result)
            progress(len(results), len(paths))
    finally:  # an interrupted batch keeps the rows that it has
        if done := [result for result in results if "error" not in result]:
            table.update(done)
    areas = str(table.path) if done else None
    return {
        "cubes": results,
        "areas": areas,
        "classes": model.classes,
        "verdict": model.card.verdict,
    }


def _distinct_names(paths: Sequence[Path]) -> list[str]:
    """Scanners often give every cube the same name, in a folder of its own."""
    stems = [field_name(path) for path in paths]
    counts = Counter(stem.casefold() for stem in stems)
    names = []
    taken = set()
    for path, stem in zip(paths, stems, strict=True):
        name = stem if counts[stem.casefold()] == 1 else f"{path.resolve().parent.name}-{stem}"
        while name.casefold() in taken:
            name += "+"
        names.append(name)
        taken.add(name.casefold())
    return names


def _classify_file(
    path: Path,
    options: dict[str, Any],
    model: Model,
    model_name: str,
    stem: Path,
    overwrite: bool,
    listed: bool,
) -> dict[str, Any]:
    try:
        cube = open_cube(path, **options)
        maker = summarise_model(model, model_name, cube.pixel_size_um)
        parts = (
            Part(rows, part.labels, part.status, part.probability_bytes())
            for rows, part in model.classify_strips(cube)
        )
        result = export_map(cube, maker, parts, stem, overwrite, listed)
        warnings = filter(None, [model.caveat(cube.pixel_size_um), result["warning"]])
        return result | {"warning": " ".join(warnings) or None}
    except (*BAD_INPUT, OSError, MemoryError) as error:
        return {
            "cube": str(path),
            "error": explain(error),
            "bad_input": isinstance(error, BAD_INPUT),
        }
