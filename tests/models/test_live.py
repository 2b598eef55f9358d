"""The kernel against the same mathematics on a whole cube in float64."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import uniform_filter
from scipy.special import softmax

from bandwise.models import GLASS, INVALID, TISSUE, UNFAMILIAR, Recipe, cubes, live
from bandwise.models.learning.sampling import draw
from bandwise.models.learning.training import train
from bandwise.models.stains import stain_spectra

KINDS = {
    "few bands": ({}, {"max_bands": 4}),
    "dense, several blocks": ({"bands": 37}, {"features": "random"}),
    "sparse atoms": ({"bands": 28}, {"max_bands": 28, "n_features": 8}),
    "three classes": ({"classes": 3, "window_px": 5}, {"features": "pca", "n_features": 6}),
    "network": ({"classes": 3}, {"classifier": "network", "max_bands": 5}),
    "nuclei": ({"nuclei": True, "window_px": 9}, {"features": "full"}),
    "colour, unpooled": ({"window_px": 1}, {"features": "rgb"}),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Tiny fields would otherwise take all their bands in one block."""
    monkeypatch.setattr(live, "BLOCK_PX", 0)


@pytest.fixture(scope="module")
def models(make_samples):
    @cache
    def model(kind):
        data, recipe = KINDS[kind]
        samples = make_samples(**data)
        samples = replace(samples, patient=samples.patient * 0)
        return train(samples, Recipe(**recipe), trained_on="", simulated=False, pixel_size_um=None)

    return model


def field(model, shape, seed=0, od=None):
    """Frames, dark and white of patchy tissue with some glass."""
    rng = np.random.default_rng(seed)
    if od is None:
        amounts = rng.uniform((0.02, 0.15), (0.4, 0.7), (*shape, 2)) * (
            rng.random((*shape, 1)) > 0.2
        )
        od = np.moveaxis(amounts @ stain_spectra(model.wavelengths_nm), 2, 0)
        od = od + rng.normal(0, 0.01, od.shape)
    dark = rng.uniform(90, 110, shape)
    white = rng.integers(2500, 3300, od.shape).astype(np.uint16)
    return np.rint(dark + (white - dark) * 10**-od).astype(np.uint16), dark, white


def run(model, frames, dark, white, order=None):
    stream = model.live(dark, white)
    for band in range(len(frames)) if order is None else order:
        stream.push(band, frames[band])
    return stream


def whole_cube(model, frames, dark, white):
    stage, pooling = model.stages[-1], model.pooling
    od = np.log10(white - dark) - np.log10(frames - dark)
    features = np.tensordot(model.weights, od, 1)
    values = np.concatenate([features, od[pooling.bands], np.ones_like(od[:1])])
    stained = od[pooling.tissue_band] > 0.07
    strange = stained & (np.linalg.norm(np.tensordot(stage.whitening, values, 1), axis=0) > 1)
    counted = stained & ~strange
    if pooling.nuclei_band is not None:
        counted &= od[pooling.nuclei_band] > 0.15

    def total(plane):
        return (
            uniform_filter(plane * 1.0, pooling.window_px, mode="constant") * pooling.window_px**2
        )

    count = total(counted).round()
    pooled = np.array([total(band * counted) for band in od]) / np.maximum(count, 1)
    strange |= (count < pooling.window_px**2 / 16) | (total(strange).round() > count)
    strange |= pooled[pooling.tissue_band] > stage.densest_od
    status = np.where(stained, np.where(strange, UNFAMILIAR, TISSUE), GLASS)
    logits = stage.logits(pooled.reshape(len(od), -1).T).T.reshape(-1, *status.shape)
    return features, softmax(logits * (status == TISSUE), axis=0), status


def assert_matches(stream, expected):
    features, probability, status = expected
    found = stream.map()
    np.testing.assert_array_equal(found.status, status)
    np.testing.assert_allclose(found.probability, probability, atol=1e-4)
    np.testing.assert_equal(stream.packed_map(), (found.labels, status, found.probability_bytes()))
    np.testing.assert_allclose(stream.features(), features, atol=1e-4)
    clear = np.ptp(np.sort(probability, axis=0)[-2:], axis=0) > 1e-3
    np.testing.assert_array_equal(found.labels[clear], probability.argmax(axis=0)[clear])
    np.testing.assert_array_equal(found.labels < 0, status != TISSUE)


@pytest.mark.parametrize("kind", KINDS)
def test_equals_the_whole_cube_across_tiles_and_threads(models, kind, monkeypatch):
    monkeypatch.setattr(live, "THREAD_PX", 100)
    monkeypatch.setattr(live, "COPY_PX", 100)
    monkeypatch.setattr(live, "THREADS", 3)
    model = models(kind)
    data = field(model, (70, 150))
    expected = whole_cube(model, *data)
    assert np.mean(expected[2] == TISSUE) > 0.5
    assert_matches(run(model, *data), expected)


@given(st.integers(1, 40), st.integers(1, 140), st.integers(0, 999))
def test_any_size_order_type_and_flushing(models, rows, columns, seed):
    model, rng = models("dense, several blocks"), np.random.default_rng(seed)
    frames, dark, white = field(model, (rows, columns), seed)
    stream = run(model, frames[::-1], dark, white)  # an earlier field leaves no trace
    stream.reset()
    for band in rng.permutation(len(frames)):
        frame = frames[band].astype(
            rng.choice(["u2", "f4", "f8", "i4", ">u2"]), order=rng.choice(["C", "F"])
        )
        stream.push(band, frame)
        frame[:] = 0
        if rng.random() < 0.1:
            stream.flush()
    assert_matches(stream, whole_cube(model, frames, dark, white))


@pytest.mark.parametrize("kind", ["few bands", "sparse atoms", "dense, several blocks"])
@pytest.mark.parametrize("counts", [4095, 0, np.nan, np.inf, -np.inf])
def test_a_pixel_that_cannot_be_measured_is_invalid_and_spoils_no_other(models, kind, counts):
    model = models(kind)
    frames, dark, white = field(model, (30, 50))
    frames, spoiled = frames.astype(float), np.zeros((30, 50), bool)
    for i, band in enumerate(model.bands):
        frames[band, 5, i] = counts
        white[band, 9, i] = 0 if counts == 0 else 4095
        spoiled[[5, 9], i] = True
    found = run(model, frames, dark, white).map()
    np.testing.assert_array_equal(found.status == INVALID, spoiled)
    assert (found.labels[spoiled] == -1).all()
    np.testing.assert_allclose(found.probability.sum(axis=0), 1, atol=1e-6)


@pytest.mark.parametrize("kind", ["few bands", "sparse atoms", "dense, several blocks"])
@pytest.mark.parametrize("stranger", ["black ink", "green ink", "brown stain", "fold"])
def test_what_training_never_showed_gets_no_class(models, kind, stranger):
    model = models(kind)
    grid = model.wavelengths_nm
    spectrum = {
        "black ink": np.full(len(grid), 0.8),
        "green ink": 0.9 - 0.7 * np.exp(-(((grid - 530) / 40) ** 2)),
        "brown stain": np.interp(grid, [430, 470, 700], [0.7, 0.7, 0.1]),
        "fold": 3 * np.array([0.2, 0.45]) @ stain_spectra(grid),
    }[stranger]
    od = np.broadcast_to(spectrum[:, None, None], (len(grid), 20, 20))
    found = run(model, *field(model, (20, 20), od=od)).map()
    assert (found.status == UNFAMILIAR).all()
    assert (found.labels == -1).all()


def test_no_map_from_a_missing_repeated_or_misshapen_band(models):
    model = models("few bands")
    frames, dark, white = field(model, (8, 8))
    stream = run(model, frames, dark, white, model.bands[:-1])
    with pytest.raises(ValueError, match=rf"\[{model.bands[-1]}\] have not been pushed"):
        stream.map()
    with pytest.raises(ValueError, match="twice"):
        stream.push(model.bands[0], frames[0])
    with pytest.raises(ValueError, match="shape"):
        stream.push(model.bands[-1], frames[0, :4])
    with pytest.raises(ValueError, match="no band -1"):
        stream.push(-1, frames[0])
    with pytest.raises(ValueError, match="16 bands"):
        model.live(dark, white[:3])


class ArrayCube:
    path, pixel_size_um, simulated, rgb, status = "cube", None, False, False, "complete"

    def __init__(self, model, frames, dark, white):
        self.wavelengths_nm, self.shape = model.wavelengths_nm, frames.shape
        self.values = ((frames - dark) / (white - dark)).astype(np.float32)

    def transmittance(self, bands, rows=slice(None)):
        return self.values[list(bands), rows]


@pytest.mark.parametrize("kind", ["few bands", "nuclei"])
def test_a_cube_read_in_strips_gives_the_live_map(models, kind, monkeypatch):
    monkeypatch.setattr(cubes, "STRIP_VALUES", 1)
    model = models(kind)
    data = field(model, (201, 40))
    _, probability, status = whole_cube(model, *data)
    found = model.classify(ArrayCube(model, *data))
    np.testing.assert_array_equal(found.status, status)
    np.testing.assert_allclose(found.probability, probability, atol=1e-4)


@pytest.mark.parametrize("kind", ["few bands", "nuclei"])
def test_training_sees_the_spectra_that_the_kernel_classifies(models, kind, monkeypatch):
    monkeypatch.setattr(cubes, "STRIP_VALUES", 1)
    model = models(kind)
    cube = ArrayCube(model, *field(model, (150, 30)))
    found, drawn = model.classify(cube), draw(cube, lambda rows: 0, model.pooling, 10**6, 0)
    assert not (found.status == UNFAMILIAR).any() or kind == "nuclei"
    np.testing.assert_allclose(
        model.predict_proba(drawn.spectra), found.probability[:, found.labels >= 0].T, atol=1e-4
    )


def test_a_cube_that_would_be_mapped_wrongly_is_refused(models):
    model = models("few bands")
    cube = ArrayCube(model, *field(model, (8, 8)))

    def carded(**facts):
        return replace(model, card=model.card.model_copy(update=facts))

    with pytest.raises(ValueError, match="simulated tissue"):
        carded(simulated=True).classify(cube)
    cube.pixel_size_um = 0.5
    with pytest.raises(ValueError, match=r"1 um pixels, and cube has 0\.5"):
        carded(pixel_size_um=1.0).classify(cube)
    cube.wavelengths_nm = cube.wavelengths_nm + (cube.wavelengths_nm == 538)
    with pytest.raises(ValueError, match="needs: 538 nm"):
        model.classify(cube)
    cube.status = "partial"
    with pytest.raises(ValueError, match="partial field"):
        model.classify(cube)
