import numpy as np
import pytest
from PIL import Image

from bandwise.drivers import open_cube, read_field
from bandwise.models import load_model
from bandwise.models.maps import GLASS


def test_demo(bandwise, model_file, tmp_path):
    options = "--size", "256x256", "--bands", "model", "--model", model_file, "--out", tmp_path
    report = bandwise("demo", *options)
    assert report["simulated"]
    assert [field["status"] for field in report["fields"]] == ["complete"] * 2
    for field in report["fields"]:
        assert field["exposures"] <= 4
        assert field["agreement"] > 0.8
        assert read_field(field["path"]).status == "complete"
        with Image.open(field["overlay"]) as overlay:
            assert min(overlay.size) >= 256


@pytest.fixture(scope="module")
def bladder(bandwise, data, tmp_path_factory):
    """The maps of the real cube: live on the simulated rig, and from its file."""
    out = tmp_path_factory.mktemp("bladder")
    header, model_file = data / "bladder" / "bladder.hdr", out / "bladder.model"
    bandwise("train", data / "bladder" / "manifest.csv", "--out", model_file)
    options = "--model", model_file, "--fields", 1, "--bands", "model", "--out", out
    (field,) = bandwise("demo", "--replay", header, *options)["fields"]
    return read_field(field["path"]).read_map(), load_model(model_file).classify(open_cube(header))


def test_a_replay_agrees_with_the_file(bladder):
    live, offline = bladder
    assert np.mean((live.labels == offline.labels)[offline.labels >= 0]) >= 0.98


def test_a_replay_maps_the_half_that_was_not_annotated(bladder):
    """The boxes are model-labelled, from the true-colour image."""
    live, _ = bladder
    boxes = {"epithelium": np.s_[560:610, 520:660], "stroma": np.s_[400:560, 200:340]}
    for name, box in boxes.items():
        labels = live.labels[box]
        assert np.mean(labels >= 0) > 0.7
        assert np.mean(labels[labels >= 0] == live.classes.index(name)) > 0.9
    lumen = np.s_[290:400, 740:830]
    assert np.mean(live.status[lumen] == GLASS) > 0.99
    assert np.all(live.labels[lumen] == -1)
