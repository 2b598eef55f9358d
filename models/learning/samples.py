"""Labelled spectra, and the ways to weigh and divide them by patient."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bandwise.models.tissue import Pooling

Indices = NDArray[np.intp]
FOLDS = 5


@dataclass(frozen=True, eq=False)
class Samples:
    classes: tuple[str, ...]
    wavelengths_nm: NDArray[np.float64]
    pooling: Pooling | None
    """None for a table of spectra."""
    spectra: NDArray[np.float32]
    """Samples x bands: a table's rows, or the optical density pooled around each pixel."""
    pixels: NDArray[np.float32]
    """The pixels' own optical density, before pooling."""
    label: Indices
    patient: Indices
    image: Indices
    patch: Indices
    """A small part of an image. Patches stand in for patients where there are too few."""
    rgb: bool = False
    """The bands are the channels of colour photographs."""
    architecture: NDArray[np.float32] | None = None
    """Samples x 2 x the backbone's features: see `views.View`."""
    tile: tuple[int, int] | None = None
    """In which the backbone saw them: see `patches.usual_tile`."""

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, which: NDArray[Any]) -> Self:
        names = ("spectra", "pixels", "label", "patient", "image", "patch", "architecture")
        held = {name: getattr(self, name) for name in names}
        return replace(
            self, **{name: all_[which] for name, all_ in held.items() if all_ is not None}
        )

    def weights(self) -> NDArray[np.float64]:
        """They sum to 1. Classes weigh equally, and so do the patients within a class."""
        cell = self.patient * len(self.classes) + self.label
        weight = 1 / (np.bincount(cell)[cell] * self.groups_per_class(self.patient)[self.label])
        return np.asarray(weight / weight.sum())

    def groups_per_class(self, group: Indices) -> Indices:
        cells = np.unique(group * len(self.classes) + self.label)
        return np.bincount(cells % len(self.classes), minlength=len(self.classes))

    def class_means(self) -> NDArray[np.float64]:
        shares = np.eye(len(self.classes))[self.label].T * self.weights()
        return np.asarray(shares @ self.spectra / shares.sum(axis=1, keepdims=True))

    def thinned(self, most: int, rng: np.random.Generator) -> Self:
        """About `most` samples, taken from the patients and classes that have the most."""
        cell = self.patient * len(self.classes) + self.label
        counts = np.bincount(cell)
        share = max(most / np.count_nonzero(counts), 50)
        return self if len(self) <= most else self[rng.random(len(self)) * counts[cell] < share]


def deal(group: Indices, label: Indices, rng: np.random.Generator) -> Indices:
    """A fold for each sample. Groups stay whole, and no class is all in one fold.

    Groups are dealt like cards, those of the rarest class first. Every class needs two groups.
    """
    _, group = np.unique(group, return_inverse=True)
    has = np.zeros((group.max() + 1, label.max() + 1), bool)
    has[group, label] = True
    rarest_last = np.argsort(-has.sum(axis=0), kind="stable")
    order = np.lexsort((rng.random(len(has)), *~has.T[rarest_last]))
    place = np.argsort(order)
    # Three or more rare classes can defeat the deal; more folds then part their groups.
    for folds in range(FOLDS, len(has)):
        if all(len(set(place[members] % folds)) > 1 for members in has.T):
            return np.asarray(place[group] % folds)
    return place[group]
