"""Adds to training spectra the variation that a model will meet and must not rest on."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bandwise.models.card import Recipe
from bandwise.models.colour import density, from_srgb, stain_colours, to_srgb
from bandwise.models.learning.samples import Samples
from bandwise.models.stains import stain_spectra, unmix

FLICKER_OD = 0.001  # 0.2% from one frame to the next
DRIFT_OD = 0.01  # 2.3% since calibration, in all bands alike
STAIN_SPREAD = 0.15  # of the logarithm of each stain's amount
RESTAINING = 0.35  # the most, of the same, in a picture


def vary(samples: Samples, recipe: Recipe, rng: np.random.Generator) -> Samples:
    return vary_lamp(vary_stains(samples, rng) if recipe.vary_stains else samples, rng)


def vary_lamp(samples: Samples, rng: np.random.Generator) -> Samples:
    """A lamp changes every pixel alike, so pooling does not average it away as it does noise."""
    drift = rng.normal(0, DRIFT_OD, (len(samples), 1))
    change = (drift + rng.normal(0, FLICKER_OD, samples.spectra.shape)).astype(np.float32)
    return replace(samples, spectra=samples.spectra + change)


def vary_stains(samples: Samples, rng: np.random.Generator) -> Samples:
    """Give each sample more or less of each stain, as another lab or another day would."""
    change = np.expm1(rng.normal(0, STAIN_SPREAD, (len(samples), 2)))
    stains = stain_spectra(samples.wavelengths_nm)

    def varied(spectra: NDArray[np.float32]) -> NDArray[np.float32]:
        amounts = unmix(spectra.T, samples.wavelengths_nm).T
        return np.asarray(spectra + amounts * change @ stains, np.float32)

    return replace(samples, spectra=varied(samples.spectra), pixels=varied(samples.pixels))


def restained(picture: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """The same for a picture. What the stains do not explain may go altogether, or double."""
    colours = stain_colours()
    factors = [*np.exp(rng.uniform(-RESTAINING, RESTAINING, 2)), rng.uniform(0, 2)]
    change = (np.linalg.inv(colours) * factors @ colours).astype(np.float32)
    return to_srgb(np.minimum(10 ** -(density(from_srgb(picture)) @ change), 1))
