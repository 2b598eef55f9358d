"""Commands that work on files."""

import sys
import zipfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bandwise.daemon.cli import options as o
from bandwise.daemon.cli.clients import describe_shares
from bandwise.daemon.cli.output import Result, bars
from bandwise.daemon.cli.parallel import parallel


@o.groups(options=o.cube_options, cores=parallel)
def classify(
    cubes: Annotated[list[Path], Argument(help="Cubes or recorded fields.")],
    model: Annotated[Path, Option(help="A model file.")],
    out: Annotated[Path, Option(help="The folder for the results.")],
    options: dict[str, Any],
    cores: AbstractContextManager[None],
    overwrite: o.Overwrite = False,
) -> Result:
    """Make maps of cubes."""
    from bandwise.daemon.jobs.classifying import classify_files
    from bandwise.models.storage import load_model

    loaded = load_model(model)
    with cores, bars() as bar:
        results = classify_files(cubes, loaded, out, overwrite, options, bar("Classifying"))
    failed = [result for result in results if "error" in result]
    for result in failed:
        print(f"Error: {result['error']}", file=sys.stderr)
    lines = [f"{r['path']}: {describe_shares(r['pixels'])}" for r in results if "error" not in r]
    lines += [f"Classified {len(lines)} of {len(results)}.", f"Model: {loaded.card.verdict}"]
    code = 0 if not failed else 2 if all(result["bad_input"] for result in failed) else 1
    data = {"cubes": results, "classes": loaded.classes, "verdict": loaded.card.verdict}
    return Result(data, "\n".join(lines), code)


@o.groups(options=o.cube_options)
def info(
    path: Annotated[Path, Argument(help="A cube, a recorded field or a model.")],
    options: dict[str, Any],
) -> Result:
    """Describe a file."""
    from bandwise.daemon.jobs.describing import describe_cube, describe_model
    from bandwise.drivers.cubes.opening import open_cube
    from bandwise.models.storage import load_model

    if path.suffix == ".model" or zipfile.is_zipfile(path):
        return Result(*describe_model(load_model(path)))
    return Result(*describe_cube(open_cube(path, **options)))
