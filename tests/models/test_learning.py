from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score, recall_score, roc_auc_score

from bandwise.models import Recipe
from bandwise.models.learning.fitting import fit
from bandwise.models.learning.samples import deal
from bandwise.models.learning.scores import reliability, score
from bandwise.models.learning.training import train
from bandwise.models.learning.validation import HeldOut, Trial, cross_validate

ABOUT = {"trained_on": "", "simulated": False, "pixel_size_um": None}


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe(),
        Recipe(features="pca", max_bands=5, vary_stains=True),
        Recipe(classifier="network", measure="j-divergence", max_bands=3),
    ],
)
def test_no_step_sees_the_test_patients(make_samples, recipe, monkeypatch):
    """If any step did, changing one test patient would change what is said of the others."""
    samples, trial = make_samples(patients=10, each=30, effect=0.01), Trial(recipe, repeats=1)
    fold = deal(samples.patient, samples.label, np.random.default_rng([recipe.seed, 0]))
    changed = samples.patient == 0
    beside = (fold == fold[changed][0]) & ~changed
    spectra = samples.spectra + changed[:, None] * np.random.default_rng(0).random((1, 16), "f4")

    (before,) = cross_validate(samples, [trial])
    (after,) = cross_validate(replace(samples, spectra=spectra, pixels=spectra), [trial])

    assert beside.any()
    np.testing.assert_array_equal(after.probability[0, beside], before.probability[0, beside])
    np.testing.assert_array_equal(after.classified[0, beside], before.classified[0, beside])
    others = fold != fold[changed][0]  # the change is one that training does notice
    assert not np.allclose(after.probability[0, others], before.probability[0, others])


@given(
    st.lists(st.sets(st.integers(0, 3), min_size=1), min_size=2, max_size=30), st.integers(0, 99)
)
def test_folds_keep_patients_whole_and_every_class_in_training(classes_of, seed):
    pairs = [(p, c) for p, classes in enumerate([*classes_of, *[range(4)] * 2]) for c in classes]
    patient, label = np.array(pairs).T
    fold = deal(patient, label, np.random.default_rng(seed))
    assert all(len(set(fold[patient == p])) == 1 for p in patient)
    assert all(len(set(label[fold != f])) == 4 for f in fold)


def test_patients_weigh_equally_however_many_pixels_they_have(make_samples):
    samples = replace(make_samples(patients=7), pooling=None)
    crowded = samples[
        np.r_[np.arange(len(samples)), np.flatnonzero(samples.patient == 2).repeat(20)]
    ]
    totals = np.bincount(crowded.patient, crowded.weights())
    np.testing.assert_allclose(totals, [1 / 8, 1 / 6] * 3 + [1 / 8])
    for features in ("best-basis", "pca"):
        plain, repeated = (fit(s, Recipe(features=features))[0] for s in (samples, crowded))
        np.testing.assert_allclose(
            repeated.probability(samples.spectra), plain.probability(samples.spectra), atol=1e-3
        )


@pytest.mark.parametrize("classes", [2, 3])
def test_scores_are_those_of_scikit_learn(make_samples, classes):
    rng = np.random.default_rng(0)
    samples = make_samples(patients=12, classes=classes)
    samples = samples[rng.random(len(samples)) < (samples.patient + 1) / 12]
    odds = rng.integers(1, 6, (len(samples), classes)) + np.eye(classes)[samples.label]
    probability = odds / odds.sum(axis=1, keepdims=True)
    held_out = HeldOut(probability[None], np.ones((1, len(samples)), bool), [])
    case, called = np.nonzero(odds == odds.max(axis=1, keepdims=True))  # ties share a case
    truth, weight = samples.label[case], (samples.weights() / np.bincount(case))[case]

    found = score(samples, held_out, "pixel", positive=1)

    assert [estimate.value for _, estimate in found] == pytest.approx(
        [
            balanced_accuracy_score(truth, called, sample_weight=weight),
            recall_score(truth == 1, called == 1, sample_weight=weight),
            recall_score(truth != 1, called != 1, sample_weight=weight),
            roc_auc_score(samples.label == 1, probability[:, 1], sample_weight=samples.weights()),
        ]
    )
    means = [probability[samples.patient == p].mean(axis=0).argmax() for p in range(12)]
    per_patient = score(samples, held_out, "patient").balanced_accuracy.value
    assert per_patient == pytest.approx(balanced_accuracy_score(np.arange(12) % classes, means))


def test_intervals_cover_the_truth_when_patients_differ(make_samples):
    samples, rng, covered = make_samples(patients=16, each=40), np.random.default_rng(0), 0
    for _ in range(100):
        right = rng.random(len(samples)) < rng.beta(1.4, 0.6, 16)[samples.patient]  # 0.7 on average
        probability = np.eye(2)[np.where(right, samples.label, 1 - samples.label)]
        held_out = HeldOut(probability[None], np.ones((1, len(samples)), bool), [])
        estimate = score(samples, held_out, "pixel").balanced_accuracy
        covered += estimate.low <= 0.7 <= estimate.high
    assert covered >= 92


def test_probabilities_are_calibrated_on_unseen_patients(make_samples):
    samples = make_samples(patients=60, each=40, effect=0.012)
    (held_out,) = cross_validate(samples, [Trial(Recipe(features="full"), repeats=1)])
    stated, found = reliability(samples, held_out, 1)
    assert np.ptp(stated) > 0.7
    assert np.abs(stated - found).mean() < 0.08


def test_weak_validation_recognises_patients_where_there_is_nothing_else(make_samples):
    samples, recipe = make_samples(effect=0, bands=32), Recipe(features="full")
    strong, weak = cross_validate(samples, [Trial(recipe), Trial(recipe, False, 1)])
    assert score(samples, weak, "pixel").balanced_accuracy.value > 0.8
    assert score(samples, strong, "pixel").balanced_accuracy.low < 0.5


@pytest.mark.parametrize(
    ("cohort", "start"),
    [
        ({"effect": 0}, "Cannot be told from chance."),
        ({"patients": 4, "effect": 0.2}, "Cannot be told from chance."),
        ({"effect": 0.2}, "Balanced accuracy 1.00"),
    ],
)
def test_a_model_says_how_far_to_trust_it(make_samples, cohort, start):
    assert train(make_samples(**cohort), Recipe(max_bands=3), **ABOUT).card.verdict.startswith(
        start
    )


def test_only_the_network_learns_a_curved_boundary(make_samples):
    samples = make_samples(each=150, effect=0)
    samples = replace(samples, label=(abs(samples.spectra[:, 10] - 0.21) < 0.09).astype(int))
    trials = [Trial(Recipe(classifier=c, max_bands=16), repeats=1) for c in ("logistic", "network")]
    straight, curved = (
        score(samples, h, "pixel").auc.value for h in cross_validate(samples, trials)
    )
    assert straight < 0.65 < 0.9 < curved


def test_bands_are_the_fewest_that_do_the_job_and_the_best_comes_first(make_samples):
    samples = make_samples(patients=20, effect=0.1)
    *early, final = fit(samples, Recipe(), provisional=True)
    assert samples.wavelengths_nm[final.bands[:2]].tolist() == [538, 646]
    assert len(final.bands) <= 5
    assert not np.delete(final.weights, final.bands, axis=1).any()
    assert early[0].bands.tolist() == final.bands[:2].tolist()
    assert [len(fit(samples, Recipe(max_bands=n))[0].bands) for n in (1, 2, 7, 99)] == [1, 2, 7, 16]


def test_a_lamp_that_has_dimmed_does_not_change_the_answer(make_samples):
    samples = make_samples(patients=20, effect=0.03)
    (classifier,) = fit(samples, Recipe())
    calls = [classifier.logits(samples.spectra - np.log10(lamp)).argmax(1) for lamp in (1, 0.93)]
    assert np.mean(calls[0] == samples.label) > 0.95
    assert np.mean(calls[0] == calls[1]) > 0.97
