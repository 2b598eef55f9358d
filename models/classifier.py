"""A fitted classifier as plain arrays, with no trace of the library that fitted it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bandwise.models.tissue import Pooling

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Classifier:
    """Optical density to class probabilities.

    A layer is a matrix whose last column is its bias. Logits are relative to the first class.
    """

    bands: NDArray[np.int64]
    """The bands that it rests on, in the order in which to take them."""
    weights: Floats
    """Features x all bands of the grid."""
    first: Floats
    """Features to logits, or to the hidden units if there is a second layer."""
    second: Floats
    """Rectified hidden units to logits; no rows in a linear classifier."""
    whitening: Floats
    """Takes the `planes` of a familiar pixel into the unit sphere."""
    densest_od: float
    """No neighbourhood in training was this dense at the tissue band. A fold may be."""

    def logits(self, spectra: NDArray[Any]) -> Floats:
        """Samples x classes, from samples x bands. Bands that it does not rest on may be NaN."""
        slopes = (self.first[:, :-1] @ self.weights)[:, self.bands]
        scores = spectra[:, self.bands] @ slopes.T + self.first[:, -1]
        if len(self.second):
            scores = affine(self.second, np.maximum(scores, 0))
        return np.pad(scores, ((0, 0), (1, 0)))

    def probability(self, spectra: NDArray[Any]) -> Floats:
        return softmax(self.logits(spectra))

    def familiar(self, pixels: NDArray[Any], pooled: NDArray[Any], pooling: Pooling) -> Any:
        """Whether each pixel, with its pooled spectrum, is like something in training."""
        values = pixels[:, self.bands] @ planes(self.weights, pooling)[:, self.bands].T
        return (self.distance(values) <= 1) & (pooled[:, pooling.tissue_band] <= self.densest_od)

    def distance(self, values: NDArray[Any]) -> Floats:
        whitened = affine(self.whitening.astype(values.dtype), values)
        return np.asarray(np.linalg.norm(whitened, axis=1))

    def scaled(self, factor: float) -> Self:
        """With its logits multiplied by `factor`."""
        if len(self.second):
            return replace(self, second=factor * self.second)
        return replace(self, first=factor * self.first)


def planes(weights: Floats, pooling: Pooling | None) -> Floats:
    """The weights of all that is kept per pixel: the features, then the bands that find tissue."""
    finders = pooling.bands if pooling else []
    return np.vstack([weights, *(np.eye(1, weights.shape[1], band) for band in finders)])


def softmax(logits: Floats) -> Floats:
    odds: Floats = np.exp(logits - logits.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def affine(layer: Floats, values: Floats) -> Floats:
    return values @ layer[:, :-1].T + layer[:, -1]
