"""Label images: a class number per pixel, and 0 for none."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.cohorts.documents import is_ignored, read_json, sorted_classes
from bandwise.drivers.cohorts.names import canonical
from bandwise.drivers.cubes.stack import Stack

_MAX_NUMBER = 65535
_NAMES_FOR_ZERO = {"", "background", "ignore", "none", "unlabeled", "unlabelled"}


@dataclass(frozen=True)
class LabelImage:
    """The image, read on demand, and the index into `classes` that each number stands for."""

    classes: tuple[str, ...]
    skipped: int
    image: Stack
    indices: NDArray[np.int16]

    def labels(self, rows: slice) -> NDArray[np.int16]:
        """A strip of indices into `classes`; -1 where there is no class."""
        first, stop, step = rows.indices(self.image.shape[1])
        numbers = self.image.read([0], range(first, max(first, stop)))[0, ::step]
        return self.indices.take(numbers.astype(np.uint16, copy=False))


def read_label_image(path: Path, shape: tuple[int, int]) -> LabelImage:
    """Read a PNG or TIFF of `shape`, with class names from the JSON file of the same stem."""
    image = _open(path)
    if image.shape[1:] != shape:
        raise ValueError(
            f"{path} is {image.shape[1]} x {image.shape[2]}, but its image is {shape[0]} x "
            f"{shape[1]} (rows x columns). Export the labels at the image's full size."
        )
    present = np.zeros(_MAX_NUMBER + 1, bool)
    for strip in image.strips():
        present[_class_numbers(path, strip)] = True
    names = _names(path, [int(number) for number in np.flatnonzero(present) if number])
    kept = {number: name for number, name in names.items() if not is_ignored(name)}
    classes = sorted_classes(path, kept.values())
    indices = np.full(_MAX_NUMBER + 1, -1, np.int16)
    indices[list(kept)] = [classes.index(name) for name in kept.values()]
    return LabelImage(classes, len(names) - len(kept), image, indices)


def _open(path: Path) -> Stack:
    from bandwise.drivers.cubes.photograph import read_photograph
    from bandwise.drivers.cubes.tiff import read_tiff

    if path.suffix.lower() == ".png":
        return read_photograph(path, colours=False)
    return read_tiff(path, with_wavelengths=False, colours=False)


def _class_numbers(path: Path, planes: NDArray[Any]) -> NDArray[np.uint16]:
    """A strip's one plane, or its grey if it was saved as RGB."""
    numbers = planes[0]
    if len(planes) not in (1, 3, 4) or (planes[1:3] != numbers).any():
        raise ValueError(
            f"{path} holds colours or channels, not class numbers. "
            "Save it as one greyscale or indexed plane."
        )
    in_range = numbers.min() >= 0 and float(numbers.max()) <= _MAX_NUMBER
    if not in_range or (numbers.dtype.kind == "f" and (numbers % 1).any()):
        raise ValueError(
            f"{path} holds values that are not whole numbers from 0 to {_MAX_NUMBER}. "
            "Number the classes from 1, and leave the rest 0."
        )
    return np.asarray(numbers, np.uint16)


def _names(image: Path, numbers: list[int]) -> dict[int, str]:
    """The canonical name of each number in the image."""
    path = image.with_suffix(".json")
    if not path.exists():
        return {number: str(number) for number in numbers}
    document = read_json(path)
    if not isinstance(document, dict) or not all(isinstance(v, str) for v in document.values()):
        raise ValueError(f'{path} must name the classes like {{"1": "normal", "2": "cancer"}}.')
    names = {key.strip().lstrip("0") or "0": canonical(name) for key, name in document.items()}
    if (zero := names.get("0", "")) not in _NAMES_FOR_ZERO and not is_ignored(zero):
        raise ValueError(
            f"{path} names 0 {zero!r}, but 0 means unlabelled. Number the classes from 1."
        )
    for number in numbers:
        if not names.get(str(number)):
            raise ValueError(
                f"{image} holds the value {number}, which {path.name} does not name. "
                f'Add "{number}" and its class there.'
            )
    return {number: names[str(number)] for number in numbers}
