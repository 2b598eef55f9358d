import csv
import json

import numpy as np
import pytest
from PIL import Image

from bandwise.drivers import open_cube
from bandwise.simulators import write_cohort
from bandwise.simulators.slides import OD_STEP, Biopsy

SMALL = {"shape": (64, 96), "wavelengths_nm": [460.0, 540.0, 620.0]}


def rows(manifest):
    return list(csv.DictReader(manifest.read_text().splitlines()))


def test_recorded_fields_give_back_each_patients_tissue(tmp_path):
    listed = rows(write_cohort(tmp_path, 3, **SMALL))
    assert [row["label"] for row in listed] == ["normal", "cancer", "normal"]
    assert len({row["patient"] for row in listed}) == 3
    for number, row in enumerate(listed):
        cube = open_cube(tmp_path / row["path"])
        assert (cube.simulated, cube.status) == (True, "complete")
        view = Biopsy(number, row["label"], 1, (64, 96)).view(0, 0)
        amounts, absorbances = view(cube.wavelengths_nm)
        error = cube.transmittance(range(3)) - 10 ** (
            -OD_STEP * np.tensordot(absorbances, amounts, 1)
        )
        assert abs(error.mean()) < 0.001
        assert error.std() < 0.012


def test_a_seed_fixes_the_cohort(tmp_path):
    def band(name, seed):
        write_cohort(tmp_path / name, 2, seed=seed, **SMALL)
        return open_cube(tmp_path / name / "P002.zarr").band(1)

    first = band("a", 5)
    assert np.array_equal(first, band("b", 5))
    assert not np.array_equal(first, band("c", 6))


def test_mixed_fields_come_with_their_truth(tmp_path):
    [row] = rows(write_cohort(tmp_path, 1, mixed=True, **SMALL))
    with Image.open(tmp_path / row["annotations"]) as mask:
        assert np.array_equal(mask, Biopsy(0, "mixed", 1, (64, 96)).truth(0, 0))
    assert json.loads((tmp_path / "P001.json").read_text()) == {"1": "normal", "2": "cancer"}


@pytest.mark.parametrize(("patients", "seed"), [(0, 0), (1001, 0), (1, -1)])
def test_impossible_numbers_are_refused(tmp_path, patients, seed):
    with pytest.raises(ValueError, match="1 to 1000 patients"):
        write_cohort(tmp_path, patients, seed=seed)


def test_a_folder_in_use_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(FileExistsError, match="not empty"):
        write_cohort(tmp_path, 1)
