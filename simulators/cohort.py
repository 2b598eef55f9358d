"""A labelled cohort of simulated patients, recorded as a station would record it."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from PIL import Image

from bandwise.drivers.atomic import replacing
from bandwise.drivers.runs.calibration import Calibration, save_calibration
from bandwise.drivers.runs.field import FieldInfo
from bandwise.drivers.runs.recorder import Recorder
from bandwise.simulators import tissue
from bandwise.simulators.glands import Diagnosis
from bandwise.simulators.optics import Optics
from bandwise.simulators.settings import (
    BLANK_UM,
    DEFAULT_GRID_NM,
    REFERENCE_FRAMES,
    SATURATION,
)
from bandwise.simulators.slides import Biopsy, View

MOST_PATIENTS = 1000  # the station's own patient is number 1000, and so is in no cohort
EXPOSURE_MS = 20


def write_cohort(
    folder: Path,
    patients: int,
    *,
    effect: float = 1,
    seed: int = 0,
    shape: tuple[int, int] = (512, 512),
    wavelengths_nm: Sequence[float] = DEFAULT_GRID_NM,
    mixed: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Path:
    """One field a patient: normal, cancer, or `mixed` and annotated. Gives the manifest."""
    if not 1 <= patients <= MOST_PATIENTS or seed < 0:
        raise ValueError(f"A cohort has 1 to {MOST_PATIENTS} patients, and a seed from 0 up.")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise FileExistsError(f"{folder} is not empty. Simulate into a new folder.")
    names = [f"P{i + 1:03}" for i in range(patients)]
    diagnoses: list[Diagnosis] = ["mixed"] if mixed else ["normal", "cancer"]

    calibration = _calibrate(folder / "calibration.zarr", shape, wavelengths_nm, seed)

    def record(i: int) -> str:
        diagnosis = diagnoses[i % len(diagnoses)]
        number = seed * 10 * MOST_PATIENTS + i
        _record(folder, names[i], Biopsy(number, diagnosis, effect, shape), calibration, number)
        if mixed:
            return f"{names[i]}.zarr,{names[i]},{names[i]}.png"
        return f"{names[i]}.zarr,{names[i]},{diagnosis}"

    rows = [f"path,patient,{'annotations' if mixed else 'label'}"]
    tasks = map(delayed(record), range(patients))
    for row in Parallel(-1, "threading", return_as="generator")(tasks):
        rows.append(row)
        progress(len(rows) - 1, patients)
    with replacing(folder / "manifest.csv") as draft:
        draft.write_text("\n".join(rows) + "\n")
    return folder / "manifest.csv"


def _calibrate(
    path: Path, shape: tuple[int, int], wavelengths_nm: Sequence[float], seed: int
) -> Calibration:
    optics = Optics(shape, EXPOSURE_MS, (seed, 0))
    glass = Biopsy(0, "normal", 0, shape).view(*BLANK_UM)

    def averaged(light: list[tuple[float, float]]) -> NDArray[np.float32]:
        frames = [_frame(optics, shape, glass, light) for _ in range(REFERENCE_FRAMES)]
        return np.asarray(np.mean(frames, axis=0, dtype=np.float32))

    exposures = [(nm, optics.exposure_ms(nm)) for nm in wavelengths_nm]
    whites = ((ms, np.rint(averaged([(nm, ms)])).astype(np.uint16)) for nm, ms in exposures)
    setup = {"camera": "simulated"}
    return save_calibration(
        path,
        wavelengths_nm=wavelengths_nm,
        saturation=SATURATION,
        setup=setup,
        dark=averaged([]),
        bands=whites,
    )


def _record(folder: Path, name: str, biopsy: Biopsy, calibration: Calibration, seed: int) -> None:
    optics = Optics(biopsy.shape, EXPOSURE_MS, (seed, 1))
    view = biopsy.view(0, 0)
    info = FieldInfo(id=name, patient=name, pixel_size_um=biopsy.pixel_size_um, simulated=True)
    recorder = Recorder(folder / f"{name}.zarr", calibration, range(len(calibration.white)), info)
    lights = zip(calibration.wavelengths_nm, calibration.exposures_ms, strict=True)
    for band, light in enumerate(lights):
        recorder.write_band(band, _frame(optics, biopsy.shape, view, [light]))
    recorder.finish("complete")
    if biopsy.diagnosis == "mixed":
        Image.fromarray(biopsy.truth(0, 0)).save(folder / f"{name}.png")
        (folder / f"{name}.json").write_text(
            json.dumps({tissue.NORMAL: "normal", tissue.CANCER: "cancer"})
        )


def _frame(
    optics: Optics, shape: tuple[int, int], view: View, light: list[tuple[float, float]]
) -> NDArray[np.uint16]:
    frame = np.empty(shape, np.uint16)
    optics.render(frame, view, light)
    return frame
