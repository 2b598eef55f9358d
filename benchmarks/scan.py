"""A slide scan against a full-spectrum raster, and its memory (simulated)"""

import time
from pathlib import Path

import numpy as np
import psutil

from bandwise.daemon import protocol as p
from bandwise.daemon.scanning.assembly import Assembly
from bandwise.drivers import read_field
from bandwise.simulators.bench import make_slide
from bandwise.simulators.imaging import Imaging
from bandwise.simulators.settings import SimulatorSettings
from benchmarks.common import heading, model, model_file, row, station

TILTED = {"defocus_um": 8, "tilt_um_per_mm": (2, -1.5)}
RECTANGLE_UM = (0, -4900, 5400, 4900)  # half of the biopsy, with glass around it
SMALL = {"rows": 96, "columns": 96, "settle_ms": 1, "exposure_ms": 1}


def timed(task):
    start = time.perf_counter()
    return task(), time.perf_counter() - start


def tilted_scan():
    """Each has a daemon of its own, so that none starts in focus."""
    with station(model_file(), **TILTED) as client:
        summary, seconds = timed(lambda: client.scan(RECTANGLE_UM, "model"))
        assert summary.complete, summary.reason
        scan = Assembly(Path(summary.path))
        fields = [visit.field for visit in scan.journal.latest.values() if visit.field]
        return seconds, scan, [read_field(scan.recording(field)).info for field in fields]


def speed():
    """The raster has the same positions on a level slide, so it spends nothing on focus."""
    scan_s, scan, taken = sorted((tilted_scan() for _ in range(3)), key=lambda run: run[0])[1]
    visits, positions_um = scan.journal.latest, scan.plan.positions_um
    with station(model_file()) as client:
        stops, raster_s = timed(lambda: client.acquire(positions_um=positions_um))
        assert [stop.status for stop in stops] == ["complete"] * len(positions_um)

    settings = SimulatorSettings(**TILTED)
    slide, imaging = make_slide(settings), Imaging(settings, 1)
    covered = [slide.truth(*position_um) > 0 for position_um in positions_um]
    tissue_px = sum(np.sum(mask & scan.tiling.owned(i)) for i, mask in enumerate(covered))
    missed = sum(mask.any() and visits[i].outcome != "acquired" for i, mask in enumerate(covered))
    errors_um = [abs(info.focus_um - imaging.height_um(info.position_um)) for info in taken]
    heading("figure", "value")
    row("Tissue, of the area", f"{tissue_px / np.prod(scan.tiling.shape):.0%}")
    row("Positions; with tissue", f"{len(covered)}; {sum(mask.any() for mask in covered)}")
    row("Fields acquired; with tissue and missed", f"{len(taken)}; {missed}")
    row("Focus points; worst error (um)", f"{len(scan.journal.focused)}; {max(errors_um):.1f}")
    row("Raster, 32 bands (s)", f"{raster_s:.1f}")
    row(f"Scan, {len(model().bands)} bands (s)", f"{scan_s:.1f}")
    row("Ratio", f"{raster_s / scan_s:.1f}")


def memory():
    """All of each rectangle is tissue."""
    heading("fields", "worker's peak (MB)", "service's peak (MB)", "seconds")
    for columns, rows in ((5, 4), (50, 40)):
        half_um = [(96 + 91 * (count - 1)) / 2 for count in (columns, rows)]
        corners_um = (-half_um[0], -half_um[1], *half_um)
        command = p.Scan(specimens=[p.Specimen(rectangles_um=[corners_um])], bands="model")
        with station(model_file(), **SMALL, **TILTED) as client:
            status, peaks, start = client.status(), np.zeros(2), time.perf_counter()
            processes = [psutil.Process(pid) for pid in (status.worker_pid, status.pid)]
            for event in client.run(command):
                if isinstance(event, p.Heartbeat | p.ScanProgress):
                    peaks = np.maximum(peaks, [each.memory_info().rss for each in processes])
            assert event.status == "complete", event.reason
            fields = event.scan.summary.specimens[0].positions["acquired"]
            row(fields, *np.rint(peaks / 1e6).astype(int), round(time.perf_counter() - start))


def main():
    speed()
    memory()
