"""`bandwise scan`."""

import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from bandwise import daemon
from bandwise.daemon.cli.clients import follow
from bandwise.daemon.cli.options import Bands, Station
from bandwise.daemon.cli.output import Result, bars

if TYPE_CHECKING:
    from bandwise.daemon.protocol import ScanSummary

NAMED_FIELDS = 3


def scan(
    positions: Annotated[
        Path | None, Argument(help="A Micro-Manager position list, or a useq sequence.")
    ] = None,
    rectangle: Annotated[
        str | None, Option(metavar="X,Y,X,Y", help="Two opposite corners on the stage, in um.")
    ] = None,
    core_um: Annotated[
        float | None, Option(help="Each position is the middle of a core this wide.")
    ] = None,
    resume: Annotated[str | None, Option(metavar="SCAN", help="Go on with this scan.")] = None,
    bands: Bands = "all",
    specimen: Annotated[str, Option(help="It is all one specimen, of this name.")] = "",
    patient: Annotated[str, Option(help="A code, recorded with each field.")] = "",
    station: Station = None,
) -> Result:
    """Find the tissue on a slide, acquire it in focus, and join it into a mosaic."""
    from bandwise.daemon import protocol as p

    if [positions, rectangle, resume].count(None) != 2:
        raise ValueError("Give one of: a position list, --rectangle, or --resume.")
    if resume is not None and (bands != "all" or specimen or patient):
        raise ValueError("A resumed scan keeps the options that it began with. Leave them out.")
    if core_um is not None and not (positions and core_um > 0):
        raise ValueError("--core-um takes a width above 0, and goes with a position list.")
    corners_um = [] if rectangle is None else [_corners(rectangle)]
    with daemon.Client(station) as client, bars(timed=False) as bar:
        command: p.Work = p.Resume(scan=Path(resume or "").name)
        if resume is None:
            specimens = (
                client.specimens(positions, core_um, specimen)
                if positions
                else [p.Specimen(name=specimen, rectangles_um=corners_um)]
            )
            command = p.Scan(specimens=specimens, bands=bands, patient=patient)
        (done,) = (event for event in follow(client, command, bar) if isinstance(event, p.Done))
    summary = done.scan and done.scan.summary
    data: dict[str, Any] = summary.model_dump(mode="json") if summary else {}
    lines = [describe_scan(summary)] if summary else [done.reason]
    if done.status != "complete" and done.scan:
        data["scan"] = done.scan.scan
        lines.append(f"Scan {done.status}. To go on: bandwise scan --resume {done.scan.scan}")
    data |= {"status": done.status, "reason": data.get("reason") or done.reason}
    return Result(data, "\n".join(lines), int(done.status != "complete"))


def describe_scan(summary: "ScanSummary") -> str:
    lines = [f"Scan {summary.scan}{', simulated' * summary.simulated}: {summary.path}"]
    for specimen in summary.specimens:
        counts = ", ".join(f"{n} {outcome}" for outcome, n in specimen.positions.items() if n)
        lines.append(f"{specimen.name or 'Specimen'}: {counts}")
        rest = [(name, mm2) for name, mm2 in specimen.no_class_mm2.items() if mm2]
        if areas := [*specimen.classes_mm2.items(), *rest]:
            lines.append("  " + ", ".join(f"{name} {mm2:.4g} mm2" for name, mm2 in areas))
        for finding in specimen.suspicious[:NAMED_FIELDS]:
            place = "x {:.0f}, y {:.0f} um".format(*finding.position_um)
            found = f"{finding.area_mm2:.4g} mm2 of {summary.suspected}"
            lines.append(f"  {found} in field {finding.field}, at {place}")
    lines.append(f"Model: {summary.model.verdict}" if summary.model else "No model.")
    return "\n".join([*lines, summary.reason]).strip()


def _corners(text: str) -> tuple[float, float, float, float]:
    with suppress(ValueError):
        left, top, right, bottom = map(float, re.split(r"\s*[,;\s]\s*", text.strip()))
        return left, top, right, bottom
    raise ValueError(f"--rectangle must be four numbers, like -500,-500,2000,1500, not {text!r}.")
