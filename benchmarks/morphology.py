"""Tissue architecture on real colon (GlaS): accuracy on unseen patients, robustness and speed."""

import time
from collections import defaultdict
from itertools import product
from statistics import median

import numpy as np
from joblib import parallel_config
from PIL import Image

from bandwise.daemon import Config, launched
from bandwise.daemon import protocol as p
from bandwise.daemon.jobs.cohort import load_cohort
from bandwise.daemon.jobs.evaluation import evaluate
from bandwise.drivers import open_cube
from bandwise.drivers.cohorts.reading import read_cohort
from bandwise.models import GLASS, Recipe, load_model
from bandwise.models.architecture.backbone import DEFAULT, open_backbone
from bandwise.models.learning.samples import deal
from bandwise.models.learning.training import fit_model
from bandwise.simulators.optics import DARK_COUNTS, Optics
from bandwise.simulators.settings import BLANK_UM
from bandwise.simulators.slides import Photograph
from benchmarks import common
from benchmarks.memory import watch

CLASSES = "benign", "malignant"
PIXEL_UM, TILE_PX = 0.62, 128
# Ruifrok and Johnston's vectors, which are not those by which training varies its images.
STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])


def _restained(*factors):
    change = np.linalg.inv(STAINS) * (*factors, 1) @ STAINS
    return lambda rgb: (256 * np.exp(np.log((rgb + 1.0) / 256) @ change) - 1).clip(0, 255).round()


CHANGES = {
    "as they are": np.asarray,
    "through the simulated microscope, 4 bands": None,
    "hematoxylin -30%": _restained(0.7, 1),
    "hematoxylin +30%": _restained(1.3, 1),
    "eosin -30%": _restained(1, 0.7),
    "eosin +30%": _restained(1, 1.3),
    "turned by 90 degrees": np.rot90,
    "mirrored": np.fliplr,
}


def main():
    if not (data := common.real_data()):
        return
    manifest, path = data / "colon/manifest.csv", common.scratch("morphology.model")
    _, seconds, peak = watch("train", manifest, "--features", "morphology", "--out", path)
    print(f"\n`train`, with its validation: {seconds:.0f} s and {peak / 1e6:.0f} MB.")
    _latency(path, data / "colon/images")

    cohort = load_cohort(manifest, backbone=open_backbone(DEFAULT))
    with parallel_config(n_jobs=-1):
        found = evaluate(cohort, [Recipe(features="morphology"), Recipe(features="rgb")])
    common.heading("`evaluate`", "per pixel", "per image", "tissue with no class")
    for family in found.families:
        cells = (family.strong.levels[level].balanced_accuracy for level in ("pixel", "image"))
        cells = (f"{e.value:.3f} ({e.low:.2f} to {e.high:.2f})" for e in cells)
        common.row(family.recipe.features, *cells, f"{family.strong.unclassified_share:.1%}")
    models = _unseen_by(cohort, load_model(path).card)
    _robustness(read_cohort(manifest).entries, models)
    _islands(read_cohort(manifest).entries, models)


def _unseen_by(cohort, card):
    """For each patient, a model that was fitted without them."""
    samples = cohort.samples
    fold = deal(samples.patient, samples.label, np.random.default_rng(0))
    models = [fit_model(samples[fold != i], card, cohort.backbone) for i in np.unique(fold)]
    return {name: models[fold[samples.patient == i][0]] for i, name in enumerate(cohort.patients)}


def _robustness(entries, models):
    common.heading("images", "per tile", "per image", "tissue with no class")
    for name, change in CHANGES.items():
        scores = {label: [] for label in CLASSES}
        for entry in entries:
            model, rgb = models[entry.patient], np.asarray(Image.open(entry.path))
            found = _classified(model, change(rgb)) if change else _acquired(model, entry.path)
            scores[entry.label].append(_score(found, CLASSES.index(entry.label)))
        tile, image, unclassified = np.mean([np.mean(each, 0) for each in scores.values()], 0)
        common.row(name, f"{tile:.3f}", f"{image:.3f}", f"{unclassified:.1%}")


def _islands(entries, models):
    """A square of one class pasted into the other, for each patient who has both."""
    images = defaultdict(list)
    for entry in entries:
        images[entry.patient, entry.label].append(np.asarray(Image.open(entry.path))[:430, :560])
    both = [name for name in models if all(len(images[name, c]) >= 4 for c in CLASSES)]
    common.heading("square", "malignant in benign, called so", "benign in malignant, called so")
    for side in (160, 400):
        square, shares = np.s_[200 : 200 + side, 300 : 300 + side], ([], [])
        for name, label, i in product(both, (0, 1), range(4)):
            around = images[name, CLASSES[1 - label]]
            rgb = np.vstack([np.hstack(around[:2]), np.hstack(around[2:4])])
            rgb[square] = images[name, CLASSES[label]][i][:side, :side]
            labels = _classified(models[name], rgb).labels[square]
            shares[label].append(np.mean(labels[labels >= 0] == label))
        common.row(f"{side * PIXEL_UM:.0f} um", *(f"{np.mean(s):.0%}" for s in shares[::-1]))


def _classified(model, rgb):
    Image.fromarray(rgb.astype(np.uint8)).save(copy := common.scratch("changed.tif"))
    return model.classify(open_cube(copy, pixel_size_um=PIXEL_UM))


def _acquired(model, path):
    slide = Photograph(open_cube(path))
    optics = Optics(slide.shape, 20, [0])
    frames, white = np.empty((2, len(model.bands), *slide.shape), np.uint16)
    for stack, view in ((frames, slide.view(0, 0)), (white, slide.view(*BLANK_UM))):
        for frame, nm in zip(stack, model.wavelengths_nm, strict=True):
            optics.render(frame, view, [(nm, optics.exposure_ms(nm))])
    live = model.live(DARK_COUNTS, white)
    for band, frame in enumerate(frames):
        live.push(band, frame)
    return live.map()


def _score(found, label):
    """Tiles that are under half glass count. One with no classified pixel is wrong."""
    lean, glass = found.probability[label] - 0.5, found.status == GLASS
    tiles = [
        np.s_[top : top + TILE_PX, left : left + TILE_PX]
        for top in range(0, lean.shape[0] - TILE_PX + 1, TILE_PX)
        for left in range(0, lean.shape[1] - TILE_PX + 1, TILE_PX)
    ]
    right = [lean[tile].sum() > 0 for tile in tiles if glass[tile].mean() < 0.5]
    return np.mean(right), lean.sum() > 0, np.mean(found.labels[~glass] < 0)


def _latency(model, images):
    """Four images as one slide of 1024 x 1024."""
    parts = [np.asarray(Image.open(path)) for path in sorted(images.iterdir())]
    parts = [part[:512, :512] for part in parts if min(part.shape[:2]) >= 512]
    slide = Image.fromarray(np.vstack([np.hstack(parts[:2]), np.hstack(parts[2:4])]))
    slide.save(photograph := common.scratch("slide.png"))
    common.heading(
        "1024 x 1024", "last band to map", "during a full scan", "that scan, against no model"
    )
    for name, simulator in (("0.62 um pixels", {"replay": photograph}), ("1 um pixels", {})):
        config = Config(folder=common.scratch(name), model=model, simulator=simulator)
        with launched(config) as daemon, daemon.connect() as client:
            client.calibrate()
            delays, scans = zip(*(_field(client) for _ in range(7)), strict=True)
            alone = median(_field(client, "model")[0] for _ in range(7))
            client.use_model(None)
            plain = median(_field(client)[1] for _ in range(3))
        common.row(
            name, f"{alone:.2f} s", f"{median(delays):.2f} s", f"{median(scans) / plain - 1:+.1%}"
        )


def _field(client, bands="all"):
    times = {}
    for event in client.run(p.Acquire(bands=bands)):
        times[event.taken if isinstance(event, p.Band) else event.type] = time.perf_counter()
    return times.get("map", 0) - times[4], times["stop"] - times["start"]
