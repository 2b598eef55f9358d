"""A map's regions as GeoJSON that QuPath imports."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.exports.outlines import outlines
from bandwise.drivers.exports.palette import legend_of

# A run is a stretch of one class along a row. It has at most four corners, so runs bound the cost.
MOST_RUNS = 5_000_000
BLOCK_RUNS = 300_000
BLOCK_PX = 1 << 24


def count_runs(labels: NDArray[np.uint8]) -> NDArray[np.intp]:
    """The runs in each row. A label is 0 for no class, or 1 + the class's index."""
    starts = labels != 0
    starts[:, 1:] &= labels[:, 1:] != labels[:, :-1]
    return np.asarray(np.count_nonzero(starts, axis=1))


def write_regions(
    path: Path,
    classes: Sequence[str],
    labels: Callable[[slice], NDArray[np.uint8]],
    runs: NDArray[np.intp],
    columns: int,
    description: str,
) -> None:
    """One annotation for each class in each block of rows. Most fields are a single block."""
    blocks = ((labels(rows), rows.start, 0) for rows in _blocks(runs, columns))
    write_pieces(path, classes, blocks, description)


def write_pieces(
    path: Path,
    classes: Sequence[str],
    pieces: Iterable[tuple[NDArray[np.uint8], int, int]],
    description: str,
) -> None:
    """One annotation for each class in each piece of a map, given with its top and its left."""
    with path.open("w", encoding="utf-8") as file:
        file.write(f'{{"type":"FeatureCollection","description":{json.dumps(description)},')
        file.write('"features":[')
        separator = "\n"
        for piece in pieces:
            for feature in _features(classes, *piece, description):
                text = json.dumps(feature, separators=(",", ":"), check_circular=False)
                file.write(separator + text)
                separator = ",\n"
        file.write("\n]}\n")


def _blocks(runs: NDArray[np.intp], columns: int) -> Iterator[slice]:
    """Rows that are few and simple enough to trace at once."""
    load = np.maximum(runs / BLOCK_RUNS, columns / BLOCK_PX)
    block_of = (np.cumsum(load) - load).astype(int)
    for _, members in groupby(range(len(runs)), block_of.__getitem__):
        rows = list(members)
        yield slice(rows[0], rows[-1] + 1)


def _features(
    classes: Sequence[str], labels: NDArray[np.uint8], top: int, left: int, description: str
) -> Iterator[dict[str, Any]]:
    for label, (name, colour) in enumerate(legend_of(classes, {}), 1):
        if polygons := outlines(labels == label, top, left):
            yield {
                "type": "Feature",
                "geometry": {"type": "MultiPolygon", "coordinates": polygons},
                "properties": {
                    "objectType": "annotation",
                    "classification": {"name": name, "color": colour},
                    "metadata": {"description": description},
                },
            }
