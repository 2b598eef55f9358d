"""Everything that is learned from data, in one function, so that a fold can hold all of it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from bandwise.models import features
from bandwise.models.card import Recipe
from bandwise.models.classifier import Classifier, Floats, affine, planes
from bandwise.models.learning.bands import choose_bands
from bandwise.models.learning.heads import Head, fit_tuned
from bandwise.models.learning.samples import Indices, Samples, deal
from bandwise.models.learning.variation import vary

MOST_SAMPLES = 10_000
PROVISIONAL_BANDS = (2, 4, 8)
NOISE_OD = 0.015  # a pixel may differ from training by a noisier rig's noise, and stay familiar
MARGIN = 1.3  # beyond all but one in a thousand training pixels


def fit(
    samples: Samples, recipe: Recipe, *, provisional: bool = False, by_patient: bool = True
) -> tuple[Classifier, ...]:
    """The final classifier, after those for the first few of its bands if they are asked for."""
    with threadpool_limits(1):  # on matrices this small, threads only wait for one another
        return _fit(samples, recipe, provisional, by_patient)


def _fit(
    samples: Samples, recipe: Recipe, provisional: bool, by_patient: bool
) -> tuple[Classifier, ...]:
    rng = np.random.default_rng(recipe.seed)
    samples = measured = samples.thinned(MOST_SAMPLES, rng)
    if samples.pooling:
        samples = vary(samples, recipe, rng)
    fold = inner_folds(samples, by_patient, rng)

    # A table's bands cost no exposure, and the other families are defined on the whole spectrum.
    chooses = bool(samples.pooling and recipe.features == "best-basis")
    if recipe.max_bands < len(samples.wavelengths_nm) if recipe.max_bands else chooses:
        bands = choose_bands(measured, samples, fold, recipe.max_bands)
    elif provisional and samples.pooling:
        bands = choose_bands(measured, samples, fold, max(PROVISIONAL_BANDS))
        bands += [band for band in range(len(samples.wavelengths_nm)) if band not in bands]
    else:
        bands = list(range(len(samples.wavelengths_nm)))
    final, _ = fit_within(bands, samples, fold, recipe)
    kept = planes(final.weights, samples.pooling)
    bands = [band for band in bands if kept[:, band].any()]  # atoms may leave some bands out
    counts = [n for n in PROVISIONAL_BANDS if provisional and samples.pooling and n < len(bands)]
    early = [fit_within(bands[:n], samples, fold, recipe)[0] for n in counts]
    return (*early, replace(final, bands=np.array(bands)))


def inner_folds(samples: Samples, by_patient: bool, rng: np.random.Generator) -> Indices:
    """By patient, or by the largest unit of which every class has two."""
    larger = (samples.patient, samples.image, samples.patch) if by_patient else ()
    for group in (*larger, np.arange(len(samples))):
        if samples.groups_per_class(group).min() >= 2:
            return deal(group, samples.label, rng)
    rarest = samples.classes[samples.groups_per_class(group).argmin()]
    raise ValueError(f"Class {rarest!r} has too few spectra to learn from.")


def fit_within(
    bands: list[int], samples: Samples, fold: Indices, recipe: Recipe
) -> tuple[Classifier, NDArray[np.float64]]:
    """A classifier on these bands, and its held-out logits."""
    ascending = sorted(bands)

    def head(known: Samples) -> Head:
        family = _family(recipe, samples.wavelengths_nm[ascending])
        family.fit(known.spectra[:, ascending], known.label, known.weights())
        weights = np.zeros((len(family.components_), len(samples.wavelengths_nm)))
        weights[:, ascending] = family.components_
        return Head(known, bands, weights, recipe)

    classifier, logits = fit_tuned(samples, fold, head)
    return bounded(classifier, samples), logits


def _family(recipe: Recipe, wavelengths_nm: NDArray[np.float64]) -> features.LinearFeatures:
    best_basis = features.BestBasis(recipe.n_features, recipe.measure)
    return {
        "best-basis": best_basis,
        "both": best_basis,
        "random": features.RandomProjections(recipe.n_features, recipe.seed),
        "pca": features.PrincipalComponents(recipe.n_features),
        "full": features.FullSpectrum(),
        "rgb": features.RGB(wavelengths_nm),
    }[recipe.features]


def bounded(classifier: Classifier, samples: Samples) -> Classifier:
    """Add the bounds of the familiar: a Mahalanobis distance, and a density."""
    if (pooling := samples.pooling) is None:
        return classifier
    kept, weight = planes(classifier.weights, pooling), samples.weights()
    values = samples.pixels @ kept.T
    noise = NOISE_OD**2 * (kept @ kept.T + 0.01 * np.eye(len(kept)))
    whitening = whitening_of(values, weight, lambda _: noise)
    distance = np.linalg.norm(affine(whitening, values), axis=1)
    radius = MARGIN * max(np.quantile(distance, 0.999), np.sqrt(len(kept)) + 2)
    densest = MARGIN * np.quantile(samples.spectra[:, pooling.tissue_band], 0.999)
    return replace(classifier, whitening=whitening / radius, densest_od=float(densest))


def whitening_of(values: NDArray[Any], weight: Floats, floor: Callable[[Floats], Floats]) -> Floats:
    """The layer whose output's length is a Mahalanobis distance. `floor` adds to the covariance."""
    centre = weight @ values
    covariance = (values - centre).T * weight @ (values - centre)
    covariance += floor(covariance)
    inverse = np.tril(np.linalg.inv(np.linalg.cholesky(covariance)))  # half the work of a full one
    return np.column_stack([inverse, -inverse @ centre])
