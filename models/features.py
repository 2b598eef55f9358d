"""Feature families, as scikit-learn transformers. Each is a matrix, so each can run live."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from bandwise.models import packets
from bandwise.models.card import Measure
from bandwise.models.colour import channel_sensitivity
from bandwise.models.measures import MEASURES

Floats = NDArray[np.float64]


class LinearFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """Maps samples x bands to `X @ components_.T`."""

    components_: Floats

    @abstractmethod
    def _components(self, spectra: Floats, y: Any, weight: Floats) -> Floats: ...

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        if self.__sklearn_tags__().target_tags.required:
            spectra, y = validate_data(self, X, y, dtype=np.float64)
        else:
            spectra = validate_data(self, X, dtype=np.float64)
        count = getattr(self, "n_components", 1)
        if not isinstance(count, int | np.integer) or count < 1:
            raise ValueError(f"n_components must be a whole number from 1 up, not {count!r}.")
        weight = _check_sample_weight(sample_weight, spectra, ensure_non_negative=True)
        self.components_ = self._components(spectra, y, weight)
        self._n_features_out = len(self.components_)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        spectra: Floats = validate_data(self, X, dtype=np.float64, reset=False)
        return spectra @ self.components_.T


class BestBasis(LinearFeatures):
    """Saito and Coifman's local discriminant basis over Haar wavelet packets.

    Of all the orthonormal bases in the packet tree it finds the one that best separates the
    classes, and keeps that basis's `n_components` best atoms. `measure` is `"fisher"`, which
    compares class means, or one that compares class energy maps: `"j-divergence"`,
    `"hellinger"` or `"euclidean"`.

    Once fitted, `components_` holds the atoms, best first, and `gains_` their measures.
    """

    def __init__(self, n_components: int = 16, measure: Measure = "fisher") -> None:
        self.n_components = n_components
        self.measure = measure

    def _components(self, spectra: Floats, y: Any, weight: Floats) -> Floats:
        if self.measure not in MEASURES:
            raise ValueError(f"measure must be one of {', '.join(MEASURES)}, not {self.measure!r}.")
        check_classification_targets(y)
        shares = (np.unique(y[weight > 0])[:, None] == y) * weight
        if len(shares) < 2:
            raise ValueError("A discriminant basis needs two classes, but y has 1 class.")
        shares /= shares.sum(axis=1, keepdims=True)
        measure = MEASURES[self.measure]
        gain = np.array([measure(shares @ c, shares @ c**2) for c in packets.levels(spectra)])
        level = packets.prune(gain)
        gains = gain[level, np.arange(len(level))]
        best = np.argsort(-gains, kind="stable")[: self.n_components]
        self.gains_ = gains[best]
        return packets.atoms(len(level), level[best], best)

    def ranges(self, wavelengths_nm: ArrayLike) -> Floats:
        """The first and last wavelength under each atom: atoms x 2."""
        check_is_fitted(self)
        return feature_ranges(self.components_, np.asarray(wavelengths_nm))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class RandomProjections(LinearFeatures):
    """Gaussian combinations of every band."""

    def __init__(self, n_components: int = 16, random_state: int | None = 0) -> None:
        self.n_components = n_components
        self.random_state = random_state

    def _components(self, spectra: Floats, y: Any, weight: Floats) -> Floats:
        bands = spectra.shape[1]
        shape = (min(self.n_components, bands), bands)
        return np.asarray(check_random_state(self.random_state).normal(0, bands**-0.5, shape))


class PrincipalComponents(LinearFeatures):
    """The directions of largest variance. Unlike scikit-learn's PCA, it takes sample weights."""

    def __init__(self, n_components: int = 16) -> None:
        self.n_components = n_components

    def _components(self, spectra: Floats, y: Any, weight: Floats) -> Floats:
        centred = (spectra - np.average(spectra, 0, weight)) * np.sqrt(weight)[:, None]
        _, spread, axes = np.linalg.svd(centred, full_matrices=False)
        axes = axes[: min(self.n_components, max(1, np.sum(spread > 1e-9 * spread[0])))]
        largest = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
        return np.asarray(axes * np.sign(largest)[:, None])


class FullSpectrum(LinearFeatures):
    """Every band as it is."""

    def _components(self, spectra: Floats, y: Any, weight: Floats) -> Floats:
        return np.eye(spectra.shape[1])


class RGB(LinearFeatures):
    """Mean optical density in a red, a green and a blue channel: what colour alone can tell.

    Without `wavelengths_nm`, the bands are taken to run evenly from 420 to 730 nm.
    """

    def __init__(self, wavelengths_nm: ArrayLike | None = None) -> None:
        self.wavelengths_nm = wavelengths_nm

    def _components(self, spectra: Floats, y: Any, weight: Floats) -> Floats:
        given = self.wavelengths_nm
        grid = np.linspace(420, 730, spectra.shape[1]) if given is None else np.asarray(given)
        return channel_sensitivity(grid)


def feature_ranges(weights: Floats, wavelengths_nm: NDArray[Any]) -> Floats:
    """The first and last wavelength that each row of `weights` rests on."""
    return np.array([wavelengths_nm[np.flatnonzero(row)[[0, -1]]] for row in weights], float)
