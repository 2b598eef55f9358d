"""The hot path: raw counts to features, and features to a pooled map, one tile at a time.

A tile is a piece of one image row, with all its planes: small enough to stay in the first-level
cache from the logarithm to the class scores. Planes are stored as (row, tile, plane, column), so
memory is read in one forward sweep. Each entry point takes a range of rows and releases the GIL.
"""

from typing import NamedTuple

import numpy as np

from bandwise.models.maps import GLASS, INVALID, TISSUE, UNFAMILIAR
from bandwise.models.tissue import GLASS_OD, NUCLEUS_OD, OPAQUE_OD
from bandwise.models.vector import (
    Array,
    add_product,
    compiled,
    copy,
    exp,
    f32,
    fill,
    log10,
    window_sums,
)

# What is summed over a pixel's neighbourhood; the class scores follow.
COUNT, STRANGERS, DENSITY, SCORES = range(4)


class Block(NamedTuple):
    """Frames that are not in the planes yet."""

    frames: Array  # bands x rows x columns
    weights: Array  # planes x bands, for log10(frame - dark)
    dark: Array  # rows x columns; here and in the planes, one row may stand for all
    saturation: np.float32


class Rule(NamedTuple):
    """A classifier as float32 arrays over the planes."""

    tissue_plane: int
    nuclei_plane: int  # -1: pool over all tissue
    pool_px: int
    least_pixels: np.float32
    densest_od: np.float32
    whitening: Array  # familiar pixels lie inside the unit sphere after this
    whitening_bias: Array
    first: Array  # linear, so it is applied before pooling, to fewer planes
    first_bias: Array
    second: Array  # after pooling and rectifying; no rows for a linear classifier
    second_bias: Array


@compiled
def _gather(planes: Array, logs: Array, base: Array, block: Block, row: int, tile: int) -> None:
    """One tile of `base`, plus the block's bands. A pixel that cannot be measured becomes NaN."""
    start = tile * planes.shape[1]
    dark = block.dark[row % len(block.dark), start : start + planes.shape[1]]
    saturation = block.saturation
    for band in range(len(block.frames)):
        frame = block.frames[band, row, start:]
        for x in range(len(dark)):
            counts = f32(frame[x])
            signal = counts - dark[x]
            value = log10(signal)
            logs[band, x] = value if (signal > 0) & (counts < saturation) else f32(np.nan)
    copy(planes, base[row % len(base), tile])
    add_product(planes, block.weights, logs)


@compiled
def fold(out: Array, base: Array, block: Block, top: int, bottom: int) -> None:
    """`out = base + weights @ log10(frames - dark)`."""
    planes = np.zeros(out.shape[2:], f32)
    logs = np.zeros((len(block.frames), out.shape[3]), f32)
    for row in range(top, bottom):
        for tile in range(out.shape[1]):
            _gather(planes, logs, base, block, row, tile)
            copy(out[row, tile], planes)


@compiled
def _score(votes: Array, status: Array, planes: Array, work: Array, rule: Rule) -> None:
    """Each pixel's own status, and what it adds to its neighbours' sums."""
    width = planes.shape[1]
    fill(work, rule.whitening_bias)
    add_product(work, rule.whitening, planes)
    distance = work[-1]
    for x in range(width):
        distance[x] = 0
    for i in range(len(rule.whitening)):
        for x in range(width):
            distance[x] += work[i, x] * work[i, x]

    density = planes[rule.tissue_plane]
    for x in range(width):
        state = TISSUE if distance[x] <= 1 else UNFAMILIAR
        state = state if density[x] > f32(GLASS_OD) else GLASS
        status[x] = state if (distance[x] >= 0) & (density[x] < f32(OPAQUE_OD)) else INVALID

    nuclei = planes[rule.nuclei_plane]
    least_od = f32(NUCLEUS_OD if rule.nuclei_plane >= 0 else -np.inf)
    for x in range(width):
        counted = (status[x] == TISSUE) & (nuclei[x] > least_od)
        own_density = density[x]
        votes[COUNT, x] = f32(1) if counted else f32(0)
        votes[STRANGERS, x] = f32(1) if status[x] == UNFAMILIAR else f32(0)
        votes[DENSITY, x] = own_density if counted else f32(0)
    fill(work, rule.first_bias)
    add_product(work, rule.first, planes)
    for i in range(len(rule.first)):
        for x in range(width):
            score = work[i, x]
            votes[SCORES + i, x] = score if votes[COUNT, x] > 0 else f32(0)


@compiled
def _decide(logits: Array, status: Array, pooled: Array, rule: Rule) -> None:
    """Class logits from a neighbourhood's sums; a strange neighbourhood makes a pixel strange."""
    width = pooled.shape[1]
    least, densest = rule.least_pixels, rule.densest_od
    for x in range(width):
        count = pooled[COUNT, x]
        strange = (count < least) | (pooled[STRANGERS, x] > count)
        strange |= pooled[DENSITY, x] > densest * count
        status[x] = UNFAMILIAR if strange & (status[x] == TISSUE) else status[x]
        logits[0, x] = 0
    scores = pooled[SCORES:]
    floor = f32(0 if len(rule.second) else -np.inf)
    for i in range(len(scores)):
        for x in range(width):
            mean = scores[i, x] / pooled[COUNT, x]
            scores[i, x] = mean if mean > floor else floor
    if len(rule.second):
        fill(logits[1:], rule.second_bias)
        add_product(logits[1:], rule.second, scores)
    else:
        copy(logits[1:], scores)


@compiled
def _softmax(logits: Array, best: Array, work: Array) -> None:
    """Probabilities in place of logits, and the index of the largest."""
    width = logits.shape[1]
    top, total = work[0], work[1]
    for x in range(width):
        top[x] = total[x] = best[x] = 0
    for i in range(1, len(logits)):
        for x in range(width):
            logit, highest, leader = logits[i, x], top[x], best[x]
            best[x] = f32(i) if logit > highest else leader
            top[x] = logit if logit > highest else highest
    for i in range(len(logits)):
        for x in range(width):
            logits[i, x] = exp(logits[i, x] - top[x])
            total[x] += logits[i, x]
    for i in range(len(logits)):
        for x in range(width):
            logits[i, x] /= total[x]


@compiled
def _slide(sums: Array, column_sums: Array, ring: Array, votes: Array, start: int) -> None:
    """Move one tile's window down a row. Sums are kept in float64, so they never drift."""
    for i in range(len(votes)):
        out = column_sums[i, start:]
        for x in range(votes.shape[1]):
            sums[i, x] += np.float64(votes[i, x]) - np.float64(ring[i, x])
            out[x] = sums[i, x]
    copy(ring, votes)


@compiled
def _store(out: tuple[Array, ...], row: int, start: int, p: Array, best: Array, own: Array) -> None:
    """Write one tile of the map. Off tissue there is no label, and no class is the likelier."""
    probability, labels, status = out
    label, state = labels[row, start : start + p.shape[1]], status[row, start:]
    for x in range(len(label)):
        leader = np.int32(best[x])
        label[x] = leader if own[x] == TISSUE else -1
        state[x] = own[x]
    even = f32(1 / len(p))
    for i in range(len(p)):
        chance = probability[i, row, start:]
        for x in range(len(label)):
            value = p[i, x]
            chance[x] = value if own[x] == TISSUE else even


@compiled
def classify(
    out: tuple[Array, ...], base: Array, block: Block, rule: Rule, top: int, bottom: int
) -> None:
    """The block's bands, scoring and pooling in one sweep, which writes nothing but the map."""
    classes, rows, _ = out[0].shape
    _, tiles, depth, width = base.shape
    window, summed = rule.pool_px, SCORES + len(rule.first)
    reach = window // 2

    planes = np.zeros((depth, width), f32)
    logs = np.zeros((len(block.frames), width), f32)
    work = np.zeros((max(depth, summed) + 1, width), f32)
    votes = np.zeros((summed, width), f32)
    logits = np.zeros((classes, width), f32)
    ring = np.zeros((window, tiles, summed, width), f32)
    status = np.zeros((window, tiles, width), np.uint8)
    sums = np.zeros((tiles, summed, width), np.float64)
    column_sums = np.zeros((summed, tiles * width + 2 * reach), f32)
    nothing = np.zeros(summed, f32)

    for row in range(max(top - reach, 0), bottom + reach):
        for tile in range(tiles):
            if row < rows:
                _gather(planes, logs, base, block, row, tile)
                _score(votes, status[row % window, tile], planes, work, rule)
            else:
                fill(votes, nothing)
            _slide(sums[tile], column_sums, ring[row % window, tile], votes, tile * width + reach)
        centre = row - reach
        if centre < top:
            continue
        for tile in range(tiles):
            own = status[centre % window, tile]
            window_sums(votes, column_sums, tile * width, window)
            _decide(logits, own, votes, rule)
            _softmax(logits, work[2], work)
            _store(out, centre, tile * width, logits, work[2], own)
