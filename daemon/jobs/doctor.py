"""Checks a rig against its configuration, in a process that a device may hang or crash."""

import math
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from bandwise.daemon.config import Config
from bandwise.daemon.connection import claimed
from bandwise.daemon.errors import explain
from bandwise.drivers.rig.calls import within
from bandwise.drivers.rig.errors import AdapterError

if TYPE_CHECKING:
    from bandwise.drivers.rig.rig import Rig

SILENCE_S = 120.0  # for any one check, beyond its known waits
FEWEST_FIELDS = 10  # that the disk must have room for
MARGIN = 1.25  # on the measured settling time


class Check(NamedTuple):
    name: str
    ok: bool
    detail: str
    settle_ms: float | None = None


def diagnose(config: Config) -> Iterator[Check]:
    """`examine`, with the rig claimed and a limit on how long it may take."""
    patience_s = SILENCE_S + 5 * len(config.wavelengths_nm)
    if rig := config.rig:
        patience_s = max(patience_s, rig.load_s) + rig.timeout_s
        patience_s += rig.filter.warm_up_s if rig.filter.ready else 0
    with ExitStack() as stack:
        stack.enter_context(claimed(config.folder, rig.cfg if rig else None))
        context = multiprocessing.get_context("spawn")
        ours, theirs = map(stack.enter_context, context.Pipe())
        child = context.Process(target=_report, args=(config, theirs), daemon=True)
        child.start()
        theirs.close()
        try:
            while ours.poll(patience_s):
                if (check := ours.recv()) is None:
                    return
                yield check
            yield Check("devices", False, f"A device gave no answer in {patience_s:g} s.")
        except (EOFError, ConnectionError):
            yield Check("devices", False, "A device adapter crashed. Try it in Micro-Manager.")
        finally:
            ours.close()
            child.join(3)  # to close the shutter
            child.kill()
            child.join()


def examine(config: Config, watch: Callable[["Rig"], None] = lambda rig: None) -> Iterator[Check]:
    """Each check rests on those before it, so a fault of the rig ends the list."""
    from bandwise.daemon.microscope import load_devices
    from bandwise.drivers.rig.adapters import core_interface
    from bandwise.drivers.rig.calibrate import band_exposures, one_exposure
    from bandwise.drivers.rig.rig import Band
    from bandwise.drivers.rig.settling import Step
    from bandwise.models.storage import load_model

    grid_nm = config.wavelengths_nm
    name = "devices"
    try:
        microscope = load_devices(config)
        with closing(microscope.rig) as rig:
            watch(rig)
            yield Check("adapters", True, f"All load, with device interface {core_interface()}.")
            rows, columns = rig.shape
            camera = rig.core.getCameraDevice()
            shutter = rig.core.getShutterDevice()
            yield Check(name, True, f"{camera} ({rows} x {columns}), {shutter} and the filter.")
            name = "disk"
            yield _disk(config, 2 * rows * columns * (len(grid_nm) + 2))
            name = "wavelengths"
            microscope.check_range()
            yield Check(name, True, f"The filter takes all {len(grid_nm)}.")
            name = "light"
            rig.filter.warm_up()
            dark = rig.snap(1).astype("f4")
            with rig.lit():
                exposures_ms = list(band_exposures(rig, grid_nm, dark))
                shortest_ms = min(exposures_ms)
                longest_ms = max(exposures_ms)
                yield Check(name, True, f"Exposures of {shortest_ms:g} to {longest_ms:g} ms.")
                if len(grid_nm) > 1:
                    name = "filter"
                    step = Step(rig, grid_nm, shortest_ms)
                    between = " and ".join(f"{nm:g}" for nm in step.ends)
                    yield Check(name, True, f"The light differs between {between} nm.")
                    name = "settling"
                    set_ms = rig.settings.filter.settle_ms
                    yield _settling(step.settling_ms(set_ms), set_ms)
            if rig.settings.triggered:
                name = "triggers"
                exposure_ms = one_exposure(grid_nm, exposures_ms)
                taken = sum(1 for _ in rig.bands([Band(nm, exposure_ms) for nm in grid_nm]))
                yield Check(name, True, f"{taken} bands came in order.")
            if config.model:
                name = "model"
                bands = microscope.locate(load_model(config.model))
                yield Check(name, True, f"The rig gives its {len(bands)} bands.")
    except (ValueError, OSError, RuntimeError) as error:
        yield Check("adapters" if isinstance(error, AdapterError) else name, False, explain(error))


def _disk(config: Config, field_bytes: int) -> Check:
    try:
        with tempfile.TemporaryFile(dir=config.folder):
            free = shutil.disk_usage(config.folder).free
    except OSError as error:
        return Check("disk", False, f"{config.folder} cannot be written: {error.strerror}.")
    fields = free // field_bytes
    room = f"{free / 1e9:.1f} GB are free in {config.folder}: room for {fields} fields."
    ok = fields >= FEWEST_FIELDS
    return Check("disk", ok, room if ok else f"{room} Free some space, or choose another folder.")


def _settling(measured_ms: float, set_ms: float) -> Check:
    detail = f"The light settles in {measured_ms:.0f} ms, and settle_ms is {set_ms:g}."
    if not (ok := measured_ms <= set_ms):
        detail += f" Bands would be mixed: set settle_ms = {math.ceil(MARGIN * measured_ms)}."
    return Check("settling", ok, detail, round(measured_ms, 1))


def _report(config: Config, pipe: Any) -> None:
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # adapters print; stdout is the parent's
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent closes the pipe instead

    def guard(rig: "Rig") -> None:
        with suppress(OSError):
            while not (hung := rig.calls.hung()) and not pipe.poll():
                time.sleep(0.1)
            pipe.send(Check("devices", False, hung or "Interrupted."))
            pipe.send(None)
        within(1, partial(rig.core.setShutterOpen, False))
        os._exit(1)

    def watch(rig: "Rig") -> None:
        threading.Thread(target=guard, args=[rig], daemon=True).start()

    with suppress(OSError):
        for check in examine(config, watch):
            pipe.send(check)
        pipe.send(None)
    os._exit(0)
