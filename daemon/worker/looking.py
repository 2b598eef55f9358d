"""Finding a field: the live view, and moves of the stage."""

import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from bandwise.daemon import protocol as p
from bandwise.daemon.worker.link import Cancellation
from bandwise.drivers.rig.calibrate import FIRST_EXPOSURE_MS, TARGET
from bandwise.drivers.rig.rig import Band, Frame, Rig
from bandwise.drivers.runs.calibration import Calibration
from bandwise.models.sharpness import SPECK_PX, detail, stained_patches
from bandwise.models.tissue import TISSUE_NM, nearest_band

LONGEST_PX = 768
FOCUS_PX = 256  # the side of the central square that is judged, at full resolution
FRAME_S = 0.08
GAMMA = 1.6


def look(
    rig: Rig,
    band: Band,
    seconds: float,
    cancellation: Cancellation,
    publish: Callable[[p.Event], None],
) -> None:
    """It ends by itself, so that a forgotten tab does not leave the lamp on the slide."""
    end = time.monotonic() + seconds
    saturation = rig.saturation
    step = -(-max(rig.shape) // LONGEST_PX)
    brightness = np.minimum(np.arange(65536) / (TARGET * saturation), 1)
    grey = (255 * brightness ** (1 / GAMMA)).astype(np.uint8)
    rig.filter.tune(band.wavelength_nm)
    with rig.lit():
        rig.filter.wait()
        while not cancellation.reason and (now := time.monotonic()) < end:
            frame = rig.snap(band.exposure_ms)
            small = frame[::step, ::step]
            view = p.View(
                step=step,
                focus=focus_score(frame),
                saturated=float(np.mean(small >= saturation)),
                position_um=rig.position_um(),
                focus_um=rig.focus_um(),
            )
            publish(view.carrying(grey=grey[small]))
            time.sleep(max(0, now + FRAME_S - time.monotonic()))


def focus_score(frame: Frame) -> float:
    """The contrast that autofocus seeks, in percent. Brightness does not change it."""
    top, left = (max(0, (length - FOCUS_PX) // 2) for length in frame.shape)
    centre = frame[top : top + FOCUS_PX, left : left + FOCUS_PX].clip(1).astype(np.float32)
    everywhere = np.ones([length // SPECK_PX for length in centre.shape], bool)
    return 100 * math.sqrt(detail(centre, stained_patches(everywhere)).contrast)


def viewing_band(wavelengths_nm: Sequence[float], calibration: Calibration | None) -> Band:
    """Where tissue shows best, at the exposure that a field would use."""
    if not calibration:
        return Band(wavelengths_nm[nearest_band(wavelengths_nm, TISSUE_NM)], FIRST_EXPOSURE_MS)
    band = nearest_band(calibration.wavelengths_nm, TISSUE_NM)
    return Band(calibration.wavelengths_nm[band], calibration.exposures_ms[band])


def move(rig: Rig, command: p.Move) -> None:
    position_um = command.position_um
    focus_um = command.focus_um
    if command.relative and position_um and (now := rig.position_um()):
        position_um = now[0] + position_um[0], now[1] + position_um[1]
    if command.relative and focus_um is not None:
        focus_um += rig.focus_um() or 0
    rig.move(position_um, focus_um)
    rig.wait_for_stages()
