"""What a scan found in each specimen, from its journal alone."""

from collections import Counter
from typing import get_args

import numpy as np

from bandwise.daemon import protocol as p
from bandwise.daemon.scanning.assembly import Assembly
from bandwise.drivers.exports.palette import positive_class
from bandwise.drivers.scans.journal import FINISHED, Outcome, Visit
from bandwise.drivers.scans.plan import NO_CLASS, Plan

NOT_SCANNED = "not scanned"
OUTCOMES = (*(outcome for outcome in get_args(Outcome) if outcome != "begun"), NOT_SCANNED)
SUSPICIOUS = 10  # fields named in a summary; fields.csv ranks them all


def ranked(scan: Assembly) -> list[list[Visit]]:
    """Each specimen's visits, those with most of the suspected class first."""
    plan = scan.plan
    visits = scan.journal.settled_visits()
    specimens: list[list[Visit]] = [[] for _ in plan.specimens]
    for visit in sorted(visits, key=lambda visit: (-_suspect_px(plan, visit), visit.index)):
        specimens[plan.specimen_of[visit.index]].append(visit)
    return specimens


def total_pixels(plan: Plan, visits: list[Visit]) -> tuple[dict[str, int], dict[str, int]]:
    """By class, and by the reason for having none: apart, since a class may have any name."""
    pixels = np.reshape([visit.pixels for visit in visits], (-1, len(plan.legend)))
    totals = pixels.sum(axis=0, dtype=np.int64).tolist()
    count = len(plan.classes)
    return (
        dict(zip(plan.classes, totals[:count], strict=True)),
        dict(zip(NO_CLASS, totals[count:], strict=True)),
    )


def area_mm2(plan: Plan, pixels: int) -> float:
    return round(pixels * (plan.pixel_size_um / 1000) ** 2, 9)


def summarise(scan: Assembly, reason: str = "") -> p.ScanSummary:
    """`reason` is why the scan stopped early, if it did."""
    plan = scan.plan
    planned = Counter(scan.plan.specimen_of)
    specimens = [
        _specimen(plan, plan.specimens[i], planned[i], visits)
        for i, visits in enumerate(ranked(scan))
    ]
    counts = {outcome: sum(s.positions[outcome] for s in specimens) for outcome in OUTCOMES}
    gaps = ", ".join(f"{n} {name}" for name, n in counts.items() if n and name not in FINISHED)
    if gaps:
        reason = f"{reason} Of {len(plan.positions_um)} positions: {gaps}.".strip()
    return p.ScanSummary(
        scan=scan.path.name,
        path=str(scan.path),
        complete=not gaps,
        reason=reason,
        simulated=plan.simulated,
        model=plan.model,
        suspected=plan.classes[positive_class(plan.classes)] if plan.model else None,
        specimens=specimens,
    )


def _specimen(plan: Plan, name: str, planned: int, visits: list[Visit]) -> p.SpecimenSummary:
    outcomes = Counter[str](visit.outcome for visit in visits)
    outcomes[NOT_SCANNED] = planned - len(visits)
    classes, no_class = total_pixels(plan, visits)
    return p.SpecimenSummary(
        name=name,
        positions={outcome: outcomes[outcome] for outcome in OUTCOMES},
        classes_mm2={key: area_mm2(plan, pixels) for key, pixels in classes.items()},
        no_class_mm2={key: area_mm2(plan, pixels) for key, pixels in no_class.items()},
        suspicious=[
            p.Finding(
                field=visit.field,
                position_um=plan.positions_um[visit.index],
                area_mm2=area_mm2(plan, pixels),
            )
            for visit in visits[:SUSPICIOUS]
            if (pixels := _suspect_px(plan, visit))
        ],
        regions=None,
    )


def _suspect_px(plan: Plan, visit: Visit) -> int:
    return visit.pixels[positive_class(plan.classes)] if plan.model else 0
