"""Chooses the bands that earn their exposure, by what each adds on held-out patients.

Thousands of subsets are tried, so they are judged by linear discriminant analysis, which has
a closed form. The classifier proper is fitted afterwards, within the chosen bands.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandwise.models.learning.samples import Indices, Samples
from bandwise.models.tissue import INK_NM, nearest_band

Floats = NDArray[np.float64]

TOLERANCE = 0.01  # of balanced accuracy, against the full spectrum
FEWEST = 3  # two stains explain any two bands, so it takes a third to notice anything else
MOST_CHOSEN = 32  # further bands add too little to be told apart
RIDGES = (1e-6, 1e-4, 1e-2, 1.0)


class _Fold(NamedTuple):
    means: Floats  # classes x bands, of the other folds
    covariance: Floats
    spectra: Floats  # bands x samples, of this fold
    label: Indices
    weight: Floats


def choose_bands(samples: Samples, fold: Indices, count: int | None) -> list[int]:
    """`count` bands, the most useful first; or the fewest that do as well as all of them."""
    folds = [_summarise(samples, fold == i) for i in np.unique(fold)]
    grid = samples.wavelengths_nm
    chosen = list(dict.fromkeys(samples.pooling.bands)) if samples.pooling else []
    # The band that shows ink says little of the class, so it is taken last.
    ink = {nearest_band(grid, INK_NM)} - set(chosen) if samples.pooling else set()
    last = sorted(ink) if count is None or count > FEWEST else []
    if count is not None and count < len(chosen):
        raise ValueError(f"Finding tissue and nuclei takes {len(chosen)} bands, not {count}.")

    everything = np.arange(len(grid))[None]
    full = max(_judge(folds, everything, ridge)[0][0] for ridge in RIDGES) if count is None else 2
    while (room := min(count or len(grid), len(grid)) - len(chosen + last)) > 0:
        rest = np.setdiff1d(everything, chosen + last)
        if len(chosen) >= MOST_CHOSEN:
            chosen += rest[np.linspace(0, len(rest) - 1, room).round().astype(int)].tolist()
            break
        accuracy, loss = _judge(folds, np.array([[*chosen, *last, band] for band in rest]))
        chosen.append(int(rest[loss.argmin()]))
        if len(chosen + last) >= FEWEST and accuracy[loss.argmin()] >= full - TOLERANCE:
            break
    return chosen + last


def _summarise(samples: Samples, held_out: NDArray[np.bool_]) -> _Fold:
    known = samples[~held_out]
    means = known.class_means()
    residual = known.spectra - means[known.label]
    covariance = residual.T * known.weights() @ residual
    centre, scale = means.mean(axis=0), np.sqrt(covariance.trace() / len(covariance)) or 1
    spectra = np.ascontiguousarray((samples.spectra[held_out] - centre).T / scale)
    label, weight = samples.label[held_out], samples.weights()[held_out]
    return _Fold((means - centre) / scale, covariance / scale**2, spectra, label, weight)


def _judge(folds: list[_Fold], subsets: Indices, ridge: float = RIDGES[0]) -> tuple[Floats, Floats]:
    """Held-out balanced accuracy, and a smooth version of its error, for each row of `subsets`."""
    accuracy, loss = np.zeros((2, len(subsets)))
    for fold in folds:
        covariance = fold.covariance[subsets[:, :, None], subsets[:, None, :]]
        means = fold.means.T[subsets]
        slopes = np.linalg.solve(covariance + ridge * np.eye(subsets.shape[1]), means)
        spread = np.zeros((len(subsets), *fold.means.T.shape))
        np.put_along_axis(spread, subsets[:, :, None], slopes, axis=1)
        logits = spread.transpose(2, 0, 1) @ fold.spectra - (slopes * means).sum(1).T[..., None] / 2
        odds = np.exp(logits - logits.max(axis=0))
        right = np.take_along_axis(odds, fold.label[None, None], axis=0)[0]
        accuracy += (right == 1) @ fold.weight
        loss += (1 - right / odds.sum(axis=0)) ** 2 @ fold.weight
    return accuracy, loss
