import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import ome_types
import pytest
import tifffile
from PIL import Image

from bandwise.daemon.attribution import summarise_model
from bandwise.daemon.jobs import map_files, pictures
from bandwise.daemon.jobs.classifying import classify_files
from bandwise.daemon.jobs.converting import convert_cube
from bandwise.drivers import open_cube, read_annotations
from bandwise.drivers.runs.maps import StoredMap, save_map
from bandwise.models import cubes, load_model


@pytest.fixture
def field(cohort):
    return cohort.parent / "P001.zarr"


@pytest.fixture
def classify(model_file, tmp_path):
    def run(*paths, overwrite=False, progress=lambda *_: None):
        return classify_files(paths, model_file, tmp_path / "out", overwrite, {}, progress)["cubes"]

    return run


def areas(folder):
    with (folder / "areas.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_every_file_holds_the_models_map(classify, field, model_file, tmp_path, monkeypatch):
    model, cube = load_model(model_file), open_cube(field)
    expected = model.classify(cube)
    monkeypatch.setattr(cubes, "STRIP_VALUES", 1)
    monkeypatch.setattr(pictures, "LONGEST_PX", 40)
    (result,) = classify(field)

    labels, status, *probability = tifffile.imread(result["map"])
    np.testing.assert_array_equal(labels, expected.labels + 1)
    np.testing.assert_array_equal(status, expected.status)
    np.testing.assert_allclose(np.divide(probability, 255), expected.probability, atol=0.005)
    (image,) = ome_types.from_tiff(result["map"]).images
    assert image.pixels.physical_size_x == cube.pixel_size_um
    assert "1 = cancer, 2 = normal" in image.description
    regions = read_annotations(result["regions"], labels.shape)
    np.testing.assert_array_equal(regions.labels(slice(None)), expected.labels)
    rows = areas(tmp_path / "out")
    assert sum(int(row["pixels"]) for row in rows) == labels.size
    cancer_mm2 = np.sum(expected.labels == 0) * cube.pixel_size_um**2 / 1e6
    assert float(rows[0]["area_mm2"]) == pytest.approx(cancer_mm2)

    feature = json.loads(Path(result["regions"]).read_text())["features"][0]
    with Image.open(result["overlay"]) as overlay:
        texts = [image.description, overlay.text["Description"], str(feature["properties"])]
    for text in [*texts, " ".join(rows[0].values())]:
        assert model.card.verdict in text
        assert "simulated" in text.replace(model.card.verdict, "").lower()


def test_results_are_added_to_and_replaced_only_on_request(classify, field, tmp_path):
    classify(field)
    again, other = classify(field, field.with_name("P002.zarr"))
    assert "--overwrite" in again["error"]
    before = areas(tmp_path / "out")
    assert [row["field"] for row in before] == ["P001"] * 5 + ["P002"] * 5
    for kind in map_files.ENDINGS:
        Path(other[kind]).unlink()
    assert "--overwrite" in classify(field.with_name("P002.zarr"))[0]["error"]
    classify(field, overwrite=True)
    assert areas(tmp_path / "out") == before[5:] + before[:5]
    assert not [*(tmp_path / "out").glob(".*P00*")]


def test_an_interrupted_batch_keeps_its_rows(classify, field, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        classify(field, progress=interrupt)
    assert len(areas(tmp_path / "out")) == 5


def test_a_bad_cube_does_not_stop_the_others(bandwise, field, model_file, tmp_path):
    (tmp_path / "bad.hdr").write_text("ENVI\nsamples = many\n")
    out = tmp_path / "out"
    arguments = tmp_path / "bad.hdr", field, "--model", model_file, "--out", out
    bad, good = bandwise("classify", *arguments, code=2)["cubes"]
    assert "bad.hdr" in bad["error"]
    assert {str(path) for path in out.glob("[!.]*")} == {
        *(good[kind] for kind in ("map", "overlay", "regions")),
        str(out / "areas.csv"),
    }


def test_missing_wavelengths_lead_to_convert(classify, field, tmp_path):
    convert_cube(field, tmp_path / "off.hdr", to_nm=[*range(425, 730, 10), 420, 730])
    assert "convert IN OUT --to-wavelengths" in classify(tmp_path / "off.hdr")[0]["error"]
    assert not [*(tmp_path / "out").iterdir()]
    convert_cube(tmp_path / "off.hdr", tmp_path / "on.hdr", to_nm=range(420, 731, 10))
    assert classify(tmp_path / "on.hdr")[0]["simulated"]


def test_a_map_too_speckled_to_outline_says_so(classify, field, monkeypatch):
    monkeypatch.setattr(map_files, "MOST_RUNS", 10)
    (result,) = classify(field)
    regions = json.loads(Path(result["regions"]).read_text())
    assert regions["features"] == []
    assert result["warning"] in regions["description"]


def test_a_stored_map_is_exported_as_classify_would(classify, field, model_file, tmp_path):
    copy, model = shutil.copytree(field, tmp_path / field.name), load_model(model_file)
    with pytest.raises(ValueError, match="holds no map"):
        map_files.export_stored_map(copy, tmp_path / "stored")
    found = model.classify(open_cube(copy))
    about = summarise_model(model, model_file.name, None).model_dump()
    stored = StoredMap(found.classes, found.labels, found.status, found.probability_bytes(), about)
    save_map(copy / "labels", stored, None)

    result, (fresh,) = map_files.export_stored_map(copy, tmp_path / "stored"), classify(copy)
    np.testing.assert_array_equal(tifffile.imread(result["map"]), tifffile.imread(fresh["map"]))
    for kind in ("overlay", "regions"):
        assert Path(result[kind]).read_bytes() == Path(fresh[kind]).read_bytes()
    assert areas(tmp_path / "stored") == areas(tmp_path / "out")


def test_no_slow_library_is_imported_up_front():
    ours = "bandwise.daemon.cli, bandwise.daemon.jobs.classifying, bandwise.daemon.jobs.describing"
    command = [sys.executable, "-c", f"import sys, {ours}; print(*sys.modules)"]
    loaded = subprocess.check_output(command, text=True).split()
    assert not {"sklearn", "matplotlib", "tensorstore", "pymmcore_plus"} & set(loaded)
