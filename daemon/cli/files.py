"""Commands that work on files."""

import sys
import zipfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bandwise.daemon.cli import options as o
from bandwise.daemon.cli.clients import describe_shares
from bandwise.daemon.cli.output import Result, bars
from bandwise.daemon.cli.parallel import parallel


def classify(
    cubes: Annotated[list[Path], Argument(help="Cubes or recorded fields.")],
    model: Annotated[Path, Option(help="A model file.")],
    out: Annotated[Path, Option(help="The folder for the results.")],
    values: o.Values = None,
    white: o.White = None,
    dark: o.Dark = None,
    wavelengths: o.Wavelengths = None,
    pixel_size_um: o.PixelSize = None,
    jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
    overwrite: o.Overwrite = False,
) -> Result:
    """Make maps of cubes."""
    from bandwise.daemon.jobs.classifying import classify_files
    from bandwise.models.storage import load_model

    loaded = load_model(model)
    options = o.cube_options(values, white, dark, wavelengths, pixel_size_um)
    with parallel(jobs, scheduler), bars() as bar:
        results = classify_files(cubes, loaded, out, overwrite, options, bar("Classifying"))
    failed = [result for result in results if "error" in result]
    for result in failed:
        print(f"Error: {result['error']}", file=sys.stderr)
    lines = [f"{r['path']}: {describe_shares(r['pixels'])}" for r in results if "error" not in r]
    lines += [f"Classified {len(lines)} of {len(results)}.", f"Model: {loaded.card.verdict}"]
    code = 0 if not failed else 2 if all(result["bad_input"] for result in failed) else 1
    data = {"cubes": results, "classes": loaded.classes, "verdict": loaded.card.verdict}
    return Result(data, "\n".join(lines), code)


def info(
    path: Annotated[Path, Argument(help="A cube, a recorded field or a model.")],
    values: o.Values = None,
    white: o.White = None,
    dark: o.Dark = None,
    wavelengths: o.Wavelengths = None,
    pixel_size_um: o.PixelSize = None,
) -> Result:
    """Describe a file."""
    from bandwise.daemon.jobs.describing import describe_cube, describe_model
    from bandwise.drivers.cubes.opening import open_cube
    from bandwise.models.storage import load_model

    if path.suffix == ".model" or zipfile.is_zipfile(path):
        return Result(*describe_model(load_model(path)))
    options = o.cube_options(values, white, dark, wavelengths, pixel_size_um)
    return Result(*describe_cube(open_cube(path, **options)))
