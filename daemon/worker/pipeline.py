"""What stands ready for a field: the rig, the order of its bands, and where each frame goes."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

from bandwise.daemon import protocol as p
from bandwise.daemon.microscope import Record
from bandwise.daemon.worker.analysis import Mapper, Painter
from bandwise.daemon.worker.lanes import Lane
from bandwise.drivers.rig.checks import FrameChecks
from bandwise.drivers.rig.rig import Rig
from bandwise.drivers.runs.calibration import Calibration


@dataclass(frozen=True)
class Pipeline:
    """What all fields share, until the calibration or the model changes."""

    rig: Rig
    calibration: Calibration
    order: list[int]
    checks: FrameChecks
    mapper: Mapper | None
    painter: Painter
    record: Record
    analyst: Lane
    scribe: Lane
    publish: Callable[[p.Event], None]
    folder: Path
    simulated: bool

    def bands(self, all_bands: bool) -> list[int]:
        return self.order if all_bands or not self.mapper else self.mapper.deployed.bands

    def drain(self) -> None:
        """Wait until every field that has left the rig is on disk and has its stop."""
        self.analyst.drain()
        self.scribe.drain()


def band_order(first: list[int], bands: int) -> list[int]:
    """After `first`, the spectrum's halves alternate: a stuck filter shows in a long step."""
    rest = [band for band in range(bands) if band not in first]
    half = -(-len(rest) // 2)
    mixed = chain.from_iterable(zip_longest(rest[:half], rest[half:]))
    return [band for band in dict.fromkeys([*first, *mixed]) if band is not None]
