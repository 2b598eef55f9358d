"""Chooses the bands that earn their exposure, by what each adds on held-out patients.

Thousands of subsets are tried, so they are judged by linear discriminant analysis, which has
a closed form. The classifier proper is fitted afterwards, within the chosen bands.

Bands often help only together: one measures a stain so that another can be corrected for it. So
the search keeps a beam of the subsets that best separate the classes, grows them a band at a
time, and lets held-out patients choose among the leaders.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from bandwise.models.learning.samples import Indices, Samples

Floats = NDArray[np.float64]

TOLERANCE = 0.01  # of balanced accuracy, against the full spectrum
FEWEST = 3  # two stains explain any two bands, so it takes a third to notice anything else
BLUE_NM = 470  # one band must be this short: H&E is faint there, but ink and brown stains are not
MOST_SEARCHED = 16  # further bands are spread evenly
TRIED, LEADERS = 6000, 24  # subsets of each size
RIDGES = (1e-6, 1e-4, 1e-2, 1.0)


class _Gaussians(NamedTuple):
    """Classes that differ in their means and share a covariance."""

    means: Floats  # classes x bands
    covariance: Floats

    @classmethod
    def of(cls, samples: Samples) -> "_Gaussians":
        means = samples.class_means()
        residual = samples.spectra - means[samples.label]
        return cls(means, residual.T * samples.weights() @ residual)

    def discriminants(self, subsets: Indices, ridge: float) -> tuple[Floats, Floats]:
        """Slopes and class means, each subsets x bands x classes."""
        floor = ridge * (self.covariance.diagonal().mean() or 1) * np.eye(subsets.shape[1])
        covariance = self.covariance[subsets[:, :, None], subsets[:, None, :]] + floor
        means = self.means.T[subsets]
        return np.asarray(np.linalg.solve(covariance, means - means[..., :1]), float), means

    def overlap(self, subsets: Indices) -> Floats:
        """The error between each pair of classes, summed."""
        slopes, means = self.discriminants(subsets, RIDGES[0])
        total = np.zeros(len(subsets))
        for a, b in combinations(range(len(self.means)), 2):
            squared = ((slopes[..., a] - slopes[..., b]) * (means[..., a] - means[..., b])).sum(1)
            total += ndtr(-np.sqrt(np.maximum(squared, 0)) / 2)
        return total


class _Jury:
    """Fits on the varied samples of all folds but one, and tests on that one."""

    def __init__(self, varied: Samples, fold: Indices) -> None:
        self._folds = [(_Gaussians.of(varied[fold != i]), fold == i) for i in np.unique(fold)]
        self._label, self._weight = varied.label, varied.weights()

    def test(self, subsets: Indices, samples: Samples, ridge: float = RIDGES[0]) -> Floats:
        """Balanced accuracy, and a smooth measure of error: 2 x subsets."""
        outcome = np.zeros((2, len(subsets)))
        for known, held_out in self._folds:
            slopes, means = known.discriminants(subsets, ridge)
            spread = np.zeros((len(subsets), *known.means.T.shape))
            np.put_along_axis(spread, subsets[:, :, None], slopes, axis=1)
            midway = (slopes * (means + means[..., :1])).sum(axis=1) / 2
            logits = spread.transpose(2, 0, 1) @ samples.spectra[held_out].T - midway.T[..., None]
            odds = np.exp(logits - logits.max(axis=0))
            right = np.take_along_axis(odds, self._label[None, None, held_out], axis=0)[0]
            outcome += [right == 1, (1 - right / odds.sum(axis=0)) ** 2] @ self._weight[held_out]
        return outcome


def choose_bands(
    measured: Samples, varied: Samples, fold: Indices, count: int | None, given: Sequence[int] = ()
) -> list[int]:
    """`count` bands, the most useful first; or the fewest that do as well as all of them.

    Subsets are chosen on the `varied` samples, so that they stand a drifting lamp. How many bands
    suffice is judged on the samples as they were `measured`. The `given` bands are taken anyway.
    """
    grid, pooling = measured.wavelengths_nm, measured.pooling
    fixed = list(dict.fromkeys([*pooling.bands, *given])) if pooling else []
    if count is not None and count < len(fixed):
        task = "Colour" if given else "Finding tissue and nuclei"
        raise ValueError(f"{task} takes {len(fixed)} bands, not {count}.")
    everything, most = np.arange(len(grid)), min(count or len(grid), len(grid))
    blue = (grid <= BLUE_NM) & bool(pooling)
    jury, classes = _Jury(varied, fold), _Gaussians.of(varied)
    full = np.inf if count else max(jury.test(everything[None], measured, r)[0, 0] for r in RIDGES)

    beam, best = np.array([sorted(fixed)], np.intp), fixed
    while len(best) < min(most, MOST_SEARCHED):
        if len(best) >= FEWEST and jury.test(np.array([best]), measured)[0, 0] >= full - TOLERANCE:
            most = len(best)
            break
        beam = _grown(beam[: max(TRIED // len(grid), 1)], len(grid))
        if beam.shape[1] >= FEWEST and blue.any():
            beam = beam[blue[beam].any(axis=1)]
        beam = beam[np.argsort(classes.overlap(beam), kind="stable")]
        best = beam[jury.test(beam[:LEADERS], varied)[1].argmin()].tolist()

    order = fixed[:]
    while left := [band for band in best if band not in order]:
        order.append(left[jury.test(np.array([[*order, b] for b in left]), varied)[1].argmin()])
    rest = np.setdiff1d(everything, order)
    spread = np.linspace(0, len(rest) - 1, most - len(order)).round().astype(int)
    return [*order, *rest[spread].tolist()]


def _grown(subsets: Indices, bands: int) -> Indices:
    """Every way to add one band to one of the subsets."""
    added = np.tile(np.arange(bands), len(subsets))
    grown = np.sort(np.column_stack([subsets.repeat(bands, axis=0), added]), axis=1)
    return np.unique(grown[np.diff(grown, axis=1).all(axis=1)], axis=0)
