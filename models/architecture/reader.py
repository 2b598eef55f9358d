"""Scores the architecture of a field, and adds that to the map of its spectra."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from threadpoolctl import threadpool_limits

from bandwise.models.architecture.backbone import Backbone, open_backbone
from bandwise.models.architecture.patches import Picture, describe
from bandwise.models.classifier import Classifier
from bandwise.models.maps import TISSUE, UNFAMILIAR, Map

PROBE_TOLERANCE = 0.1  # of its length; two kinds of arithmetic differ by a few hundredths


@dataclass(frozen=True, eq=False)
class Reader:
    backbone: str
    sha256: str
    probe: NDArray[np.float32]
    """What the backbone made of a test pattern in training."""
    tile: tuple[int, int]
    """The least and most patches on a side of a tile, as in training."""
    head: Classifier
    """On the backbone's pooled features, as if they were bands."""

    def open(self) -> Backbone:
        backbone = open_backbone(self.backbone, self.sha256)
        error = np.linalg.norm(backbone.probe - self.probe) / np.linalg.norm(self.probe)
        if not error < PROBE_TOLERANCE:
            raise ValueError(
                f"The backbone {self.backbone} no longer gives the answers that it gave in "
                "training. Restore its configuration files, or train again."
            )
        return backbone

    def score(self, picture: Picture) -> NDArray[np.float32]:
        """A plane of patches for each class's logit, then one that is above 1 where unfamiliar."""
        features = describe(picture, self.open(), self.tile)
        parts = np.array_split(features.reshape(-1, features.shape[2]), 1 + features.size // 2**22)
        with threadpool_limits(1, "blas"):  # idle threads would spin, and slow the next backbone
            scores = np.vstack([np.c_[self.head.logits(x), self.head.distance(x)] for x in parts])
        return scores.T.astype(np.float32).reshape(-1, *features.shape[:2])


def add_scores(part: Map, scores: NDArray[np.float32], rows: slice, all_rows: int) -> None:
    """Change `part`, which is `rows` of a field's map, by the `scores` of the whole field."""
    height, width = part.status.shape
    top, bottom = (row * scores.shape[1] / all_rows for row in (rows.start, rows.stop))

    def enlarged(plane: NDArray[Any]) -> NDArray[np.float32]:
        box = 0, top, plane.shape[1], bottom
        return np.asarray(
            Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR, box)
        )

    if scores[-1].max() > 1:
        part.status[(part.status == TISSUE) & (enlarged(scores[-1]) > 1)] = UNFAMILIAR
    odds, tissue = part.probability, part.status == TISSUE
    np.log(odds, out=odds)
    for logit, plane in zip(odds[1:], scores[1:-1], strict=True):  # the first class's is zero
        logit += enlarged(plane)
    odds -= odds.max(axis=0)
    for label in reversed(range(len(odds))):
        np.putmask(part.labels, odds[label] == 0, label)
    np.putmask(part.labels, ~tissue, -1)
    odds *= tissue
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=0)
