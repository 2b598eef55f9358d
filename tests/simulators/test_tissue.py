import numpy as np
import pytest
from scipy import ndimage

from bandwise.simulators.tissue import CANCER, GLASS, NORMAL, section


def centred(seed, diagnosis, size, x=0):
    return section(seed, diagnosis, -size // 2, x - size // 2, (size, size))


@pytest.fixture(scope="module")
def cohort():
    """Hematoxylin, eosin and truth of 24 slides of each diagnosis."""
    return {
        diagnosis: np.stack([centred(seed, diagnosis, 512) for seed in range(24)], axis=1)
        for diagnosis in ("normal", "cancer")
    }


def stained(slides):
    return slides[:2, 0.834 * slides[0] + 0.85 * slides[1] > 0.07]


@pytest.mark.parametrize(("seed", "top", "left"), [(0, -350, -350), (1, -900, 77), (2, 0, 3150)])
def test_overlapping_windows_agree_exactly(seed, top, left):
    whole = section(seed, "mixed", top, left, (700, 700))
    rng = np.random.default_rng(seed)
    for i, j, rows, columns in [(511, 512, 1, 1), *rng.integers(1, 350, (8, 4)).tolist()]:
        part = section(seed, "mixed", top + i, left + j, (rows, columns))
        for plane, expected in zip(part, whole, strict=True):
            np.testing.assert_array_equal(plane, expected[i : i + rows, j : j + columns])


def test_planes_have_the_stated_shape_and_type():
    planes = section(0, "mixed", 0, 0, (30, 50))
    assert [plane.shape for plane in planes] == [(30, 50)] * 3
    assert [plane.dtype for plane in planes] == [np.float32, np.float32, np.uint8]


def test_seeds_give_different_slides(cohort):
    first, second = cohort["normal"][0, :2]
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.3


@pytest.mark.parametrize(("top", "left"), [(5000, 0), (0, -5600), (-(10**6), 10**6)])
def test_the_slide_is_bare_beyond_the_biopsy(top, left):
    assert not np.any(section(3, "mixed", top, left, (600, 600)))


@pytest.mark.parametrize("x", [-2000, -700, 0, 2000])
def test_small_fields_along_x_are_tissue(x):
    for seed in range(10):
        assert np.mean(centred(seed, "mixed", 64, x).truth != GLASS) > 0.9


@pytest.mark.parametrize(("diagnosis", "label"), [("normal", NORMAL), ("cancer", CANCER)])
def test_a_field_holds_its_diagnosis_and_usually_some_clean_glass(cohort, diagnosis, label):
    stains, truth = cohort[diagnosis][:2], cohort[diagnosis][2]
    glass = np.mean(truth == GLASS, axis=(1, 2))
    assert set(np.unique(truth)) == {GLASS, label}
    assert np.median(glass) > 0.01
    assert glass.max() < 0.3
    assert stains.min() == 0
    assert not stains[:, truth == GLASS].any()


@pytest.mark.parametrize("seed", range(8))
def test_a_mixed_field_holds_both_classes_and_no_lumen_is_shared(seed):
    hematoxylin, eosin, truth = centred(seed, "mixed", 512)
    assert min(np.mean(truth == NORMAL), np.mean(truth == CANCER)) > 0.25
    lumens, _ = ndimage.label((hematoxylin + eosin == 0) & (truth != GLASS))
    assert set(lumens[truth == NORMAL]) & set(lumens[truth == CANCER]) == {0}


def test_architecture_alone_does_not_change_the_mean_colour(cohort):
    normal, cancer = (stained(slides).mean(axis=1, dtype=float) for slides in cohort.values())
    np.testing.assert_allclose(cancer, normal, rtol=0.015)


def test_amounts_of_stain_are_those_of_a_real_section(cohort):
    pixels = np.hstack([stained(slides[:, :4]) for slides in cohort.values()])
    hematoxylin, eosin = np.percentile(pixels, [5, 50, 95], axis=1).T
    np.testing.assert_allclose(hematoxylin, [0.02, 0.075, 0.375], rtol=0.2, atol=0.01)
    np.testing.assert_allclose(eosin, [0.15, 0.34, 0.64], rtol=0.2)
