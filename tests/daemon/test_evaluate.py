import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest

from bandwise.daemon.jobs.cohort import load_cohort
from bandwise.daemon.jobs.evaluation import evaluate
from bandwise.daemon.report.page import write_report
from bandwise.models import Recipe
from bandwise.simulators import write_cohort


def table(path, names=("normal", "cancer"), patient=lambda i: f"P{i:02}"):
    rng = np.random.default_rng(0)
    rows = [
        ",".join([patient(i % 8), names[i % 2], *map(str, rng.normal(i % 2, 1, 6))])
        for i in range(64)
    ]
    path.write_text("\n".join(["patient,label,450 nm,500 nm,550 nm,600 nm,650 nm,700 nm", *rows]))
    return path


def test_mouse_colon_beats_the_reference(data):
    facts = evaluate(load_cohort(data / "spectra/mouse-colon-raman.csv"), [Recipe()]).facts()
    assert facts["strong"]["balanced_accuracy"] >= 0.80
    assert facts["positive"] == "tumour"


def test_brain_shows_the_leak(bandwise, data):
    facts = bandwise("evaluate", data / "spectra/brain-ftir.csv", "--features", "full")
    assert facts["weak"]["balanced_accuracy"] - facts["strong"]["balanced_accuracy"] >= 0.2
    assert not facts["beats_chance"]


def test_no_effect_cannot_be_told_from_chance(tmp_path):
    cohort = load_cohort(write_cohort(tmp_path, 20, effect=0, shape=(96, 96)))
    evaluation = evaluate(cohort, [Recipe(max_bands=4)])
    low, high = evaluation.facts()["strong"]["interval"]
    assert low < 0.5 < high
    assert "cannot be told from chance" in evaluation.text()


def test_the_report_is_self_contained_and_names_stay_text(tmp_path):
    names = "$\\x$<script>alert(1)</script>", "_<b>cancer"
    cohort = load_cohort(table(tmp_path / "a&b.csv", names, lambda i: f"<i>{i}"))
    evaluation = evaluate(cohort, [Recipe(), Recipe(features="rgb")], curves=True)
    write_report(evaluation, tmp_path / "report.html")

    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((tmp_path / "report.html").read_text("utf-8"))
    assert not {"script", "i", "link"} & {tag for tag, _ in tags}
    assert [a["src"][:14] for _, a in tags if "src" in a] == ["data:image/svg"] * 5
    assert names[0] in texts
    assert str(evaluation.families[0].strong.headline.balanced_accuracy) in texts
    assert [point["exposures"] for point in evaluation.facts()["curve"]] == [2, 3, 4, 6]


def test_spellings_of_one_patient_are_one_patient(tmp_path):
    spellings = iter(["P{:02}", "p{:02}", "P{:02} "] * 99)
    messy = load_cohort(table(tmp_path / "b.csv", patient=lambda i: next(spellings).format(i)))
    np.testing.assert_array_equal(messy.samples.patient, np.arange(64) % 8)


@pytest.fixture
def manifest(cohort, tmp_path):
    def write(*rows):
        lines = [f"{cohort.parent / path},{patient},{label}" for path, patient, label in rows]
        (tmp_path / "manifest.csv").write_text("\n".join(["path,patient,label", *lines]))
        return tmp_path / "manifest.csv"

    return write


GOOD = [("P001.zarr", "A", "x"), ("P002.zarr", "B", "x"), ("P003.zarr", "C", "y")]


def test_errors_name_the_rows(manifest, cohort, tmp_path):
    shutil.copytree(cohort.parent / "P001.zarr", tmp_path / "copy.zarr")
    write_cohort(tmp_path / "other", 1, shape=(64, 64), wavelengths_nm=[450, 540, 650])
    for last, message in [
        (("P004.zarr", "", "y"), "row 5: no patient"),
        (("P004.zarr", "c", "y"), "rows 4, 5: class 'y' has only one patient"),
        ((tmp_path / "copy.zarr", "D", "y"), "rows 2, 5: the same image is listed under two"),
        ((tmp_path / "other/P001.zarr", "D", "y"), "row 5: the wavelengths differ"),
    ]:
        with pytest.raises(ValueError, match=re.escape(message)):
            load_cohort(manifest(*GOOD, last))


def test_one_patient_trains_unvalidated_but_cannot_be_evaluated(bandwise, manifest, tmp_path):
    path = manifest(("P001.zarr", "A", "x"), ("P002.zarr", "A", "y"))
    facts = bandwise("train", path, "--out", tmp_path / "m", "--max-bands", 3, "--nuclei")
    assert facts["verdict"].startswith("Unvalidated")
    assert facts["needs_nm"][:2] == [540, 610]
    assert "only one patient" in bandwise("evaluate", path, code=2)["error"]
    assert "--overwrite" in bandwise("train", path, "--out", tmp_path / "m", code=2)["error"]


@pytest.mark.filterwarnings("ignore")
def test_a_dask_cluster_gives_equal_results(bandwise, cohort, model_file, tmp_path):
    distributed = pytest.importorskip("distributed")
    commands = [
        ("evaluate", cohort, "--max-bands", 3),
        (
            "classify",
            *sorted(cohort.parent.glob("P00[12].zarr")),
            "--model",
            model_file,
            "--out",
            tmp_path,
            "--overwrite",
        ),
    ]
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster:
        remote = [bandwise(*c, "--scheduler", cluster.scheduler_address) for c in commands]
        assert cluster.scheduler.n_tasks > 0
    local = [bandwise(*c, "--jobs", 1) for c in commands]
    for kind in ("strong", "weak"):
        for figure in ("balanced_accuracy", "auc", "interval"):
            assert remote[0][kind][figure] == pytest.approx(local[0][kind][figure], abs=1e-6)
    assert remote[1] == local[1]
