"""Fields, each from its start to its one stop.

The rig's thread takes and checks the frames. Each then goes down two lanes at once: the analyst
makes maps and previews, and the scribe writes to disk. The rig is free for the next field while
they finish this one.
"""

import logging
import shutil
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from itertools import repeat

from bandwise.daemon import protocol as p
from bandwise.daemon.errors import explain
from bandwise.daemon.worker.analysis import Mapper
from bandwise.daemon.worker.lanes import Lane
from bandwise.daemon.worker.link import Cancellation
from bandwise.daemon.worker.pipeline import Pipeline
from bandwise.drivers.rig.rig import Band, Frame
from bandwise.drivers.runs.field import FieldInfo
from bandwise.drivers.runs.recorder import Recorder
from bandwise.models.maps import PackedMap, count_pixels

SPARE_BYTES = 64 << 20
WATCHED_FIELDS = 9  # the latest, since a field can fail after it has left the rig
log = logging.getLogger(__name__)


def stamp() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"


def acquire(line: Pipeline, job: str, command: p.Acquire, cancellation: Cancellation) -> None:
    """One field after another. Raises the error of the first that fails."""
    first_nm = line.calibration.wavelengths_nm[line.order[0]]
    runs = deque[FieldRun](maxlen=WATCHED_FIELDS)
    try:
        for position_um in command.positions_um or repeat(None, command.fields):
            cancellation.check()
            line.rig.move(position_um)
            line.rig.wait_for_stages()
            run = FieldRun(line, job, command.specimen, command.patient, command.bands == "all")
            runs.append(run)
            run.acquire(cancellation)
            if any(run.error for run in runs):
                break
            line.rig.filter.tune(first_nm)  # it settles while the stage moves, or while idle
    finally:
        line.drain()
    for run in runs:
        if run.error:
            raise run.error


class FieldRun:
    """The field that is in view. The stage must be at rest."""

    def __init__(self, line: Pipeline, job: str, specimen: str, patient: str, all_bands: bool):
        self.info = FieldInfo(
            id=stamp(),
            specimen=specimen,
            patient=patient,
            position_um=line.rig.position_um(),
            focus_um=line.rig.focus_um(),
            pixel_size_um=line.rig.pixel_size_um,
            simulated=line.simulated,
        )
        self._line = line
        self._job = job
        self._path = line.folder / f"{self.info.id}.zarr"
        self._plan = line.bands(all_bands)
        self._all_bands = all_bands
        self._taken = 0
        self._recorder: Recorder | None = None
        self._seconds_to_map: float | None = None
        self._pixels: dict[str, dict[str, int]] | None = None
        self._broken: set[Lane] = set()
        self.error: Exception | None = None

    def acquire(self, cancellation: Cancellation, then: Callable[[], None] = lambda: None) -> None:
        """Returns when the rig is free. Once all is on disk come the stop, and `then`."""
        line = self._line
        info = self.info
        self._started = time.perf_counter()
        line.publish(
            p.Start(
                field=info.id,
                job=self._job,
                wavelengths_nm=line.calibration.wavelengths_nm[self._plan].tolist(),
                shape=line.calibration.white.shape[1:],
                pixel_size_um=info.pixel_size_um,
                position_um=info.position_um,
                simulated=info.simulated,
                path=str(self._path),
            )
        )
        self._hand(line.scribe, partial(self._open, self._plan))
        try:
            self._take_bands(cancellation)
        except Exception as error:
            self.error = self.error or error
        line.analyst.submit(lambda: line.scribe.submit(partial(self._stop, then)))

    def _take_bands(self, cancellation: Cancellation) -> None:
        line = self._line
        calibration = line.calibration
        plan = [
            Band(calibration.wavelengths_nm[i], calibration.exposures_ms[i]) for i in self._plan
        ]
        line.checks.start_field()
        urgent = len(line.mapper.deployed.bands) if line.mapper else 0
        with closing(line.rig.bands(plan, urgent)) as frames:
            for taken, (band, frame) in enumerate(zip(self._plan, frames, strict=True), 1):
                line.checks.check(band, frame)
                if taken in (urgent, len(plan)):
                    line.checks.confirm_steady(line.rig.retake)
                glass = None
                if line.mapper and taken == 1 and not self._all_bands:
                    glass = line.mapper.bare_glass(frame)
                if glass:
                    self._plan = self._plan[:1]
                self._taken = taken
                self._hand(line.analyst, partial(self._analyse, taken, band, frame, glass))
                self._hand(line.scribe, partial(self._write_band, band, frame))
                if self.error or glass:
                    return
                if taken < len(plan):
                    cancellation.check()

    def _hand(self, lane: Lane, task: Callable[[], None]) -> None:
        """A lane that has failed does no more for this field; the other goes on."""

        def guarded() -> None:
            try:
                if lane not in self._broken:
                    task()
            except Exception as error:
                self._broken.add(lane)
                self._fail(error)

        lane.submit(guarded)

    def _fail(self, error: Exception) -> None:
        if isinstance(error, OSError):
            advice = f"Free some space in {self._path.parent}, or check its disk."
            error = OSError(f"The field cannot be recorded: {explain(error).rstrip('.')}. {advice}")
        else:
            log.error("Field %s met an unexpected error.", self.info.id, exc_info=error)
            error = RuntimeError(explain(error))
        self.error = self.error or error

    def _analyse(self, taken: int, band: int, frame: Frame, glass: PackedMap | None) -> None:
        line = self._line
        field = self.info.id
        planned = len(self._plan)
        wavelength_nm = line.calibration.wavelengths_nm[band]
        line.publish(p.Band(field=field, wavelength_nm=wavelength_nm, taken=taken, planned=planned))
        newest = taken == self._taken
        if line.mapper and (found := glass or line.mapper.push(taken, frame, wanted=newest)):
            final = bool(glass) or taken == len(line.mapper.deployed.bands)
            self._publish_map(line.mapper, found, taken, final)
        line.painter.push(taken, band, frame)
        step = line.painter.due(taken, self._plan)
        if step == 1 or (step and newest):
            bands, rgb = line.painter.paint(step)
            line.publish(p.Preview(field=field, bands=bands, step=step).carrying(rgb=rgb))

    def _publish_map(self, mapper: Mapper, found: PackedMap, bands: int, final: bool) -> None:
        event = p.Map(
            field=self.info.id,
            final=final,
            bands=bands,
            model=mapper.deployed.summary,
            simulated=self.info.simulated,
        ).carrying(**found._asdict())
        self._line.publish(event)
        if final:
            self._seconds_to_map = time.perf_counter() - self._started
            self._hand(self._line.scribe, partial(self._write_map, mapper, event))

    def _open(self, plan: list[int]) -> None:
        line = self._line
        needed = 2 * (len(plan) + 2) * line.calibration.dark.size + SPARE_BYTES
        if shutil.disk_usage(self._path.parent).free < needed:
            raise OSError(f"it needs {needed >> 20} MB")
        self._recorder = line.record(self._path, line.calibration, plan, self.info)

    def _write_band(self, band: int, frame: Frame) -> None:
        assert self._recorder
        self._recorder.write_band(band, frame)

    def _write_map(self, mapper: Mapper, event: p.Map) -> None:
        assert self._recorder
        self._pixels = count_pixels(event.model.classes, event.labels, event.status)
        card = mapper.deployed.model.card
        self._recorder.write_map(
            classes=card.classes,
            labels=event.labels,
            status=event.status,
            probability=event.array("probability"),
            model=card.model_dump(mode="json") | event.model.model_dump(mode="json"),
        )

    def _stop(self, then: Callable[[], None]) -> None:
        try:
            if self._recorder:
                self._recorder.finish(*self._ending())
        except Exception as error:
            self._fail(error)
        status, reason = self._ending()
        self._line.publish(
            p.Stop(
                field=self.info.id,
                job=self._job,
                status=status,
                reason=reason,
                exposures=self._taken,
                seconds_to_map=self._seconds_to_map,
                path=str(self._path),
                pixels=self._pixels,
            )
        )
        then()

    def _ending(self) -> tuple[p.Ending, str]:
        if self.error is None:
            return "complete", ""
        if isinstance(self.error, CancelledError):
            return "cancelled", explain(self.error)
        return "failed", explain(self.error)
