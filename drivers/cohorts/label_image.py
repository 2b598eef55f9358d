"""Label images: a class number per pixel, and 0 for none."""

import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.cohorts.documents import is_ignored, read_json, sorted_classes
from bandwise.drivers.cohorts.names import canonical

_DECODING_ERRORS = (
    ImportError,
    LookupError,
    OSError,
    SyntaxError,
    ValueError,
    struct.error,
    zlib.error,
)
_MAX_NUMBER = 65535
_NAMES_FOR_ZERO = {"", "background", "ignore", "none", "unlabeled", "unlabelled"}


@dataclass(frozen=True)
class LabelImage:
    """The numbers as stored, and the index into `classes` that each stands for."""

    classes: tuple[str, ...]
    skipped: int
    numbers: NDArray[np.unsignedinteger]
    indices: NDArray[np.int16]

    def labels(self, rows: slice) -> NDArray[np.int16]:
        """A strip of indices into `classes`; -1 where there is no class."""
        strip: NDArray[np.int16] = self.indices[self.numbers[rows]]
        return strip


def read_label_image(path: Path, shape: tuple[int, int]) -> LabelImage:
    """Read a PNG or TIFF of `shape`, with class names from the JSON file of the same stem."""
    numbers = _class_numbers(path, shape)
    present = np.zeros(_MAX_NUMBER + 1, bool)
    for row in numbers:
        present[row] = True
    names = _names(path, [int(number) for number in np.flatnonzero(present) if number])
    kept = {number: name for number, name in names.items() if not is_ignored(name)}
    classes = sorted_classes(path, kept.values())
    indices = np.full(_MAX_NUMBER + 1, -1, np.int16)
    indices[list(kept)] = [classes.index(name) for name in kept.values()]
    return LabelImage(classes, len(names) - len(kept), numbers, indices)


def _class_numbers(path: Path, shape: tuple[int, int]) -> NDArray[np.unsignedinteger]:
    try:
        found, pixels = _decode(path, shape)
    except _DECODING_ERRORS as error:
        raise ValueError(f"{path} cannot be decoded ({error}). Save it again as PNG.") from None
    if pixels is None:
        raise ValueError(
            f"{path} is {' x '.join(map(str, found))}, but its image is {shape[0]} x {shape[1]} "
            "(rows x columns). Export one plane of labels at the image's full size."
        )
    if pixels.ndim == 3:
        if pixels.shape[2] < 3 or (pixels[..., 1:3] != pixels[..., :1]).any():
            raise ValueError(
                f"{path} holds colours or channels, not class numbers. "
                "Save it as a greyscale or indexed image."
            )
        pixels = pixels[..., 0]
    largest = pixels.max()
    in_range = pixels.min() >= 0 and largest <= _MAX_NUMBER
    if not in_range or (pixels.dtype.kind == "f" and (pixels % 1).any()):
        raise ValueError(
            f"{path} holds values that are not whole numbers from 0 to {_MAX_NUMBER}. "
            "Number the classes from 1, and leave the rest 0."
        )
    return pixels.astype(np.min_scalar_type(int(largest)), copy=False)


def _decode(path: Path, shape: tuple[int, int]) -> tuple[tuple[int, ...], NDArray[Any] | None]:
    """The stored shape and, only if that fits, the stored values, with no palette applied."""
    if path.suffix.lower() == ".png":
        from PIL.PngImagePlugin import PngImageFile  # Image.open refuses slide-sized images

        with PngImageFile(path) as png:
            found = (png.height, png.width)
            return found, np.asarray(png) if found == shape else None

    from tifffile import TiffFile

    with TiffFile(path) as tiff:
        series = tiff.series[0]
        fits = series.shape in (shape, (*shape, 3), (*shape, 4))
        return series.shape, series.asarray() if fits else None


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
