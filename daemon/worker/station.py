"""The rig with its calibration and its model, and the work that can be ordered of them."""

import logging
from collections.abc import Callable
from pathlib import Path

from bandwise.daemon import protocol as p
from bandwise.daemon.errors import BAD_INPUT, explain
from bandwise.daemon.microscope import Microscope
from bandwise.daemon.worker.analysis import Mapper, Painter
from bandwise.daemon.worker.deploying import deploy
from bandwise.daemon.worker.field import acquire, stamp
from bandwise.daemon.worker.lanes import Lane
from bandwise.daemon.worker.link import Cancellation, Order
from bandwise.daemon.worker.looking import look, move, viewing_band
from bandwise.daemon.worker.pipeline import Pipeline, band_order
from bandwise.drivers.rig.calibrate import calibrate, stale_reason
from bandwise.drivers.rig.checks import FrameChecks
from bandwise.drivers.runs.calibration import Calibration, load_calibration
from bandwise.models.colour import colour_bands

WAITING_BYTES = 128 << 20  # of frames that wait for the disk
log = logging.getLogger(__name__)


class Station:
    def __init__(
        self,
        microscope: Microscope,
        publish: Callable[[p.Event], None],
        cancellation: Cancellation,
        model: Path | None = None,
        restarted: bool = False,
    ) -> None:
        self._microscope = microscope
        self._config = microscope.config
        self.rig = microscope.rig
        self._publish = publish
        self._cancellation = cancellation
        self._measure()
        frames = WAITING_BYTES // (2 * self._shape[0] * self._shape[1])
        self._scribe = Lane("scribe", min(max(frames, 4), 64))
        self._analyst = Lane("analyst", min(max(8 * frames, 4), 64))  # a backbone takes seconds
        self._pipeline: Pipeline | None = None
        self._calibration = self._newest_calibration()
        try:
            self._use_model(model)
        except BAD_INPUT as error:
            if not restarted:
                raise
            self._use_model(None)
            self.problem = f"Fields get no map until you choose a model again. {explain(error)}"
            log.error("%s", self.problem)

    @property
    def model_path(self) -> Path | None:
        return self._deployed.path if self._deployed else None

    def describe(self) -> p.Station:
        return p.Station(
            simulated=self._microscope.simulated,
            wavelengths_nm=self._config.wavelengths_nm,
            shape=self._shape,
            pixel_size_um=self._pixel_size_um,
            field_um=self._field_um,
            calibration=self._calibration.path.name if self._calibration else None,
            model=self._deployed.summary if self._deployed else None,
        )

    def do(self, order: Order) -> None:
        self._warm_up()
        match order.command:
            case p.Calibrate():
                self._calibrate(order.job)
            case p.Acquire() as command:
                acquire(self._ready_for(command.bands), order.job, command, self._cancellation)
            case p.Scan() | p.Resume() as command:
                self._scan(order.job, command)
            case p.Move() as command:
                move(self.rig, command)
            case p.Look(seconds=seconds):
                band = viewing_band(self._config.wavelengths_nm, self._calibration)
                look(self.rig, band, seconds, self._cancellation, self._publish)
            case p.UseModel(model=name):
                self._use_model(None if name is None else self._model_named(name))
            case p.Inject(fault=fault, band=band):
                self._microscope.inject(fault, band)

    def drain(self) -> None:
        if self._pipeline:
            self._pipeline.drain()

    def close(self) -> None:
        self.rig.close()

    def _measure(self) -> None:
        """Kept, since the station must describe itself even when a device has failed."""
        self._shape = self.rig.shape
        self._pixel_size_um = self.rig.pixel_size_um
        self._field_um = self.rig.field_um

    def _newest_calibration(self) -> Calibration | None:
        paths = sorted((self._config.folder / "calibrations").glob("[0-9]*.zarr"))
        try:
            return load_calibration(paths[-1]) if paths else None
        except ValueError as error:
            log.warning("%s Calibrate again.", error)
            return None

    def _model_named(self, name: str) -> Path:
        return self._config.outside_model(name) or self._named("models", name)

    def _named(self, kind: str, name: str) -> Path:
        """Only by the folder's own listing, so that no name can lead out of it."""
        folder = self._config.folder / kind
        held = {path.name: path for path in sorted(folder.glob("[!.]*"))}
        if name not in held:
            some = ", ".join(list(held)[-20:]) or "nothing"
            raise ValueError(f"{folder} has no {name!r}. It has: {some}.")
        return held[name]

    def _use_model(self, path: Path | None) -> None:
        self._deployed = deploy(path, self._microscope) if path else None
        self.problem = ""
        self._prepare()

    def _warm_up(self) -> None:
        """It can take minutes, so a cancel ends the wait."""
        self.rig.filter.warm_up(lambda: self._cancellation.reason)
        self._cancellation.check()

    def _calibrate(self, job: str) -> None:
        grid_nm = self._config.wavelengths_nm

        def progress(band: int) -> None:
            self._publish(p.Progress(job=job, done=band + 1, total=len(grid_nm)))
            self._cancellation.check()

        path = self._config.folder / "calibrations" / f"{stamp()}.zarr"
        self._calibration = calibrate(self.rig, grid_nm, path, progress)
        self._measure()
        self._prepare()

    def _prepare(self) -> None:
        """Do now all that a field would otherwise wait for."""
        calibration = self._calibration
        deployed = self._deployed
        self._pipeline = None
        if not calibration or stale_reason(calibration, self.rig, self._config.wavelengths_nm):
            return
        first = deployed.bands if deployed else []
        order = band_order(first + colour_bands(calibration.wavelengths_nm), len(calibration.white))
        self._warm_up()
        self.rig.filter.tune(calibration.wavelengths_nm[order[0]])
        self._pipeline = Pipeline(
            rig=self.rig,
            calibration=calibration,
            order=order,
            checks=FrameChecks(calibration),
            mapper=Mapper(calibration, deployed, self._pixel_size_um) if deployed else None,
            painter=Painter(calibration, order),
            record=self._microscope.record,
            analyst=self._analyst,
            scribe=self._scribe,
            publish=self._publish,
            folder=self._config.folder / "fields",
            simulated=self._microscope.simulated,
        )

    def _ready_for(self, bands: str) -> Pipeline:
        if not self._calibration:
            raise ValueError("The rig is not calibrated. Run `bandwise calibrate` on bare glass.")
        if reason := stale_reason(self._calibration, self.rig, self._config.wavelengths_nm):
            raise ValueError(f"{reason} Run `bandwise calibrate` on bare glass.")
        if self._deployed:
            self._microscope.locate(self._deployed.model)  # the objective may have changed
        elif bands == "model":
            raise ValueError("There is no model to choose the bands. Take all bands.")
        if not self._pipeline:
            self._prepare()
        assert self._pipeline
        return self._pipeline

    def _scan(self, job: str, command: p.Scan | p.Resume) -> None:
        from bandwise.daemon.scanning import planning  # a station starts sooner without these
        from bandwise.daemon.scanning.assembly import Assembly
        from bandwise.daemon.scanning.run import ScanRun

        if isinstance(command, p.Scan):
            line = self._ready_for(command.bands)
            path = self._config.folder / "scans" / stamp()
            planning.create_scan(path, planning.make_plan(command, line), line)
            scan = Assembly(path)
        else:
            scan = Assembly(self._named("scans", command.scan))
            line = self._ready_for("all")
            planning.refuse_mixing(scan.plan, line)
            planning.refuse_unfit(scan.plan, line, scan.positions_left)
        ScanRun(line, scan, job, self._cancellation).run()
