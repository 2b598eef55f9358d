"""Cross-validation. Each fold fits on its training samples, and on nothing else."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray

from bandwise.models.card import Recipe
from bandwise.models.classifier import softmax
from bandwise.models.learning.architecture import fit_architecture
from bandwise.models.learning.fitting import fit
from bandwise.models.learning.samples import Indices, Samples, deal

Progress = Callable[[int, int], None]
"""Told the steps done, and the steps in all."""


@dataclass(frozen=True)
class Trial:
    recipe: Recipe
    strong: bool = True
    """Weak validation deals out samples as if each came from a patient of its own."""
    repeats: int = 3
    """How many times the folds are dealt."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    """What each sample was taken for, by a classifier that was fitted without it."""

    probability: NDArray[np.float64]  # repeats x samples x classes
    classified: NDArray[np.bool_]  # repeats x samples; false where it was unfamiliar
    exposures: list[int]  # of each fold's classifier


def cross_validate(
    samples: Samples, trials: Sequence[Trial], progress: Progress | None = None
) -> list[HeldOut]:
    """All folds of all trials run side by side, on whichever backend joblib is set to."""
    deals = [[_deal(samples, trial, i) for i in range(trial.repeats)] for trial in trials]
    tasks = [
        delayed(_test)(samples, fold == i, trial)
        for trial, folds in zip(trials, deals, strict=True)
        for fold in folds
        for i in np.unique(fold)
    ]
    finished = []
    for outcome in Parallel(return_as="generator")(tasks):
        finished.append(outcome)
        if progress:
            progress(len(finished), len(tasks))

    outcomes, results = iter(finished), []
    for folds in deals:
        shape = (len(folds), len(samples))
        result = HeldOut(np.empty((*shape, len(samples.classes))), np.empty(shape, bool), [])
        for repeat, fold in enumerate(folds):
            for i, outcome in enumerate(islice(outcomes, fold.max() + 1)):
                at = repeat, fold == i
                result.probability[at], result.classified[at], exposures = outcome
                result.exposures.append(exposures)
        results.append(result)
    return results


def _deal(samples: Samples, trial: Trial, repeat: int) -> Indices:
    group = samples.patient if trial.strong else np.arange(len(samples))
    return deal(group, samples.label, np.random.default_rng([trial.recipe.seed, repeat]))


def _test(
    samples: Samples, held_out: NDArray[np.bool_], trial: Trial
) -> tuple[NDArray[np.float64], NDArray[np.bool_], int]:
    known, unseen = samples[~held_out], samples[held_out]
    logits, familiar = np.zeros((len(unseen), 1)), np.ones(len(unseen), bool)
    if trial.recipe.reads_architecture:
        assert unseen.architecture is not None
        classifier, head = fit_architecture(known, trial.recipe, by_patient=trial.strong)
        plain = unseen.architecture[:, 0]
        logits, familiar = head.logits(plain), head.distance(plain) <= 1
    else:
        (classifier,) = fit(known, trial.recipe, by_patient=trial.strong)
    if samples.pooling:
        familiar &= classifier.familiar(unseen.pixels, unseen.spectra, samples.pooling)
    return softmax(logits + classifier.logits(unseen.spectra)), familiar, len(classifier.bands)
