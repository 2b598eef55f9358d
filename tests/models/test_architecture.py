"""The mathematics around the backbone, and the backbone's files."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates
from scipy.special import softmax

from bandwise.models import GLASS, TISSUE, UNFAMILIAR, Map, Recipe
from bandwise.models.architecture import backbone as backbones
from bandwise.models.architecture import patches
from bandwise.models.architecture.backbone import DEFAULT, VARIABLE, open_backbone
from bandwise.models.architecture.reader import Reader, add_scores
from bandwise.models.learning.scores import score
from bandwise.models.learning.validation import Trial, cross_validate
from bandwise.models.learning.views import view

# Its features are a patch's mean colour, so that tiling must change nothing.
MEANS = SimpleNamespace(
    patch_px=2,
    probe=np.zeros(3),
    tokens=lambda tiles: [t.reshape(len(t) // 2, 2, -1, 2, 3).mean((1, 3), "f4") for t in tiles],
)


@given(st.integers(3, 70), st.integers(3, 70), st.tuples(st.integers(3, 40), st.integers(3, 40)))
def test_each_patch_gets_the_mean_of_the_tissue_around_it(rows, columns, trained_on):
    rng = np.random.default_rng([rows, columns])
    colours = rng.integers(0, 200, (rows, columns, 3), np.uint8)
    colours[glass := rng.random((rows, columns)) < 0.3] = 255
    found = patches.describe(
        colours.repeat(2, 0).repeat(2, 1), MEANS, patches.usual_tile([trained_on])
    )
    for row, column in np.argwhere(~glass)[::7]:
        near = np.s_[max(row - 4, 0) : row + 5, max(column - 4, 0) : column + 5]
        np.testing.assert_allclose(found[row, column], colours[near][~glass[near]].mean(0), 1e-4)


def test_varied_views_are_turned_back():
    """On a ramp, a view that was left turned would put light in place of dark."""
    light = np.linspace(0.02, 0.7, 200, dtype="f4") * np.linspace(0.1, 1, 300, dtype="f4")[:, None]
    cube = SimpleNamespace(
        path="ramp",
        shape=(3, *light.shape),
        rgb=True,
        wavelengths_nm=np.array([460.0, 540, 610]),
        transmittance=lambda bands, rows: np.stack([light[rows], 0.8 * light[rows], light[rows]])[
            bands
        ],
    )
    for seed in range(4):
        plain, varied = (
            view(cube, np.arange(0, light.size, 97), 4.0, MEANS, seed).features.mean(2).T
        )
        assert np.corrcoef(plain, varied)[0, 1] > 0.85
        assert 0.1 < np.mean(plain == varied) < 0.3


@given(st.integers(2, 4), st.integers(1, 59))
def test_scores_add_to_the_spectrum_in_strips_as_in_one_piece(classes, cut):
    rng = np.random.default_rng(classes)
    scores = rng.normal(0, 3, (classes + 1, 4, 5)).astype(np.float32)
    scores[0], scores[-1] = 0, rng.uniform(0.5, 1.2, (4, 5))
    spectral = rng.normal(0, 2, (classes, 60, 70))
    status = np.where(rng.random((60, 70)) < 0.2, GLASS, TISSUE).astype(np.uint8)
    at = (np.indices((60, 70)).T + 0.5) * (4 / 60, 5 / 70) - 0.5
    large = np.array([map_coordinates(plane, at.T, order=1, mode="nearest") for plane in scores])
    expected = np.where((status == TISSUE) & (large[-1] > 1), UNFAMILIAR, status)
    logits = (spectral + large[:-1]) * (expected == TISSUE)

    for rows in (slice(0, cut), slice(cut, 60)):
        part = Map.empty(("x",) * classes, status[rows].shape)
        part.probability[:], part.status[:] = softmax(spectral[:, rows], axis=0), status[rows]
        add_scores(part, scores, rows, 60)
        assert np.array_equal(part.status, expected[rows])
        assert np.array_equal(part.labels, np.where(expected, -1, logits.argmax(0))[rows])
        np.testing.assert_allclose(part.probability, softmax(logits, axis=0)[:, rows], atol=1e-4)


@pytest.mark.parametrize(
    ("in_spectrum", "in_architecture"), [(False, False), (True, False), (False, True)]
)
def test_both_does_as_well_as_the_better(make_samples, in_spectrum, in_architecture):
    """Each patient has a look of their own, which must not pass for a class."""
    samples, rng = (
        make_samples(patients=24, each=20, effect=0.1 * in_spectrum),
        np.random.default_rng(1),
    )
    features = rng.normal(0, 1, (len(samples), 2, 12))
    features += rng.normal(0, 1, (24, 1, 12))[samples.patient]
    features[..., :4] += 3 * in_architecture * samples.label[:, None, None]
    samples = replace(samples, architecture=features.astype(np.float32))
    (held_out,) = cross_validate(samples, [Trial(Recipe(features="both"), repeats=1)])
    accuracy = score(samples, held_out, "pixel").balanced_accuracy
    assert accuracy.value > 0.9 if in_spectrum or in_architecture else accuracy.low < 0.5


def test_without_pytorch_the_message_gives_the_command(monkeypatch):
    monkeypatch.setattr(backbones, "find_spec", lambda name: None)
    with pytest.raises(ValueError, match=r'pip install "\.\[morphology\]"'):
        open_backbone(DEFAULT)


@pytest.fixture
def folder(backbone, tmp_path):
    """Another kind of vision transformer, untrained."""
    from transformers import ViTConfig, ViTModel

    config = ViTConfig(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, patch_size=8)
    ViTModel(config).save_pretrained(tmp_path / "vit")
    levels = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (tmp_path / "vit/preprocessor_config.json").write_text(json.dumps(levels))
    return tmp_path / "vit"


def test_another_backbone_is_found_by_its_hash_after_it_moves(folder, monkeypatch):
    first = open_backbone(str(folder))
    assert next(first.tokens([np.zeros((24, 40, 3), np.uint8)])).shape == (3, 5, 16)
    reader = Reader(first.name, first.sha256, first.probe, patches.TILE, None)
    monkeypatch.setenv(VARIABLE, str(shutil.move(folder, folder.with_name("moved"))))
    assert np.array_equal(reader.open().probe, first.probe)
    with pytest.raises(ValueError, match="no longer gives the answers"):
        replace(reader, probe=-first.probe).open()
    monkeypatch.setenv(VARIABLE, "mistyped")
    with pytest.raises(ValueError, match=f"{VARIABLE}=mistyped lacks"):
        reader.open()
    monkeypatch.delenv(VARIABLE)
    with pytest.raises(ValueError, match=f"not a folder.* set {VARIABLE}"):
        reader.open()


def test_other_weights_are_refused(folder, backbone):
    with pytest.raises(ValueError, match="not those that the model was trained with"):
        open_backbone(str(folder), backbone.sha256)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.safetensors", None, "lacks model.safetensors"),
        ("model.safetensors", "cut short", "damaged"),
        ("config.json", '{"model_type": "dinov2", "hidden_size": 24}', "damaged"),
        ("preprocessor_config.json", "{}", "damaged"),
    ],
)
def test_a_bad_backbone_is_refused(folder, file, content, message):
    (folder / file).write_text(content) if content else (folder / file).unlink()
    with pytest.raises(ValueError, match=message):
        open_backbone(str(folder))
