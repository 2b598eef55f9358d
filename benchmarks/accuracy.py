"""Balanced accuracy: feature families, exposures, and the defence against staining."""

from dataclasses import replace

import numpy as np
from joblib import parallel_config

from bandwise.daemon.jobs.cohort import load_cohort
from bandwise.daemon.jobs.evaluation import evaluate
from bandwise.daemon.jobs.training import families_for
from bandwise.models import Recipe, unmix
from bandwise.models.learning.fitting import fit
from bandwise.models.learning.scores import score
from bandwise.models.learning.validation import Trial, cross_validate
from bandwise.models.stains import stain_spectra
from bandwise.simulators import write_cohort
from benchmarks import common


def main():
    data = common.real_data()
    paths = {"simulated, effect 1": write_cohort(common.scratch("sixty"), 60, shape=(256, 256))}
    if data:
        paths["mouse colon"] = data / "spectra/mouse-colon-raman.csv"
        paths["brain"] = data / "spectra/brain-ftir.csv"
    with parallel_config(n_jobs=-1):
        cohorts = {name: load_cohort(path) for name, path in paths.items()}
        null = load_cohort(write_cohort(common.scratch("null"), 60, effect=0, shape=(256, 256)))
        common.heading("data", "features", "exposures", "strong (95% interval)", "weak")
        for name, cohort in cohorts.items():
            recipes = [Recipe(features=family) for family in families_for(cohort)]
            _compare(name, cohort, [recipes[0], Recipe(measure="j-divergence"), *recipes[1:]])
        _compare("simulated, effect 0", null, [Recipe(), Recipe(features="full")])

        counts = (3, 4, 8)
        common.heading("data", *(f"{n} bands" for n in counts), "full spectrum")
        recipes = [*(Recipe(max_bands=n) for n in counts), Recipe(features="full")]
        for name, cohort in cohorts.items():
            common.row(name, *_strong(cohort.samples, recipes))
        if data:
            bladder = load_cohort(data / "bladder/manifest.csv").samples
            common.row("bladder, held-out patches", *_strong(_by_patch(bladder), recipes))

        common.heading("data", "plain", "--vary-stains")
        recipes = [Recipe(), Recipe(vary_stains=True)]
        simulated = cohorts["simulated, effect 1"].samples
        common.row("simulated, effect 1", *_strong(simulated, recipes))
        common.row(
            "the same, one stain off by 30%", *_restained(simulated, simulated.patient, recipes)
        )
        if data:
            common.row(
                "bladder, one stain off by 30%", *_restained(bladder, bladder.patch, recipes)
            )
            common.row(
                "colon, RGB", *_strong(load_cohort(data / "colon/manifest.csv").samples, recipes)
            )


def _compare(name, cohort, recipes):
    for family in evaluate(cohort, recipes).families:
        recipe, strong, weak = family.recipe, family.strong, family.weak.headline.balanced_accuracy
        title = recipe.features + f", {recipe.measure}" * (recipe.features == "best-basis")
        common.row(
            name, title, strong.exposures, strong.headline.balanced_accuracy, f"{weak.value:.2f}"
        )


def _strong(samples, recipes):
    outcomes = cross_validate(samples, [Trial(recipe) for recipe in recipes])
    return [f"{score(samples, o, 'pixel').balanced_accuracy.value:.3f}" for o in outcomes]


def _by_patch(samples):
    """One specimen: this says nothing of other patients."""
    return replace(samples, patient=samples.patch)


def _restained(samples, group, recipes):
    """Train on half of the groups; test on the others, with each stain up and down in turn."""
    held_out = group // 2 % 2 == 1
    known, unseen = samples[~held_out], samples[held_out]
    grid = samples.wavelengths_nm
    amounts = unmix(unseen.spectra.T, grid).T
    changes = [(0.3, 0), (-0.3, 0), (0, 0.3), (0, -0.3)]
    tests = [unseen.spectra + amounts * change @ stain_spectra(grid) for change in changes]
    for recipe in recipes:
        (classifier,) = fit(known, recipe)
        right = [classifier.logits(spectra).argmax(axis=1) == unseen.label for spectra in tests]
        yield f"{np.mean(right @ unseen.weights()):.3f}"
