"""A scan's results as files: the summary, two tables, and each specimen's regions for QuPath."""

import csv
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from bandwise.daemon import protocol as p
from bandwise.daemon.scanning.assembly import Assembly
from bandwise.daemon.scanning.summary import area_mm2, ranked, total_pixels
from bandwise.drivers.atomic import replacing
from bandwise.drivers.exports.areas import ENCODING, AreaTable, as_text
from bandwise.drivers.exports.rasters import describe
from bandwise.drivers.exports.regions import write_pieces
from bandwise.drivers.scans.journal import Visit
from bandwise.drivers.scans.mosaic import Bytes

SUMMARY, FIELDS, AREAS, REGIONS = "summary.json", "fields.csv", "areas.csv", "regions"


def withdraw_reports(scan: Assembly) -> None:
    """They would be out of date if the scan went on and was killed."""
    for name in (SUMMARY, FIELDS, AREAS):
        (scan.path / name).unlink(missing_ok=True)
    shutil.rmtree(scan.path / REGIONS, ignore_errors=True)


def write_reports(scan: Assembly, summary: p.ScanSummary, outline: bool) -> p.ScanSummary:
    """Gives the summary with its regions named. Those take too long for a scan that must stop."""
    visits = ranked(scan)
    if outline and summary.model:
        specimens = [
            specimen.model_copy(update={"regions": _write_regions(scan, summary, i, visits[i])})
            for i, specimen in enumerate(summary.specimens)
        ]
        summary = summary.model_copy(update={"specimens": specimens})
    _write_fields(scan, visits)
    AreaTable(scan.path).update([_areas(scan, summary, i, some) for i, some in enumerate(visits)])
    with replacing(scan.path / SUMMARY, overwrite=True) as draft:
        draft.write_text(summary.model_dump_json(indent=1), "utf-8")
    return summary


def _write_regions(scan: Assembly, summary: p.ScanSummary, index: int, visits: list[Visit]) -> str:
    def pieces() -> Iterator[tuple[Bytes, int, int]]:
        for visit in sorted(visits, key=lambda visit: visit.index):
            if any(visit.pixels[: len(scan.plan.classes)]):
                top, left = scan.tiling.corners[visit.index].tolist()
                codes = scan.mosaic.codes(top, left, scan.plan.field_shape)
                yield codes * scan.tiling.owned(visit.index), top, left

    assert summary.model
    plain = re.sub(r"[^A-Za-z0-9]+", "-", scan.plan.specimens[index])[:60]
    name = Path(REGIONS, f"{index + 1}-{plain}".strip("-").replace("--", "-") + ".geojson")
    maker = f"Model {summary.model.name}: {summary.model.verdict}"
    description = describe("map", summary.simulated, f"{maker} {summary.reason}".strip())
    with replacing(scan.path / name, overwrite=True) as draft:
        write_pieces(draft, scan.plan.classes, pieces(), description)
    return name.as_posix()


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
