import numpy as np
import pytest
from PIL import Image
from spectral import envi

from bandwise.drivers import open_cube
from bandwise.models import true_colour
from bandwise.models.stains import stain_spectra
from bandwise.simulators import tissue
from bandwise.simulators.settings import BLANK_UM, DEFAULT_GRID_NM
from bandwise.simulators.slides import OD_STEP, Biopsy, Replay, measured_slide

GRID_NM = np.array(DEFAULT_GRID_NM)


def density(view, wavelengths_nm):
    amounts, absorbances = view(np.array(wavelengths_nm, float))
    return np.tensordot(absorbances, amounts, 1) * OD_STEP


def mean_spectrum(patient, diagnosis, effect, side=64):
    od = density(Biopsy(patient, diagnosis, effect, (side, side)).view(0, 0), GRID_NM[::4])
    return od[:, od[3] > 0.05].mean(axis=1)


@pytest.mark.parametrize(
    ("wavelength_nm", "error"), [(450, 0.002), (530, 0.01), (550, 0.03), (620, 0.002)]
)
def test_tissue_follows_beer_lambert_through_the_pass_band(wavelength_nm, error):
    biopsy = Biopsy(3, "mixed", 0, (64, 64))
    stains = np.array(tissue.section(3, "mixed", -32, -32, (64, 64))[:2])
    offsets_nm = np.linspace(-20, 20, 161)
    curves = [
        strength * stain_spectra(wavelength_nm + offsets_nm - shift_nm)[i]
        for i, (strength, shift_nm) in enumerate(
            zip(biopsy._strength, biopsy._batch_nm, strict=True)
        )
    ]
    passed = 10 ** -np.einsum("sw,syx->wyx", curves, stains)
    expected = np.average(passed, 0, np.exp(-0.5 * (offsets_nm * 2.3548 / 10) ** 2))
    assert 10 ** -density(biopsy.view(0, 0), [wavelength_nm])[0] == pytest.approx(
        expected, abs=error
    )


def test_with_no_effect_the_diagnoses_have_one_mean_spectrum():
    normal, cancer = (mean_spectrum(1, diagnosis, 0, 768) for diagnosis in ("normal", "cancer"))
    assert cancer == pytest.approx(normal, abs=0.012)


def test_the_effect_touches_cancer_alone():
    assert (mean_spectrum(1, "normal", 0) == mean_spectrum(1, "normal", 2)).all()
    without, with_it = (mean_spectrum(1, "cancer", effect) for effect in (0, 1))
    assert 1.25 < with_it[5] / without[5] < 1.5  # 620 nm, where only hematoxylin absorbs


def test_patients_differ_and_each_stays_the_same():
    peaks = [mean_spectrum(patient, "normal", 0, 192)[3] for patient in (*range(10), 0)]
    assert 0.07 < np.log(peaks).std() < 0.35
    assert peaks[0] == peaks[-1]


@pytest.fixture
def replay(tmp_path):
    cube = np.random.default_rng(0).uniform(0.05, 1.1, (3, 40, 50)).astype(np.float32)
    cube[:, 0, 0] = np.nan
    header = {"wavelength": [500, 520, 600], "wavelength units": "nm"}
    envi.save_image(str(tmp_path / "cube.hdr"), cube.transpose(1, 2, 0), metadata=header)
    return Replay(open_cube(tmp_path / "cube.hdr", values="transmittance")), np.nan_to_num(cube)


def test_a_replayed_cube_comes_back(replay):
    slide, cube = replay
    found = 10 ** -density(slide.view(0, 0), [500, 520, 600, 560])
    expected = np.array([*cube, np.sqrt(cube[1] * cube[2])])
    np.testing.assert_allclose(found, expected, rtol=3e-4, atol=1e-7)


@pytest.mark.parametrize(("x", "y"), [(7, -3), (-49, 39), (50, 0), (0, -45)])
def test_a_replayed_cube_moves_with_the_stage_on_glass(replay, x, y):
    slide, cube = replay
    expected = np.pad(cube[0], 50, constant_values=1)[50 + y : 90 + y, 50 + x : 100 + x]
    found = 10 ** -density(slide.view(x, y), [500])[0]
    np.testing.assert_allclose(found, expected, rtol=3e-4, atol=1e-7)


def test_the_blank_position_is_bare_however_large_the_pixels(replay):
    slide, _ = replay
    slide.pixel_size_um = 1000
    assert not density(slide.view(*BLANK_UM), [500]).any()


def test_a_photograph_keeps_its_colours_and_counts_as_simulated(data):
    cube = open_cube(sorted((data / "colon/images").iterdir())[0])
    slide, grid_nm = measured_slide(cube), np.arange(420.0, 731, 10)
    amounts, absorbances = slide.view(0, 0)(grid_nm)
    seen = true_colour(10 ** -(OD_STEP * np.tensordot(absorbances, amounts, 1)), grid_nm)
    taken = np.asarray(Image.open(cube.path)).astype(int)
    assert np.median(np.abs(seen - taken)[taken[..., 1] < 200]) <= 4  # of 255
    assert (seen[taken.min(axis=2) > 245] == 255).all()
    assert slide.simulated
    assert not slide.view(*BLANK_UM)(grid_nm)[0].any()
