"""Fits the usual classifier on the backbone's features, and weighs it against the spectrum."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from bandwise.models.card import Recipe
from bandwise.models.classifier import Classifier, affine
from bandwise.models.colour import colour_weights
from bandwise.models.learning.bands import choose_bands
from bandwise.models.learning.fitting import MARGIN, bounded, fit_within, inner_folds, whitening_of
from bandwise.models.learning.heads import Head, blend, fit_tuned
from bandwise.models.learning.samples import Indices, Samples
from bandwise.models.learning.variation import vary, vary_stains
from bandwise.models.tissue import picture_bands

MOST_SAMPLES = 4000
SHRINKAGE = 0.1  # of the covariance towards a sphere: there are more features than patients


def fit_architecture(
    samples: Samples, recipe: Recipe, *, by_patient: bool = True
) -> tuple[Classifier, Classifier]:
    """A classifier of spectra and one of the backbone's features, whose logits are to be added."""
    rng = np.random.default_rng(recipe.seed)
    # Neighbours have nearly the same features, so small images need few samples.
    samples = samples.thinned(min(len(np.unique(samples.patch)) // 2, MOST_SAMPLES), rng)
    fold = inner_folds(samples, by_patient, rng)
    assert samples.architecture is not None
    varied, count = samples.architecture[:, 1], samples.architecture.shape[2]
    described = replace(samples, spectra=varied, pooling=None, architecture=None)
    colours = picture_bands(samples.wavelengths_nm, "The cohort")

    with threadpool_limits(1):
        every = list(range(count)), np.eye(count)
        head, logits = fit_tuned(described, fold, lambda known: Head(known, *every, recipe))
        head = replace(head, whitening=_familiar(described, fold))
        if recipe.features == "morphology":
            return _colour_only(vary_stains(samples, rng), colours), head

        lit = vary(samples, recipe, rng)
        bands = choose_bands(samples, lit, fold, recipe.max_bands, colours)
        spectral, its_logits = fit_within(bands, lit, fold, recipe)
        shares = blend([its_logits, logits], samples)
    return spectral.scaled(shares[0]), head.scaled(shares[1])


def _colour_only(samples: Samples, bands: list[int]) -> Classifier:
    """It favours no class, and knows only which colours are familiar."""
    weights = colour_weights(samples.wavelengths_nm, bands, samples.rgb)
    first, nothing = np.zeros((len(samples.classes) - 1, len(weights) + 1)), np.empty((0, 1))
    fitted = bounded(Classifier(np.array(bands), weights, first, nothing, nothing, 0), samples)
    # The band that finds tissue is not the same in every source, so it is left out of the distance.
    fitted.whitening[len(weights) :] = 0
    return fitted


def _familiar(samples: Samples, fold: Indices) -> NDArray[np.float64]:
    """A Mahalanobis distance, scaled by how far held-out patients lie from the others."""
    distance = np.empty(len(samples))
    for held_out in (fold == i for i in np.unique(fold)):
        whitened = affine(_whitening(samples[~held_out]), samples.spectra[held_out].astype(float))
        distance[held_out] = np.linalg.norm(whitened, axis=1)
    return np.asarray(_whitening(samples) / (MARGIN * np.quantile(distance, 0.95)))


def _whitening(samples: Samples) -> NDArray[np.float64]:
    sphere = np.eye(samples.spectra.shape[1])
    return whitening_of(
        samples.spectra,
        samples.weights(),
        lambda covariance: (SHRINKAGE * covariance.diagonal().mean() or 1) * sphere,
    )
