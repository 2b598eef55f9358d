"""Architecture models with the real weights, from labelled images to a live map."""

import csv
from collections import defaultdict

import numpy as np
import pytest
from PIL import Image

from bandwise.daemon import protocol as p
from bandwise.daemon.jobs.classifying import classify_files
from bandwise.daemon.jobs.cohort import load_cohort
from bandwise.daemon.jobs.evaluation import evaluate
from bandwise.daemon.jobs.training import train_cohort
from bandwise.daemon.report.page import write_report
from bandwise.drivers import open_cube
from bandwise.models import GLASS, TISSUE, UNFAMILIAR, Recipe, cubes, load_model
from bandwise.models.learning.views import VARIED_VIEWS
from bandwise.simulators import write_cohort

UNSEEN = "1"  # a patient with images of both classes
PIXEL_UM = 0.62


@pytest.fixture(scope="module")
def images(data):
    """Paths, by patient and label."""
    found = defaultdict(list)
    for row in csv.DictReader((data / "colon/manifest.csv").read_text().splitlines()):
        found[row["patient"], row["label"]].append(data / "colon" / row["path"])
    return found


@pytest.fixture(scope="module")
def trained(images, backbone, tmp_path_factory):
    """A model of two images for each patient and class, and how many passes the backbone made."""
    folder, passes = tmp_path_factory.mktemp("colon"), []
    rows = [(f, *key) for key, files in images.items() for f in files[:2] if key[0] != UNSEEN]
    with (folder / "manifest.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "patient", "label"), *rows])
    with backbone._network.register_forward_hook(lambda *_: passes.append(1)):
        cohort = load_cohort(folder / "manifest.csv", backbone=backbone, pixel_size_um=PIXEL_UM)
        train_cohort(cohort, Recipe(features="morphology"), folder / "colon.model", None)
    return folder / "colon.model", len(passes) / len(rows)


@pytest.fixture
def classify(trained, tmp_path):
    def run(rgb, pixel_size_um=PIXEL_UM):
        Image.fromarray(rgb).save(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.tif")
        return load_model(trained[0]).classify(open_cube(path, pixel_size_um=pixel_size_um))

    return run


@pytest.fixture(scope="module")
def pair(images):
    """Benign beside malignant, too wide for one tile."""
    halves = [Image.open(images[UNSEEN, label][0]) for label in ("benign", "malignant")]
    return np.hstack([np.asarray(half)[:420, :560] for half in halves])


def agreement(first, second):
    both = (first >= 0) & (second >= 0)
    assert both.mean() > 0.7
    return np.mean(first[both] == second[both])


def test_it_holds_on_unseen_patients_and_no_fold_runs_the_backbone(trained):
    path, passes_per_image = trained
    model = load_model(path)
    assert model.card.strong.value > 0.75  # from 20 images; colour gives 0.55 from all 96
    assert passes_per_image == 1 + VARIED_VIEWS
    assert model.wavelengths_nm[model.bands].tolist() == [540, 620, 520, 460]


def test_a_map_follows_the_tissue_at_any_scale_or_turn(classify, pair):
    labels = classify(pair).labels
    assert agreement(labels, np.repeat([0, 1], 560) * np.ones((420, 1), int)) > 0.85
    assert agreement(labels, np.rot90(classify(np.rot90(pair)).labels, -1)) > 0.9
    assert agreement(labels[::2, ::2], classify(pair[::2, ::2], 2 * PIXEL_UM).labels) > 0.9


def test_strips_change_nothing(classify, pair, monkeypatch):
    whole = classify(pair)
    monkeypatch.setattr(cubes, "STRIP_VALUES", 1)
    np.testing.assert_allclose(classify(pair).probability, whole.probability, atol=1e-4)


def test_glass_ink_and_formless_stain_get_no_class(classify, pair):
    marked = pair[:, :560].copy()
    marked[:100], marked[300:, :200] = 255, marked[300:, :200] * np.array([0.1, 0.6, 0.3])
    found = classify(marked)
    assert (found.status[:100] == GLASS).all()
    assert (found.status[310:, :190] == UNFAMILIAR).all()
    assert np.mean(found.status[150:280] == TISSUE) > 0.8
    assert np.array_equal(found.labels >= 0, found.status == TISSUE)
    shuffled = np.random.default_rng(0).permutation(pair.reshape(-1, 3)).reshape(pair.shape)
    assert (classify(shuffled).labels == -1).all()


@pytest.mark.parametrize(
    ("pixel_size_um", "message"), [(4, "too coarse"), (0.5, "210 x 560 um.* from 258 um")]
)
def test_a_scale_that_shows_no_architecture_is_refused(classify, pair, pixel_size_um, message):
    with pytest.raises(ValueError, match=message):
        classify(pair, pixel_size_um)


@pytest.mark.parametrize("tint", [(0.9, 0.9, 0.9), (0.95, 0.93, 0.88)])
def test_off_white_glass_is_glass(classify, pair, tint):
    marked = pair.copy()
    marked[:100] = 255
    status, dimmed = classify(marked).status, classify((marked * tint).astype(np.uint8)).status
    assert (dimmed[:100] == GLASS).all()
    assert np.mean((dimmed == GLASS) == (status == GLASS)) > 0.95


def test_a_result_says_when_most_has_no_class(trained, pair, tmp_path):
    Image.fromarray(pair[..., [1, 0, 2]] // 2).save(path := tmp_path / "green.tif")
    options = {"pixel_size_um": PIXEL_UM}
    done = classify_files([path], trained[0], tmp_path / "out", True, options, lambda *_: None)
    assert "Most of the tissue" in done["cubes"][0]["warning"]


def test_a_result_says_when_it_assumed_the_scale(trained, images, tmp_path):
    for size_um, said in ((None, True), (PIXEL_UM, False)):
        options, paths = {"pixel_size_um": size_um}, images[UNSEEN, "benign"][:1]
        done = classify_files(paths, trained[0], tmp_path, True, options, lambda *_: None)
        (result,) = done["cubes"]
        assert ("taken as in training, 0.62 um" in result["verdict"]) == said
        assert bool(result["warning"]) == said


def test_a_photograph_passes_through_the_daemon(
    trained, pair, classify, simulated_station, tmp_path
):
    Image.fromarray(pair).save(slide := tmp_path / "slide.png")
    client = simulated_station(trained[0], replay=slide)
    events = {event.type: event for event in client.run(p.Acquire(bands="model"))}
    found, stop = events["map"], events["stop"]
    assert (stop.status, stop.exposures, found.final, found.simulated) == (
        "complete",
        4,
        True,
        True,
    )
    assert "No pixel size" in found.model.verdict
    assert agreement(found.labels, classify(pair).labels) > 0.9
    assert (
        agreement(found.labels, load_model(trained[0]).classify(open_cube(stop.path)).labels)
        > 0.999
    )

    (glass,) = client.acquire(bands="model", positions_um=[(5000, 0)])
    assert glass.exposures == 1
    assert (load_model(trained[0]).classify(open_cube(glass.path)).status == GLASS).all()
    with pytest.raises(ValueError, match="too coarse"):
        load_model(trained[0]).classify(open_cube(glass.path, pixel_size_um=4))


@pytest.fixture(scope="module")
def small_cohort(backbone, tmp_path_factory):
    return write_cohort(
        tmp_path_factory.mktemp("cubes"), 4, shape=(160, 160), wavelengths_nm=range(445, 700, 25)
    )


def test_cubes_compare_spectrum_architecture_and_both(bandwise, small_cohort):
    families = bandwise("evaluate", small_cohort, "--features", "both", "--jobs", 1)["families"]
    assert [family["features"] for family in families] == ["both", "best-basis", "morphology"]
    assert families[2]["exposures"] == 4


def test_a_report_of_architecture_alone(small_cohort, backbone, tmp_path):
    cohort = load_cohort(small_cohort, backbone=backbone)
    write_report(evaluate(cohort, [Recipe(features="morphology")], curves=True), tmp_path / "a")
    assert "with morphology features and 4 exposures" in (tmp_path / "a").read_text("utf-8")


def test_both_gives_the_same_map_live_as_from_a_file(small_cohort, backbone, tmp_path):
    cohort = load_cohort(small_cohort, backbone=backbone)
    train_cohort(cohort, Recipe(features="both", max_bands=5), tmp_path / "both.model", None)
    model, cube = load_model(tmp_path / "both.model"), open_cube(small_cohort.parent / "P001.zarr")
    assert len(model.bands) == 5
    live = model.live(0, np.ones(cube.shape, np.float32), np.inf)
    for band in reversed(range(cube.shape[0])):
        live.push(band, cube.transmittance([band])[0])
    found = model.classify(cube)
    assert np.mean(found.labels >= 0) > 0.5
    np.testing.assert_allclose(live.map().probability, found.probability, atol=1e-3)
    with pytest.raises(ValueError, match="Colour takes 4 bands, not 3"):
        train_cohort(cohort, Recipe(features="morphology", max_bands=3), tmp_path / "x", None)
