"""The colours of a map: Okabe and Ito's, which colour-blind readers can tell apart."""

import re
from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

Colour = tuple[int, int, int]
Legend = list[tuple[str, Colour]]

ALARM: Colour = (230, 120, 0)
CALM: Colour = (0, 114, 178)
OTHERS: list[Colour] = [
    (0, 158, 115),
    (240, 228, 66),
    (86, 180, 233),
    (140, 60, 20),
    (120, 40, 140),
]
NOT_TISSUE: dict[str, Colour] = {  # status 1, 2 and 3
    "glass": (255, 255, 255),
    "invalid": (0, 0, 0),
    "unfamiliar": (110, 110, 110),
}
UNMAPPED: dict[str, Colour] = {  # whole fields of a scan
    "out of focus": (50, 0, 110),
    "failed": (150, 20, 30),
    "unclassified": (200, 200, 200),
}

_DISEASED = re.compile(
    r"(?<!non-)(?<!non )(?<!not )(?<!no )\b(cancer|tumou?r|malignan|\w*carcinoma)"
)
_HEALTHY = re.compile(r"\b(normal|benign|healthy|control|negative|non?|not)\b")


def positive_class(classes: Sequence[str]) -> int:
    """The class that a test is meant to find, going by its name."""
    return min(
        range(len(classes)),
        key=lambda i: (not _DISEASED.search(classes[i]), bool(_HEALTHY.search(classes[i]))),
    )


def class_colours(classes: Sequence[str]) -> list[Colour]:
    if not classes:
        return []
    positive = positive_class(classes)
    rest = sorted(
        set(range(len(classes))) - {positive}, key=lambda i: not _HEALTHY.search(classes[i])
    )
    colours = {positive: ALARM} | dict(zip(rest, cycle([CALM, *OTHERS])))
    return [colours[i] for i in range(len(classes))]


def legend_of(classes: Sequence[str], reasons: Mapping[str, Colour] = NOT_TISSUE) -> Legend:
    """The classes, and then the reasons for having none."""
    return [*zip(classes, class_colours(classes), strict=True), *reasons.items()]


def legend_indices(
    classes: Sequence[str], labels: NDArray[np.int8], status: NDArray[np.uint8]
) -> NDArray[np.uint8]:
    """Each pixel's place in the legend."""
    # Off tissue the label is -1, which cancels the 1 that the statuses there start from.
    return labels.view(np.uint8) + status + (labels < 0) * np.uint8(len(classes))
