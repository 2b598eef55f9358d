"""The hot path: raw counts to features, and features to a pooled map.

It works on a tile of 64 pixels of one row, which stays in the first-level cache from the logarithm
to the class scores. Planes are stored as (row, tile, plane, pixel), so memory is read in one
forward sweep. Each entry point takes a range of rows and releases the GIL. Nothing checks bounds.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bandwise.models.lanes import WIDTH, above, compiled, exp, inlined, load, log10, spread, store
from bandwise.models.maps import BYTE_SCALE, GLASS, INVALID, TISSUE, UNFAMILIAR
from bandwise.models.tissue import GLASS_OD, NUCLEUS_OD, OPAQUE_OD

Array = NDArray[Any]

# What is summed over a pixel's neighbourhood; the class scores follow.
COUNT, STRANGERS, DENSITY, SCORES = range(4)


class Sparse(NamedTuple):
    """A matrix as compressed rows, so that the zeros of an atom cost nothing, and a bias."""

    starts: Array
    columns: Array
    values: Array
    bias: Array

    @classmethod
    def of(cls, matrix: Array, bias: Array | float = 0) -> "Sparse":
        rows, columns = np.nonzero(matrix)
        starts = np.searchsorted(rows, np.arange(len(matrix) + 1)).astype(np.uint64)
        values, bias = matrix[rows, columns], np.full(len(matrix), bias, np.float32)
        return cls(starts, columns.astype(np.uint64), values.astype(np.float32), bias)


class Block(NamedTuple):
    """Frames that are not in the planes yet, as (row, band, column), with rows of whole tiles."""

    counts: Array  # uint16
    floats: Array  # float32, for the frames of any other type
    sizes: tuple[int, int]  # how many bands of each are in use
    weights: Sparse  # planes x bands, for log10(frame - dark)
    dark: Array  # (row, column); here and in the planes, one row may stand for all
    saturation: float


class Rule(NamedTuple):
    """A classifier, over the planes."""

    tissue_plane: int
    nuclei_plane: int  # -1: pool over all tissue
    window_px: int
    least_pixels: float
    densest_od: float
    whitening: Sparse  # familiar pixels lie inside the unit sphere after this
    first: Sparse  # linear, so it is applied before pooling, to fewer planes
    second: Sparse  # after pooling and rectifying; no rows for a linear classifier


class Output(NamedTuple):
    """The probabilities go to one of the first two; the other is empty."""

    probability: Array  # float32
    packed: Array  # uint8
    labels: Array
    status: Array


@inlined
def _dot(matrix: Sparse, i: int, rows: Array, total: Any) -> Any:
    """`total + matrix[i] @ rows`, summed in registers."""
    for k in range(matrix.starts[i], matrix.starts[i + 1]):
        total += matrix.values[k] * load(rows, (matrix.columns[k], 0))
    return total


@inlined
def _log_signal(counts: Any, dark: Any, saturation: float) -> Any:
    """A pixel that cannot be measured becomes NaN, and so does all that rests on it."""
    signal = counts - dark
    return above(above(saturation, counts, signal, 0), 0, log10(signal), np.nan)


@compiled
def _gather(planes: Array, base: Array, block: Block, row: int, logs: Array) -> None:
    """One row of `base`, plus the block's bands."""
    own, shared = row % len(base), row % len(block.dark)
    whole, other = block.sizes
    # Band by band along the whole row, since memory is read fastest in order.
    for i in range(whole):
        for tile in range(len(planes)):
            counts, dark = (
                load(block.counts, (row, i, tile * WIDTH)),
                load(block.dark, (shared, tile * WIDTH)),
            )
            store(logs, (tile, i, 0), _log_signal(counts, dark, block.saturation))
    for i in range(other):
        for tile in range(len(planes)):
            counts, dark = (
                load(block.floats, (row, i, tile * WIDTH)),
                load(block.dark, (shared, tile * WIDTH)),
            )
            store(logs, (tile, whole + i, 0), _log_signal(counts, dark, block.saturation))
    for tile in range(len(planes)):
        bands = logs[tile]
        for i in range(planes.shape[1]):
            store(
                planes, (tile, i, 0), _dot(block.weights, i, bands, load(base, (own, tile, i, 0)))
            )


@compiled
def fold(out: Array, base: Array, block: Block, top: int, bottom: int) -> None:
    """`out = base + weights @ log10(frames - dark)`."""
    logs = np.empty((base.shape[1], sum(block.sizes), WIDTH), np.float32)
    for row in range(top, bottom):
        _gather(out[row], base, block, row, logs)


@compiled
def _score(votes: Array, status: Array, row: Array, rule: Rule) -> None:
    """Each pixel's own status, and what it adds to its neighbours' sums."""
    for tile in range(len(row)):
        planes, x = row[tile], tile * WIDTH
        distance = spread(0)
        for i in range(len(rule.whitening.bias)):
            along = _dot(rule.whitening, i, planes, spread(rule.whitening.bias[i]))
            distance += along * along
        density = load(planes, (rule.tissue_plane, 0))
        state = above(density, GLASS_OD, above(distance, 1, UNFAMILIAR, TISSUE), GLASS)
        state = above(distance, -1, above(OPAQUE_OD, density, state, INVALID), INVALID)
        store(status, (x,), state)

        counted = above(state, TISSUE, 0, 1)
        if rule.nuclei_plane >= 0:
            counted = above(load(planes, (rule.nuclei_plane, 0)), NUCLEUS_OD, counted, 0)
        store(votes, (COUNT, x), counted)
        store(votes, (STRANGERS, x), above(UNFAMILIAR, state, 0, 1))
        store(votes, (DENSITY, x), above(counted, 0, density, 0))
        for i in range(len(rule.first.bias)):
            score = _dot(rule.first, i, planes, spread(rule.first.bias[i]))
            store(votes, (SCORES + i, x), above(counted, 0, score, 0))


@compiled
def _slide(sums: Array, ring: Array, slot: int, votes: Array) -> None:
    """Move each column's window down a row. Once a lap it is summed afresh, so it cannot drift."""
    reach = len(ring) // 2
    for i in range(len(votes)):
        for x in range(0, votes.shape[1], WIDTH):
            total = load(votes, (i, x))
            if slot:
                total += load(sums, (i, reach + x)) - load(ring, (slot, i, x))
            else:
                for other in range(1, len(ring)):
                    total += load(ring, (other, i, x))
            store(sums, (i, reach + x), total)
            store(ring, (slot, i, x), load(votes, (i, x)))


@inlined
def _across(sums: Array, i: int, x: int, window: int) -> Any:
    total = load(sums, (i, x))
    for shift in range(1, window):
        total += load(sums, (i, x + shift))
    return total


@compiled
def _decide(out: Array, status: Array, sums: Array, rule: Rule, hidden: Array) -> None:
    """One row of the map: a plane for each class's probability, then the label and the status."""
    classes, window, layered = len(out) - 2, rule.window_px, len(rule.second.bias) > 0
    for x in range(0, out.shape[1], WIDTH):
        count, own = _across(sums, COUNT, x, window), load(status, (x,))
        # A pixel is unfamiliar too if its neighbourhood is: too sparse, strange or dense.
        state = above(rule.least_pixels, count, UNFAMILIAR, TISSUE)
        state = above(_across(sums, STRANGERS, x, window), count, UNFAMILIAR, state)
        state = above(_across(sums, DENSITY, x, window), rule.densest_od * count, UNFAMILIAR, state)
        state = above(own, TISSUE, own, state)
        for i in range(len(hidden)):
            mean = _across(sums, SCORES + i, x, window) / count
            store(hidden, (i, 0), above(mean, 0, mean, 0) if layered else mean)

        top, label = spread(0), spread(0)
        store(out, (0, x), top)
        for i in range(classes - 1):
            if layered:
                logit = _dot(rule.second, i, hidden, spread(rule.second.bias[i]))
            else:
                logit = load(hidden, (i, 0))
            logit = above(state, TISSUE, 0, logit)  # off tissue, no class is the likelier
            store(out, (i + 1, x), logit)
            top, label = above(logit, top, logit, top), above(logit, top, i + 1, label)
        store(out, (classes, x), above(state, TISSUE, -1, label))
        store(out, (classes + 1, x), state)

        total = spread(0)
        for i in range(classes):
            odds = exp(load(out, (i, x)) - top)
            store(out, (i, x), odds)
            total += odds
        for i in range(classes):
            store(out, (i, x), load(out, (i, x)) / total)


@compiled
def _write(out: Output, row: int, decided: Array) -> None:
    probability, packed, labels, status = out
    classes, columns = len(decided) - 2, labels.shape[1]
    for i in range(len(probability)):
        for x in range(columns):
            probability[i, row, x] = decided[i, x]
    for i in range(len(packed)):
        for x in range(columns):
            packed[i, row, x] = np.int32(decided[i, x] * BYTE_SCALE)
    for x in range(columns):
        labels[row, x] = np.int32(decided[classes, x])
    for x in range(columns):
        status[row, x] = np.int32(decided[classes + 1, x])


@compiled
def classify(out: Output, base: Array, block: Block, rule: Rule, top: int, bottom: int) -> None:
    """The block's bands, scoring and pooling in one sweep, which writes nothing but the map."""
    classes, rows = len(out.probability) + len(out.packed), len(out.labels)
    window, scores = rule.window_px, len(rule.first.bias)
    reach, columns = window // 2, base.shape[1] * WIDTH

    logs = np.empty((base.shape[1], sum(block.sizes), WIDTH), np.float32)
    planes = np.empty(base.shape[1:], np.float32)
    votes = np.empty((SCORES + scores, columns), np.float32)
    ring = np.zeros((window, SCORES + scores, columns), np.float32)
    status = np.empty((window, columns), np.float32)
    sums = np.zeros((SCORES + scores, columns + 2 * reach), np.float32)
    hidden = np.empty((scores, WIDTH), np.float32)
    decided = np.empty((classes + 2, columns), np.float32)

    for row in range(max(top - reach, 0), bottom + reach):
        if row < rows:
            _gather(planes, base, block, row, logs)
            _score(votes, status[row % window], planes, rule)
        else:
            votes.fill(0)
        _slide(sums, ring, row % window, votes)
        if row - reach >= top:
            _decide(decided, status[(row - reach) % window], sums, rule, hidden)
            _write(out, row - reach, decided)
