"""Ending a field once its map has settled, against the best fixed subset (simulated)."""

from dataclasses import replace

import numpy as np

from bandwise.daemon.jobs.cohort import load_cohort
from bandwise.models import Recipe
from bandwise.models.learning.fitting import fit
from bandwise.simulators import write_cohort
from benchmarks import common

COUNTS = np.array([3, 4, 6, 8])  # fewer than three bands cannot tell ink from tissue


def main():
    """A third of the patients train, a third fit the rule, and a third test it."""
    manifest = write_cohort(common.scratch("settling"), 120, shape=(256, 256), mixed=True, seed=1)
    samples = load_cohort(manifest).samples
    known = samples[samples.patient % 3 == 0]
    (full,) = fit(known, Recipe(features="full"))
    order = fit(known, Recipe(max_bands=8))[0].bands
    stages = [_within(known, order[:count]) for count in COUNTS]
    (fixed,) = fit(known, Recipe())

    def fields(part):
        """For each field: every stage's accuracy and mean confidence."""
        rows = []
        for patient in np.unique(samples.patient)[part::3]:
            field = samples[samples.patient == patient]
            answers = [stage(field) for stage in stages]
            rows.append([(_accuracy(field, a), a.max(axis=1).mean()) for a in answers])
        return np.array(rows).transpose(2, 0, 1)

    def ended(accuracy, confidence, threshold):
        settled = np.c_[confidence[:, :-1] >= threshold, np.ones(len(confidence), bool)].argmax(1)
        return COUNTS[settled].mean(), accuracy[np.arange(len(settled)), settled].mean()

    def overall(classifier, part):
        unseen = samples[samples.patient % 3 == part]
        return _accuracy(unseen, classifier.probability(unseen.spectra))

    tuning, wanted = fields(1), overall(full, 1) - 0.01
    thresholds = np.linspace(0.5, 1, 101)
    threshold = next((t for t in thresholds if ended(*tuning, t)[1] >= wanted), 1)
    testing = fields(2)
    exposures, accuracy = ended(*testing, threshold)
    common.heading("rule", "mean exposures", "accuracy on unseen patients")
    common.row("end when the mean confidence is high enough", f"{exposures:.1f}", f"{accuracy:.3f}")
    for count, always in zip(COUNTS, testing[0].mean(axis=0), strict=True):
        common.row("the same bands, a fixed number", count, f"{always:.3f}")
    common.row("the default fixed subset", len(fixed.bands), f"{overall(fixed, 2):.3f}")
    common.row("the full spectrum", 32, f"{overall(full, 2):.3f}")


def _within(samples, bands):
    def narrowed(wide):
        pooling = wide.pooling.model_copy(update={"tissue_band": 0})
        arrays = {"spectra": wide.spectra[:, bands], "pixels": wide.pixels[:, bands]}
        return replace(wide, wavelengths_nm=wide.wavelengths_nm[bands], pooling=pooling, **arrays)

    (classifier,) = fit(narrowed(samples), Recipe(features="full"))
    return lambda field: classifier.probability(field.spectra[:, bands])


def _accuracy(samples, probability):
    return (probability.argmax(axis=1) == samples.label) @ samples.weights()
