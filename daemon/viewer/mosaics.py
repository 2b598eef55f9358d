"""A scan as the page sees it: its mosaic at about the screen's size, and what lies at a click."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bandwise.daemon.scanning.assembly import Assembly
from bandwise.daemon.scanning.summary import summarise, total_pixels
from bandwise.daemon.viewer.packets import legend_header, packet
from bandwise.drivers.scans.plan import Plan

READ_PX = 3072
SENT_PX = 1536
UNSCANNED = (40, 47, 58)


def list_scans(folder: Path) -> list[str]:
    """The newest first."""
    return sorted((path.name for path in (folder / "scans").glob("[!.]*")), reverse=True)


def mosaic_packet(path: Path) -> bytes:
    """Four bytes a pixel: its true colour, and an index into the legend."""
    scan = Assembly(path)
    plan = scan.plan
    rgb, codes = scan.mosaic.overview(READ_PX)
    step = -(-max(codes.shape) // SENT_PX)
    rgb = np.array(Image.fromarray(rgb).reduce(step))
    codes = codes[::step, ::step]
    unscanned = codes == 0
    rgb[unscanned] = UNSCANNED
    codes[unscanned] = plan.code("glass")
    classes, no_class = total_pixels(plan, scan.journal.settled_visits())
    header = {
        "shape": scan.tiling.shape,
        "pixel_size_um": plan.pixel_size_um,
        "simulated": plan.simulated,
        "specimen": _title(plan),
        "patient": plan.patient,
        "gaps": summarise(scan).reason,
        "model": plan.model,
        **legend_header(plan.legend, classes, no_class),
    }
    return packet(header, np.dstack([rgb, codes - np.uint8(1)]))


def place(path: Path, row: int, column: int) -> dict[str, Any]:
    """The stage's position at a pixel, and its field, or why it has none."""
    scan = Assembly(path)
    index = scan.tiling.owner(row, column)
    visit = None if index is None else scan.journal.latest.get(index)
    return {
        "position_um": scan.tiling.position_um(row, column),
        "field": visit and visit.field,
        "why": f"{visit.outcome}. {visit.reason}".strip() if visit else "not scanned.",
    }


def _title(plan: Plan) -> str:
    return plan.specimens[0] if len(plan.specimens) == 1 else f"{len(plan.specimens)} specimens"
