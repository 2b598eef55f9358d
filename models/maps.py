"""What a classifier says about a field."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

TISSUE, GLASS, INVALID, UNFAMILIAR = range(4)
STATUS_NAMES = ("tissue", "glass", "invalid", "unfamiliar")
BYTE_SCALE = np.float32(255.999)  # 256 steps of equal width, each within 1/255 of its value


class PackedMap(NamedTuple):
    """A map as it is sent and stored, with probabilities from 0 to 255."""

    labels: NDArray[np.int8]
    status: NDArray[np.uint8]
    probability: NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Map:
    """A class for each pixel of tissue, and for every other pixel the reason why it has none."""

    classes: tuple[str, ...]
    probability: NDArray[np.float32]
    """Classes x rows x columns. Where there is no class, all classes are equally likely."""
    labels: NDArray[np.int8]
    """Index into `classes`; -1 where the status is not `TISSUE`."""
    status: NDArray[np.uint8]

    @classmethod
    def empty(cls, classes: tuple[str, ...], shape: tuple[int, ...]) -> Self:
        probability = np.empty((len(classes), *shape), np.float32)
        return cls(classes, probability, np.empty(shape, np.int8), np.empty(shape, np.uint8))

    def probability_bytes(self) -> NDArray[np.uint8]:
        """The probabilities from 0 to 255, as they are sent and stored."""
        out = np.empty(self.probability.shape, np.uint8)
        return np.multiply(self.probability, BYTE_SCALE, out=out, casting="unsafe")

    def packed(self) -> PackedMap:
        return PackedMap(self.labels, self.status, self.probability_bytes())


def count_pixels(
    classes: tuple[str, ...], labels: NDArray[Any], status: NDArray[Any]
) -> dict[str, dict[str, int]]:
    """Pixels in each class and with each status, kept apart since a class may have any name."""

    def count(plane: NDArray[Any], names: tuple[str, ...]) -> dict[str, int]:
        return {name: int(np.count_nonzero(plane == i)) for i, name in enumerate(names)}

    return {"classes": count(labels, classes), "status": count(status, STATUS_NAMES)}
