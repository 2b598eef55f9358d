"""Additive discriminant measures: how far apart the classes lie along each atom of a basis.

Each takes the classes' mean coefficients and mean squared coefficients (classes x atoms), and
sums over all pairs of classes.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from bandwise.models.card import Measure

Floats = NDArray[np.float64]


def _fisher(means: Floats, squares: Floats) -> Floats:
    """Squared distance between class means, in variances. Unlike energy, it sees a sign."""
    variance = np.maximum(squares - means**2, 0) + 1e-12 * squares.mean() + 1e-300
    pairs = combinations(range(len(means)), 2)
    gains = [(means[a] - means[b]) ** 2 / (variance[a] + variance[b]) for a, b in pairs]
    return np.asarray(np.sum(gains, axis=0))


def _of_energy(distance: Callable[[Floats, Floats], Floats]) -> Callable[[Floats, Floats], Floats]:
    """A measure on energy maps: each class's share of its own energy in each atom, not centred."""

    def measure(means: Floats, squares: Floats) -> Floats:
        energy = squares / (squares.sum(axis=1, keepdims=True) + 1e-300) + 1e-18
        return np.asarray(np.sum([distance(p, q) for p, q in combinations(energy, 2)], axis=0))

    return measure


MEASURES: dict[Measure, Callable[[Floats, Floats], Floats]] = {
    "fisher": _fisher,
    "j-divergence": _of_energy(lambda p, q: (p - q) * np.log(p / q)),
    "hellinger": _of_energy(lambda p, q: (np.sqrt(p) - np.sqrt(q)) ** 2),
    "euclidean": _of_energy(lambda p, q: (p - q) ** 2),
}
