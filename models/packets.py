"""Haar wavelet packets of any length, as orthonormal transforms.

A level is a whole basis: its nodes lie side by side and together are as long as the spectrum.
Padding an odd node would add energy, so its last coefficient passes unchanged to the end of
its low-pass child instead. Every atom still covers one run of neighbouring bands.
"""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pywt
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


class Split(NamedTuple):
    """The step from one level to the next, as indices along the spectrum."""

    starts: Indices  # of the nodes that are split
    paired: Indices
    low: Indices
    high: Indices
    odd: Indices
    odd_to: Indices


@cache
def splits(length: int) -> tuple[Split, ...]:
    found, edges = [], [0, length]
    while len(edges) <= length:
        paired, low, high, odd, odd_to, middles = ([] for _ in range(6))  # type: ignore[var-annotated]
        for start, stop in pairwise(edges):
            half = (stop - start) // 2
            paired += range(start, start + 2 * half)
            low += range(start, start + half)
            high += range(stop - half, stop)
            odd += range(start + 2 * half, stop)
            odd_to += range(start + half, stop - half)
            middles.append(stop - half)
        lists = (edges[:-1], paired, low, high, odd, odd_to)
        found.append(Split(*(np.array(indices, np.intp) for indices in lists)))
        edges = sorted({*edges, *middles})
    return tuple(found)


def levels(spectra: Floats) -> Iterator[Floats]:
    """The coefficients of samples x bands at each level, from the bands themselves down."""
    yield spectra
    for split in splits(spectra.shape[1]):
        above, spectra = spectra, np.empty_like(spectra)
        spectra[:, split.low], spectra[:, split.high] = pywt.dwt(above[:, split.paired], "haar")
        spectra[:, split.odd_to] = above[:, split.odd]
        yield spectra


def atoms(length: int, level: Indices, position: Indices) -> Floats:
    """The waveforms, atoms x bands, of the coefficients at these levels and positions."""
    out = np.zeros((len(level), length))
    out[np.arange(len(level)), position] = 1
    for depth, split in reversed(list(enumerate(splits(length)))):
        deeper = np.flatnonzero(level > depth)[:, None]
        if len(deeper):
            below = out[deeper[:, 0]]
            out[deeper, split.paired] = pywt.idwt(below[:, split.low], below[:, split.high], "haar")
            out[deeper, split.odd] = below[:, split.odd_to]
    return out


def prune(gain: Floats) -> Indices:
    """The basis with the largest total gain (levels x positions), as a level for each position.

    From the bottom up, a node is kept if it gains as much as the best of its descendants.
    """
    best, level = gain[-1], np.full(gain.shape[1], len(gain) - 1)
    for depth, split in reversed(list(enumerate(splits(gain.shape[1])))):
        own, below = (np.add.reduceat(values, split.starts) for values in (gain[depth], best))
        kept = np.repeat(own >= below * (1 - 1e-9), np.diff(split.starts, append=len(best)))
        best, level = np.where(kept, gain[depth], best), np.where(kept, depth, level)
    return level
