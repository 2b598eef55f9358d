"""Which pixels of an image belong to which class."""

from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.cohorts.label_image import read_label_image
from bandwise.drivers.cohorts.qupath import read_geojson


class Annotations(Protocol):
    """The classes drawn on one image."""

    @property
    def classes(self) -> tuple[str, ...]:
        """Canonical class names, sorted."""

    @property
    def skipped(self) -> int:
        """How many objects were left out: unclassified, ignored, or without area."""

    def labels(self, rows: slice) -> NDArray[np.int16]:
        """A strip of indices into `classes`; -1 where there is no class, or more than one."""


def read_annotations(path: str | Path, shape: tuple[int, int]) -> Annotations:
    """Read QuPath GeoJSON or a label image, drawn on an image of `shape` (rows, columns)."""
    path = Path(path)
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file. Give GeoJSON or a label image.")
    match path.suffix.lower():
        case ".geojson" | ".json":
            return read_geojson(path, shape)
        case ".png" | ".tif" | ".tiff":
            return read_label_image(path, shape)
    raise ValueError(
        f"{path} is not a kind of annotation that can be read. Export uncompressed GeoJSON "
        "from QuPath, or give a PNG or TIFF label image."
    )
