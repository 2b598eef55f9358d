"""Puts each visited position into the mosaic, and only then into the journal."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bandwise.daemon.jobs.pictures import picture
from bandwise.drivers.cubes.opening import open_cube
from bandwise.drivers.exports.palette import legend_indices
from bandwise.drivers.runs.field import read_field
from bandwise.drivers.scans.journal import Journal, Visit
from bandwise.drivers.scans.mosaic import Bytes, Mosaic, Tile
from bandwise.drivers.scans.plan import Plan
from bandwise.models.sharpness import Floats
from bandwise.models.tiling import Tiling


def tiling_of(plan: Plan) -> Tiling:
    return Tiling(plan.positions_um, plan.field_shape, plan.pixel_size_um)


class Assembly:
    """A scan's folder."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.plan = Plan.of(path)
        self.tiling = tiling_of(self.plan)
        self.journal = Journal(path)
        self.mosaic = Mosaic(path)

    @property
    def positions_left(self) -> int:
        return len(self.plan.positions_um) - sum(map(self.journal.finished, self.journal.latest))

    def recording(self, field: str | None) -> Path:
        return self.path.parent.parent / "fields" / f"{field}.zarr"

    def mark(self, visit: Visit, rgb: Bytes | None = None) -> None:
        """A position with no field to show, whose outcome names the reason."""
        self._place(visit, self._all(visit.outcome), rgb)

    def add_field(self, visit: Visit) -> None:
        """From its recording, so that one found after a crash goes the same way as any other."""
        path = self.recording(visit.field)
        codes = self._all("unclassified")
        if found := read_field(path).read_map():
            from_one = 1 + legend_indices(found.classes, found.labels, found.status)
            codes = self.plan.orientation.upright(from_one)
        self._place(replace(visit, outcome="acquired"), codes, picture(open_cube(path), step=1))

    def recover(self, job: str) -> None:
        """Settle the fields that were under way when the scan last stopped."""
        for visit in [v for v in self.journal.latest.values() if v.outcome == "begun"]:
            try:
                whole = read_field(self.recording(visit.field)).status == "complete"
            except (FileNotFoundError, ValueError):
                whole = False
            if whole:
                self.add_field(visit)
            elif visit.job == job:  # it may be what crashed the worker, so it counts as a try
                self.mark(replace(visit, outcome="failed", reason="The worker ended during it."))

    def landmark(self) -> tuple[tuple[float, float], Floats] | None:
        """An acquired position with much to see, and its own pixels in green; NaN elsewhere."""
        acquired = [v for v in self.journal.latest.values() if v.outcome == "acquired"]
        rich = [v.index for v in acquired if v.focus and v.focus[1] is not None]
        if not rich:
            return None
        top, left = self.tiling.corners[rich[0]].tolist()
        green = self.mosaic.green(top, left, self.plan.field_shape).astype(np.float32)
        green[~self.tiling.owned(rich[0])] = np.nan
        return self.plan.positions_um[rich[0]], green

    def _all(self, reason: str) -> Bytes:
        return np.full(self.plan.field_shape, self.plan.code(reason), np.uint8)

    def _place(self, visit: Visit, codes: Bytes, rgb: Bytes | None) -> None:
        """`codes` are upright, and `rgb` is as the camera gave it."""
        own = self.tiling.owned(visit.index)
        top, left = self.tiling.corners[visit.index].tolist()
        upright = None if rgb is None else self.plan.orientation.upright(rgb)
        self.mosaic.write(Tile(top, left, own, codes, upright))
        counted = codes * own
        pixels = (int(np.count_nonzero(counted == 1 + i)) for i in range(len(self.plan.legend)))
        self.journal.add(replace(visit, pixels=tuple(pixels)))
