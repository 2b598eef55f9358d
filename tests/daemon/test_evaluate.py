import json
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from typer.testing import CliRunner

from bandwise.daemon.cli import app
from bandwise.daemon.jobs.cohort import load_cohort
from bandwise.daemon.jobs.converting import convert_cube
from bandwise.daemon.jobs.evaluation import Evaluation, Family, Validation, evaluate
from bandwise.daemon.jobs.training import train_cohort
from bandwise.daemon.report import plots
from bandwise.daemon.report.page import write_report
from bandwise.drivers import open_cube
from bandwise.models import Recipe, load_model
from bandwise.models.learning.scores import score
from bandwise.models.learning.validation import HeldOut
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


def test_one_patient_trains_unvalidated_but_cannot_be_evaluated(manifest, tmp_path):
    path = manifest(("P001.zarr", "A", "x"), ("P002.zarr", "A", "y"))
    facts = run("train", path, "--out", tmp_path / "m", "--max-bands", 3, "--nuclei")
    assert facts["verdict"].startswith("Unvalidated")
    assert facts["needs_nm"][:2] == [540, 610]
    assert "only one patient" in run("evaluate", path, code=2)["error"]
    assert "--overwrite" in run("train", path, "--out", tmp_path / "m", code=2)["error"]


def run(*arguments, code=0):
    """The command in this process, which spares its imports."""
    done = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return json.loads(done.stdout)


@pytest.mark.parametrize(("command", "option"), [("train", "--out"), ("evaluate", "--report")])
def test_a_result_replaces_neither_the_data_nor_a_folder(command, option, tmp_path):
    path = table(tmp_path / "a.csv")
    before = path.read_bytes()
    for target, message in [(path, "is the training data"), (tmp_path, "is a folder")]:
        assert message in run(command, path, option, target, "--overwrite", code=2)["error"]
    assert path.read_bytes() == before


def envi(path, od):
    np.asarray(od, "<f4").tofile(path.with_suffix(".img"))
    path.write_text(
        "ENVI\ndescription = {optical density}\nsamples = 12\nlines = 12\nbands = 3\n"
        "data type = 4\ninterleave = bsq\nwavelength units = nm\nwavelength = {460, 540, 610}\n"
    )
    return path


def photograph(path, seed):
    Image.fromarray(np.random.default_rng(seed).integers(90, 160, (12, 12, 3), np.uint8)).save(path)
    return path


def test_photographs_and_narrow_bands_never_stand_in_for_each_other(manifest, tmp_path):
    noise = np.random.default_rng(0).normal(0.5, 0.02, (2, 3, 12, 12))
    narrow = [envi(tmp_path / f"{i}.hdr", od) for i, od in enumerate(noise)]
    broad = [photograph(tmp_path / f"{i}.png", i) for i in range(2)]
    for name, content in [("t.ome.tif", "transmittance"), ("d.hdr", "optical-density")]:
        convert_cube(broad[0], tmp_path / name, content)
        broad.append(tmp_path / name)
        light = [open_cube(path).transmittance([0, 1, 2]) for path in (broad[0], broad[-1])]
        np.testing.assert_allclose(*light, rtol=1e-5)
    for own, others in [(narrow, broad), (broad, narrow)]:
        cohort = load_cohort(manifest((own[0], "A", "x"), (own[1], "A", "y")))
        train_cohort(cohort, Recipe(features="full"), tmp_path / "m", None)
        model = load_model(tmp_path / "m")
        assert (model.classify(open_cube(own[-1])).labels >= 0).any()
        for other in others:
            with pytest.raises(ValueError, match="colour photographs"):
                model.classify(open_cube(other))
    with pytest.raises(ValueError, match="row 4: these are photographs"):
        load_cohort(manifest((narrow[0], "A", "x"), (narrow[1], "A", "y"), (broad[0], "A", "y")))
    with pytest.raises(ValueError, match="row 5: these are real"):
        load_cohort(manifest(*GOOD, (narrow[0], "D", "y")))


def test_few_bands_may_match_by_chance_but_not_in_a_whole_patient(tmp_path):
    path, rows = tmp_path / "a.csv", "patient,label,1,2,3\na,x,9,9,9\na,y,1,2,3\nb,x,9,9,9\n"
    path.write_text(rows + "b,y,1,2,4")
    assert load_cohort(path).patients == ["a", "b"]
    path.write_text(rows + "b,y,1,2,3")
    with pytest.raises(ValueError, match="rows 2, 4: the same set of spectra"):
        load_cohort(path)


def test_a_table_has_no_stains_to_vary(tmp_path):
    assert "table" in run("evaluate", table(tmp_path / "a.csv"), "--vary-stains", code=2)["error"]


def test_a_blank_band_is_named(manifest, tmp_path):
    path = envi(tmp_path / "a.hdr", np.ones((3, 12, 12)) * [[[np.nan]], [[1]], [[1]]])
    with pytest.raises(ValueError, match=r"row 2: .* no valid pixel at 460 nm"):
        load_cohort(manifest((path, "A", "x")))


@pytest.mark.parametrize("unfamiliar", [[0], [1], [0, 1]])
def test_a_class_that_is_all_unfamiliar_scores_a_toss_up(unfamiliar, tmp_path):
    cohort = load_cohort(table(tmp_path / "a.csv"))
    label = cohort.samples.label
    held_out = HeldOut(np.eye(2)[label][None], ~np.isin(label, unfamiliar)[None], [6])
    scores = score(cohort.samples, held_out, "pixel")
    expected = [0.5 if i in unfamiliar else 1 for i in range(2)]
    assert [scores.sensitivity.value, scores.specificity.value] == expected
    assert scores.balanced_accuracy.value == np.mean(expected)
    strong = Validation(held_out, {"pixel": scores}, 0.5)
    evaluation = Evaluation(cohort, 0, [Family(Recipe(), strong, strong, False, {})])
    for draw in (plots.roc, plots.calibration):
        draw(evaluation, Figure().subplots())


@pytest.mark.filterwarnings("ignore")
def test_a_dask_cluster_gives_equal_results(cohort, model_file, tmp_path):
    distributed = pytest.importorskip("distributed")
    small = write_cohort(tmp_path / "c", 4, shape=(64, 64), wavelengths_nm=[450, 540, 610, 650])
    cubes = sorted(cohort.parent.glob("P00[12].zarr"))
    commands = [
        ("evaluate", small, "--max-bands", 2),
        ("classify", *cubes, "--model", model_file, "--out", tmp_path, "--overwrite"),
    ]
    # Workers in this process have no libraries to import, yet get their tasks pickled, over TCP.
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": False, "protocol": "tcp://"}
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**loopback, **options) as cluster:
        remote = [run(*c, "--scheduler", cluster.scheduler_address) for c in commands]
        assert cluster.scheduler.n_tasks > 0
    local = [run(*c, "--jobs", 1) for c in commands]
    for kind in ("strong", "weak"):
        for figure in ("balanced_accuracy", "auc", "interval"):
            assert remote[0][kind][figure] == pytest.approx(local[0][kind][figure], abs=1e-6)
    assert remote[1] == local[1]
