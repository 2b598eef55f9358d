"""Commands that work on files."""

import sys
import zipfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from bandwise.daemon.cli import options as o
from bandwise.daemon.cli.clients import describe_shares
from bandwise.daemon.cli.output import Result, bars
from bandwise.daemon.cli.parallel import parallel
from bandwise.daemon.cli.scans import describe_scan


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

    with cores, bars() as bar:
        batch = classify_files(cubes, model, out, overwrite, options, bar("Classifying"))
    failed = [result for result in batch["cubes"] if "error" in result]
    for result in failed:
        print(f"Error: {result['error']}", file=sys.stderr)
    lines = [_report_map(result) for result in batch["cubes"] if "error" not in result]
    lines += [f"Classified {len(lines)} of {len(cubes)} into {out}.", f"Model: {batch['verdict']}"]
    code = 0 if not failed else 2 if all(result["bad_input"] for result in failed) else 1
    return Result(batch, "\n".join(lines), code)


@o.groups(options=o.cube_options)
def convert(
    source: Annotated[Path, Argument(metavar="IN", help="A cube or a recorded field.")],
    out: Annotated[
        Path, Argument(metavar="OUT", help="An .ome.tif, .hdr or .png; with --as map, a folder.")
    ],
    options: dict[str, Any],
    content: Annotated[
        Literal["transmittance", "optical-density", "stains", "map"] | None,
        Option("--as", case_sensitive=False, help="What to write.  [default: transmittance]"),
    ] = None,
    to_wavelengths: Annotated[
        str | None, Option(metavar="NM", help="Resample to 420:730:10, or to 450,550,650.")
    ] = None,
    overwrite: o.Overwrite = False,
) -> Result:
    """Export a cube, its true colour, its stains, or a recorded field's map."""
    to_nm = None if to_wavelengths is None else o.parse_wavelengths(to_wavelengths)
    if content == "map":
        from bandwise.daemon.jobs.map_files import export_stored_map

        if to_nm or any(options.values()):
            raise ValueError("A map is exported as it is stored. Give no option but --overwrite.")
        facts = export_stored_map(source, out, overwrite)
        return Result(facts, f"{_report_map(facts)}\nWrote it to {out}.\nModel: {facts['verdict']}")

    from bandwise.daemon.jobs.converting import convert_cube

    facts = convert_cube(source, out, content, to_nm, overwrite, **options)
    _warn(facts)
    what = facts["content"] + ", simulated" * facts["simulated"]
    return Result(facts, f"Wrote {' and '.join(facts['files'])} ({what}).")


@o.groups(options=o.cube_options)
def info(
    path: Annotated[Path, Argument(help="A cube, a recorded field, a scan or a model.")],
    options: dict[str, Any],
) -> Result:
    """Describe a file."""
    from bandwise.daemon.jobs.describing import describe_cube, describe_model
    from bandwise.drivers.cubes.opening import open_cube

    if (path / "journal.jsonl").is_file():
        from bandwise.daemon.scanning.assembly import Assembly
        from bandwise.daemon.scanning.summary import summarise

        summary = summarise(Assembly(path.resolve()))
        return Result({"kind": "scan"} | summary.model_dump(mode="json"), describe_scan(summary))
    if path.suffix == ".model" or zipfile.is_zipfile(path):
        from bandwise.models.storage import load_model

        return Result(*describe_model(load_model(path)))
    return Result(*describe_cube(open_cube(path, **options)))


def _report_map(facts: dict[str, Any]) -> str:
    _warn(facts)
    mark = " (simulated)" * facts["simulated"]
    return f"{facts['field']}{mark}: {describe_shares(facts['pixels'])}"


def _warn(facts: dict[str, Any]) -> None:
    if facts.get("warning"):
        print(f"Warning: {facts['warning']}", file=sys.stderr)
