"""Finds each band's exposure, and takes the white and dark references."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.rig.blocks import Floats, blocks
from bandwise.drivers.rig.errors import RigError
from bandwise.drivers.rig.rig import Frame, Rig
from bandwise.drivers.runs.calibration import Calibration, save_calibration

TARGET = 0.8  # of the camera's range, for the brightest glass
EXPOSURES_MS = (0.05, 2000.0)
FIRST_EXPOSURE_MS = 20.0
WIDEST_SPREAD = 10  # from the brightest band to the dimmest, if they share an exposure
STAINED_NM = 540


def calibrate(
    rig: Rig, wavelengths_nm: Sequence[float], path: Path, progress: Callable[[int], None]
) -> Calibration:
    """Calibrate on bare glass. `progress` may raise to cancel.

    It is told the last finished band: -1 while a triggered rig's one exposure is being found.
    """
    home_um = rig.position_um() if rig.settings.blank_um else None
    rig.move(rig.settings.blank_um)
    try:
        dark = _average(rig, FIRST_EXPOSURE_MS, rig.snap(FIRST_EXPOSURE_MS))
        with rig.lit():
            calibration = save_calibration(
                path,
                wavelengths_nm=wavelengths_nm,
                saturation=rig.saturation,
                setup=rig.setup(),
                dark=dark,
                bands=_whites(rig, wavelengths_nm, dark, progress),
            )
        # A camera that repeated a white frame would make the next field look like bare glass.
        rig.snap(FIRST_EXPOSURE_MS)
        return calibration
    finally:
        rig.move(home_um)


def stale_reason(calibration: Calibration, rig: Rig, wavelengths_nm: Sequence[float]) -> str | None:
    """Why a calibration no longer holds, if it does not."""
    setup = rig.setup()
    changed = [name for name in setup if calibration.setup.get(name, "") != setup[name]]
    if not np.array_equal(calibration.wavelengths_nm, wavelengths_nm):
        changed.append("wavelengths")
    return f"The {' and '.join(changed)} changed since calibration." if changed else None


def find_exposure(rig: Rig, dark: Floats, guess_ms: float, at: str) -> tuple[float, Frame]:
    """The exposure that puts glass near `TARGET`, with a frame taken at it."""
    floor = float(np.median(blocks(dark)))
    exposure_ms = guess_ms
    for _ in range(12):
        frame = rig.snap(exposure_ms)
        level = float(np.quantile(blocks(frame), 0.999) - floor) / max(rig.saturation - floor, 1)
        if abs(level - TARGET) < 0.05:
            return exposure_ms, frame
        factor = 0.25 if level > 0.98 else TARGET / max(level, 0.02)
        better_ms = round(float(np.clip(exposure_ms * factor, *EXPOSURES_MS)), 2)
        if better_ms == exposure_ms:
            break
        exposure_ms = better_ms
    if level > 0.95:
        raise RigError(f"The camera saturates {at} at its shortest exposure. Dim the lamp.")
    if _clipped(frame, floor):
        raise RigError(
            f"The camera saturates at {frame.max()} counts, below its bit depth. "
            f"Set rig.saturation = {frame.max()}."
        )
    if level < 0.1:
        raise RigError(
            f"There is no light {at}, or as much with the shutter closed. Check the lamp, the "
            "shutter, the light path and the filter's range."
        )
    return exposure_ms, frame


def _clipped(frame: Frame, floor: float) -> bool:
    """Only a full sensor gives a quarter of its pixels the same, highest count."""
    return bool(frame.max() > floor + 100 and np.mean(frame == frame.max()) > 0.25)


def band_exposures(rig: Rig, wavelengths_nm: Sequence[float], dark: Floats) -> Iterator[float]:
    """Each band's exposure in turn. The shutter must be open."""
    exposure_ms = FIRST_EXPOSURE_MS
    for wavelength_nm in wavelengths_nm:
        rig.filter.tune(wavelength_nm)
        rig.filter.wait()
        exposure_ms, _ = find_exposure(rig, dark, exposure_ms, f"at {wavelength_nm:g} nm")
        yield exposure_ms


def one_exposure(wavelengths_nm: Sequence[float], exposures_ms: Sequence[float]) -> float:
    """A sequence has one exposure, which is that of the brightest band."""
    if (spread := max(exposures_ms) / min(exposures_ms)) > WIDEST_SPREAD:
        dimmest_nm = wavelengths_nm[exposures_ms.index(max(exposures_ms))]
        raise RigError(
            f"The light at {dimmest_nm:g} nm is {spread:.0f} times "
            "dimmer than at the brightest band, too dim to share its exposure. Leave that "
            "wavelength out, or set triggered = false."
        )
    return min(exposures_ms)


def _whites(
    rig: Rig, wavelengths_nm: Sequence[float], dark: Floats, progress: Callable[[int], None]
) -> Iterator[tuple[float, Frame]]:
    exposure_ms = FIRST_EXPOSURE_MS
    rates = []
    if rig.settings.triggered:
        exposures_ms = []
        for exposure_ms in band_exposures(rig, wavelengths_nm, dark):
            exposures_ms.append(exposure_ms)
            progress(-1)
        exposure_ms = one_exposure(wavelengths_nm, exposures_ms)
    rig.filter.tune(wavelengths_nm[0])
    for band, wavelength_nm in enumerate(wavelengths_nm):
        rig.filter.wait()
        if rig.settings.triggered:
            frame = rig.snap(exposure_ms)
        else:
            exposure_ms, frame = find_exposure(rig, dark, exposure_ms, f"at {wavelength_nm:g} nm")
        white = _average(rig, exposure_ms, frame)
        rig.filter.tune(wavelengths_nm[(band + 1) % len(wavelengths_nm)])
        rates.append((blocks(white) - blocks(dark)).mean(axis=2) / exposure_ms)
        yield exposure_ms, np.rint(white).astype(np.uint16)
        progress(band)
    _check_blank(np.array(rates), np.array(wavelengths_nm))


def _average(rig: Rig, exposure_ms: float, first: Frame) -> Floats:
    total = first.astype(np.float32)
    for _ in range(rig.settings.reference_frames - 1):
        total += rig.snap(exposure_ms)
    total /= rig.settings.reference_frames
    return total


def _check_blank(rates: Floats, wavelengths_nm: NDArray[np.float64]) -> None:
    """Dust and vignetting look alike in every band. Tissue does not."""
    lamp = rates.mean(axis=(1, 2))
    if np.ptp(wavelengths_nm) > 100 and len(lamp) > 2 and lamp.max() < 1.01 * lamp.min():
        raise RigError("The light is the same at every wavelength. Is the filter in the path?")
    distance_nm = np.abs(wavelengths_nm - STAINED_NM)
    stained, clear = rates[distance_nm.argmin()], rates[distance_nm.argmax()]
    lit = clear > 0.3 * clear.max()
    colour = np.log(np.maximum(stained[lit] / clear[lit], 1e-6))
    slope = np.column_stack([np.ones(lit.sum()), *np.nonzero(lit)])  # filters are not quite even
    uneven = colour - slope @ np.linalg.lstsq(slope, colour)[0]
    if np.mean(np.abs(uneven) > 0.05) > 0.002:
        raise RigError("There is tissue in the white reference. Move to bare glass and try again.")
