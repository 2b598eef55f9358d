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
    """A matrix as compressed groups of four rows, and a bias for a whole tile.

    The zeros of an atom cost little, and a dense matrix uses each value that it loads four times.
    """

    starts: Array
    columns: Array
    values: Array  # (column in use, 4)
    bias: Array  # (row, pixel)

    @classmethod
    def of(cls, matrix: Array, bias: Array | float = 0) -> "Sparse":
        count = -(-len(matrix) // 4)
        padded = np.zeros((4 * count, matrix.shape[1]), np.float32)
        padded[: len(matrix)] = matrix
        fours = padded.reshape(count, 4, matrix.shape[1]).transpose(0, 2, 1)
        groups, columns = np.nonzero(fours.any(axis=2))
        starts = np.searchsorted(groups, np.arange(count + 1)).astype(np.uint64)
        tile = np.full((len(matrix), WIDTH), np.reshape(bias, (-1, 1)), np.float32)
        return cls(starts, columns.astype(np.uint64), fours[groups, columns], tile)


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
    first: Sparse  # the whitening, a row for each plane; then the layer that precedes pooling
    second: Sparse  # after pooling and rectifying; no rows for a linear classifier


class Output(NamedTuple):
    """The probabilities go to one of the first two; the other is empty."""

    probability: Array  # float32
    packed: Array  # uint8
    labels: Array
    status: Array


@compiled
def _scratch(shape: tuple[int, ...]) -> Array:
    """Zeros that start at a line of the cache, so that no load straddles two."""
    count = np.prod(np.array(shape))
    raw = np.zeros(count + 16, np.float32)
    return raw[-np.int64(raw.ctypes.data) % 64 // 4 :][:count].reshape(shape)


@inlined
def _multiply(out: Array, start: Array, matrix: Sparse, rows: Array) -> None:
    """`out = start + matrix @ rows`, summed in registers."""
    for group in range(len(matrix.starts) - 1):
        a = b = c = d = spread(0)
        for k in range(matrix.starts[group], matrix.starts[group + 1]):
            row = load(rows, (matrix.columns[k], 0))
            a += matrix.values[k, 0] * row
            b += matrix.values[k, 1] * row
            c += matrix.values[k, 2] * row
            d += matrix.values[k, 3] * row
        _add(out, start, 4 * group, a)
        _add(out, start, 4 * group + 1, b)
        _add(out, start, 4 * group + 2, c)
        _add(out, start, 4 * group + 3, d)


@inlined
def _add(out: Array, start: Array, i: int, values: Any) -> None:
    if i < len(start):
        store(out, (i, 0), load(start, (i, 0)) + values)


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
        _multiply(planes[tile], base[own, tile], block.weights, logs[tile])


@compiled
def fold(out: Array, base: Array, block: Block, top: int, bottom: int) -> None:
    """`out = base + weights @ log10(frames - dark)`."""
    logs = _scratch((base.shape[1], sum(block.sizes), WIDTH))
    for row in range(top, bottom):
        _gather(out[row], base, block, row, logs)


@compiled
def _score(votes: Array, status: Array, row: Array, rule: Rule, products: Array) -> None:
    """Each pixel's own status, and what it adds to its neighbours' sums."""
    for tile in range(len(row)):
        planes, x = row[tile], tile * WIDTH
        _multiply(products, rule.first.bias, rule.first, planes)
        distance = spread(0)
        for i in range(len(planes)):
            along = load(products, (i, 0))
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
        for i in range(len(votes) - SCORES):
            score = load(products, (len(planes) + i, 0))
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
def _decide(
    out: Array, status: Array, sums: Array, rule: Rule, hidden: Array, logits: Array
) -> None:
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
        _multiply(logits, rule.second.bias, rule.second, hidden)

        top, label = spread(0), spread(0)
        store(out, (0, x), top)
        for i in range(classes - 1):
            logit = load(logits, (i, 0)) if layered else load(hidden, (i, 0))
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
    window, scores = rule.window_px, len(rule.first.bias) - base.shape[2]
    reach, columns = window // 2, base.shape[1] * WIDTH

    logs = _scratch((base.shape[1], sum(block.sizes), WIDTH))
    planes, products = _scratch(base.shape[1:]), _scratch(rule.first.bias.shape)
    votes = _scratch((SCORES + scores, columns))
    ring = _scratch((window, SCORES + scores, columns))
    sums = _scratch((SCORES + scores, columns + 2 * reach))
    status, decided = _scratch((window, columns)), _scratch((classes + 2, columns))
    hidden, logits = _scratch((scores, WIDTH)), _scratch((classes - 1, WIDTH))

    for row in range(max(top - reach, 0), bottom + reach):
        if row < rows:
            _gather(planes, base, block, row, logs)
            _score(votes, status[row % window], planes, rule, products)
        else:
            votes.fill(0)
        _slide(sums, ring, row % window, votes)
        if row - reach >= top:
            _decide(decided, status[(row - reach) % window], sums, rule, hidden, logits)
            _write(out, row - reach, decided)
