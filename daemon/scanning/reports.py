"""A scan's results as files: the summary, two tables, and each specimen's regions for QuPath."""

import csv
import re
import shutil
from collections.abc import Callable, Iterator

from bandwise.daemon import protocol as p
from bandwise.daemon.scanning.assembly import Assembly
from bandwise.daemon.scanning.summary import area_mm2, ranked, total_pixels
from bandwise.drivers.atomic import replacing
from bandwise.drivers.exports.areas import ENCODING, AreaTable, as_text
from bandwise.drivers.exports.rasters import describe
from bandwise.drivers.exports.regions import write_pieces
from bandwise.drivers.scans.journal import Visit
from bandwise.drivers.scans.mosaic import Bytes

SUMMARY = "summary.json"
FIELDS = "fields.csv"
AREAS = "areas.csv"
REGIONS = "regions"


def withdraw_reports(scan: Assembly) -> None:
    """They would be out of date if the scan went on and was killed."""
    for name in (SUMMARY, FIELDS, AREAS):
        (scan.path / name).unlink(missing_ok=True)
    shutil.rmtree(scan.path / REGIONS, ignore_errors=True)


def write_summary(scan: Assembly, summary: p.ScanSummary) -> None:
    visits = ranked(scan)
    _write_fields(scan, visits)
    AreaTable(scan.path).update([_areas(scan, summary, i, some) for i, some in enumerate(visits)])
    with replacing(scan.path / SUMMARY, overwrite=True) as draft:
        draft.write_text(summary.model_dump_json(indent=1), "utf-8")


def write_regions(
    scan: Assembly, summary: p.ScanSummary, check: Callable[[], None]
) -> p.ScanSummary:
    """Gives the summary with the files named. `check` may raise, to cancel."""

    def pieces(visits: list[Visit]) -> Iterator[tuple[Bytes, int, int]]:
        for visit in visits:
            check()
            if any(visit.pixels[: len(scan.plan.classes)]):
                top, left = scan.tiling.corners[visit.index].tolist()
                codes = scan.mosaic.codes(top, left, scan.plan.field_shape)
                yield codes * scan.tiling.owned(visit.index), top, left

    if not summary.model:
        return summary
    maker = f"Model {summary.model.name}: {summary.model.verdict} {summary.reason}"
    description = describe("map", summary.simulated, maker.strip())
    specimens = []
    visited = zip(summary.specimens, ranked(scan), strict=True)
    for number, (specimen, visits) in enumerate(visited, 1):
        stem = "-".join(re.findall(r"[A-Za-z0-9]+", f"{number} {specimen.name[:60]}"))
        name = f"{REGIONS}/{stem}.geojson"
        with replacing(scan.path / name, overwrite=True) as draft:
            write_pieces(draft, scan.plan.classes, pieces(visits), description)
        specimens.append(specimen.model_copy(update={"regions": name}))
    return summary.model_copy(update={"specimens": specimens})


def _write_fields(scan: Assembly, specimens: list[list[Visit]]) -> None:
    plan = scan.plan
    areas = [as_text(f"{name}_mm2") for name, _ in plan.legend]
    with (
        replacing(scan.path / FIELDS, overwrite=True) as draft,
        draft.open("w", encoding=ENCODING, newline="") as file,
    ):
        table = csv.writer(file)
        table.writerow(
            ["specimen", "field", "x_um", "y_um", "outcome", *areas, "simulated", "reason"]
        )
        for name, visits in zip(plan.specimens, specimens, strict=True):
            table.writerows(
                [
                    *(as_text(name), visit.field, *plan.positions_um[visit.index], visit.outcome),
                    *(area_mm2(plan, pixels) for pixels in visit.pixels),
                    *("simulated" if plan.simulated else "no", visit.reason),
                ]
                for visit in visits
                if visit.outcome != "glass"
            )


def _areas(
    scan: Assembly, summary: p.ScanSummary, index: int, visits: list[Visit]
) -> dict[str, object]:
    classes, no_class = total_pixels(scan.plan, visits)
    verdict = summary.model.verdict if summary.model else ""
    return {
        "field": scan.plan.specimens[index],
        "pixels": {"classes": classes, "status": {"tissue": sum(classes.values())} | no_class},
        "pixel_size_um": scan.plan.pixel_size_um,
        "simulated": summary.simulated,
        "model": summary.model.name if summary.model else "",
        "verdict": f"{verdict} {summary.reason}".strip(),
        "cube": summary.scan,
    }
