from contextlib import closing, nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from spectral import envi

from bandwise.daemon.worker.pipeline import band_order
from bandwise.drivers import open_cube
from bandwise.drivers.rig.calibrate import calibrate
from bandwise.drivers.rig.checks import FrameChecks
from bandwise.drivers.rig.errors import RigError
from bandwise.drivers.rig.rig import Band
from bandwise.models.colour import colour_bands
from bandwise.simulators.optics import Optics
from bandwise.simulators.settings import BLANK_UM
from bandwise.simulators.slides import Biopsy, Replay

GRID_NM = np.arange(420, 731, 10.0)
FAULTS = {
    "filter-sticks": "filter is stuck",
    "camera-stale": "repeated its last frame|no light",
    "camera-drops": "no light",
    "lamp-fails": "no light",
    "lamp-drifts": "lamp has drifted",
}


def station_order(grid_nm, first=()):
    return band_order([*first, *colour_bands(grid_nm)], len(grid_nm))


@pytest.mark.parametrize("position_um", [(0, 0), BLANK_UM], ids=["tissue", "glass"])
@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_caught_at_any_band(simulated_rig, tmp_path, fault, position_um):
    rig, bench = simulated_rig()
    grid_nm = GRID_NM[::4]
    calibration = calibrate(rig, grid_nm, tmp_path / "c.zarr", lambda band: None)
    checks, order = FrameChecks(calibration), station_order(grid_nm)
    plan = [Band(grid_nm[i], calibration.exposures_ms[i]) for i in order]
    rig.move(position_um)

    def field():
        checks.start_field()
        with closing(rig.bands(plan)) as frames:
            for band, frame in zip(order, frames, strict=True):
                checks.check(band, frame)

    for band in range(len(order)):
        rig.filter.tune(plan[0].wavelength_nm)
        bench.arm(fault, band)
        with pytest.raises(RigError, match=FAULTS[fault]):
            field()
    field()


@pytest.mark.parametrize("triggered", [False, True])
@pytest.mark.parametrize("grid_nm", [[430, 540, 570, 660], [464, 553, 598, 686]])
@pytest.mark.parametrize("step", [1, 0.97, 0.88, 1.03])
def test_a_step_of_the_lamp_between_bands_is_caught_with_or_without_glass_to_see_it(
    simulated_rig, tmp_path, monkeypatch, grid_nm, step, triggered
):
    monkeypatch.setattr("bandwise.simulators.bench.DRIFT", step)
    rig, bench = simulated_rig(triggered=triggered)
    calibration = calibrate(rig, grid_nm, tmp_path / "c.zarr", lambda band: None)
    checks, order = FrameChecks(calibration), [1, 3, 2, 0]
    plan = [Band(grid_nm[i], calibration.exposures_ms[i]) for i in order]
    bench.arm("lamp-drifts", 2)
    fails = nullcontext() if step == 1 else pytest.raises(RigError, match="lamp has drifted")
    with fails, closing(rig.bands(plan, 3)) as frames:
        for taken, (band, frame) in enumerate(zip(order, frames, strict=True), 1):
            checks.check(band, frame)
            if taken == 3:
                checks.confirm_steady(rig.retake)
                assert step == 1


def test_a_repeated_white_reference_does_not_pass_for_glass(simulated_rig, tmp_path):
    rig, bench = simulated_rig()
    calibration = calibrate(rig, [540, 620], tmp_path / "c.zarr", lambda band: None)
    bench.arm("camera-stale", 0)
    [frame] = rig.bands([Band(540, calibration.exposures_ms[0])])
    with pytest.raises(RigError):
        FrameChecks(calibration).check(0, frame)


def checker(shape, grid_nm):
    """Checks whole fields straight from the optics, which is quicker than through devices."""
    optics, glass = Optics(shape, 20, [0]), Biopsy(0, "normal", 0, shape).view(*BLANK_UM)
    exposures_ms = np.array([optics.exposure_ms(nm) for nm in grid_nm])

    def frame(view, band, lamp=1):
        out = np.empty(shape, np.uint16)
        optics.render(out, view, [(grid_nm[band], lamp * exposures_ms[band])])
        return out

    white, dark = [frame(glass, i) for i in range(len(grid_nm))], frame(glass, 0, lamp=0)
    checks = FrameChecks(
        SimpleNamespace(wavelengths_nm=grid_nm, exposures_ms=exposures_ms, dark=dark, white=white)
    )

    def check(view, first=(), lamp=1):
        checks.start_field()
        for band in station_order(grid_nm, first):
            checks.check(band, frame(view, band, lamp))

    return check


def replayed(path, transmittance):
    header = {"wavelength": GRID_NM.tolist(), "wavelength units": "nm"}
    envi.save_image(str(path), np.float32(transmittance).transpose(1, 2, 0), metadata=header)
    return Replay(open_cube(path, values="transmittance")).view(0, 0)


@pytest.mark.parametrize(
    ("side", "grid_nm", "patients"),
    [
        (32, GRID_NM, 20),
        (100, GRID_NM, 8),
        (48, np.arange(400, 912, 2.0), 2),
        (64, np.arange(600, 730, 2.0), 4),
        (64, np.array([460, 540, 620.0]), 20),
        (1024, GRID_NM[::8], 1),
    ],
)
def test_healthy_patients_pass_whichever_bands_come_first(side, grid_nm, patients):
    check, rng = checker((side, side), grid_nm), np.random.default_rng(side)
    for patient in range(patients):
        biopsy = Biopsy(patient, "mixed", patient % 3, (side, side))
        first = rng.choice(len(grid_nm), patient % 3, replace=False).tolist()
        check(biopsy.view(*rng.uniform(-3500, 3500, 2)), first)
    check(biopsy.view(*BLANK_UM))


def test_real_tissue_passes_whole_and_in_crops(data, tmp_path):
    cube = open_cube(data / "bladder" / "bladder.hdr")
    checker(cube.shape[1:], GRID_NM)(Replay(cube).view(0, 0))
    whole, check = cube.transmittance(range(32)), checker((48, 48), GRID_NM)
    for i, (y, x) in enumerate(np.random.default_rng(0).integers(620, size=(8, 2))):
        check(replayed(tmp_path / f"{i}.hdr", whole[:, y : y + 48, x : x + 48]), [4 * i])


@pytest.mark.parametrize(
    "spectrum",
    [0.01, 0.5, 0.75, 0.95, 1, np.linspace(0.2, 0.9, 32), 1 - 0.6 * np.hanning(32)],
)
@pytest.mark.parametrize("pattern", [1, np.repeat([1, 0.6], 32)], ids=["even", "halves"])
def test_flat_noiseless_cubes_pass(tmp_path, spectrum, pattern):
    cube = np.ones((32, 64, 64)) * np.reshape(spectrum, (-1, 1, 1)) * pattern
    checker((64, 64), GRID_NM)(replayed(tmp_path / "flat.hdr", cube))


def test_a_brighter_lamp_is_caught():
    glass = Biopsy(0, "normal", 0, (64, 64)).view(*BLANK_UM)
    with pytest.raises(RigError, match="15% brighter"):
        checker((64, 64), GRID_NM)(glass, lamp=1.15)


@pytest.mark.parametrize("lamp", [0.2, 0.5, 0.6])
def test_a_lamp_that_is_dim_from_the_start_is_caught_without_glass(lamp):
    check = checker((32, 32), np.array([460, 560.0]))
    for patient in range(10):
        with pytest.raises(RigError, match="lamp has drifted"):
            check(Biopsy(patient, "cancer", 1, (32, 32)).view(0, 0), lamp=lamp)


@pytest.mark.parametrize("lamp", [0.5, 0.75])
def test_a_dim_lamp_is_caught_on_real_tissue(data, lamp):
    slide = Replay(open_cube(data / "bladder" / "bladder.hdr"))
    with pytest.raises(RigError, match="lamp has drifted"):
        checker(slide.shape, GRID_NM[::4])(slide.view(0, 0), lamp=lamp)
