"""Colour photographs, as cubes of three broad bands."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL.ImageFile import ImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from bandwise.drivers.cubes.decoding import check_decodable, decoding
from bandwise.drivers.cubes.stack import Stack

RGB_NM = (610.0, 540.0, 460.0)


def as_photograph(samples: Stack, *, alpha: bool) -> Stack:
    """Take planes of red, green, blue and perhaps alpha as sRGB transmittance."""
    return replace(
        samples,
        shape=(3, *samples.shape[1:]),
        wavelengths_nm=RGB_NM,
        values="transmittance",
        rgb=True,
        transparent=(lambda rows: samples.read([3], rows)[0] == 0) if alpha else None,
    )


def read_photograph(path: Path, *, colours: bool = True) -> Stack:
    """Describe a PNG or JPEG. Without `colours`, samples and palette indices stay as stored.

    Neither format can be read in part, so the first read decodes it all.
    """
    with decoding(path), _open(path) as image:
        mode = image.mode
        count = len(image.getbands())
        columns, rows = image.size
        alpha = image.has_transparency_data
    if colours and mode not in ("RGB", "RGBA", "P"):
        kind = "a CMYK" if mode == "CMYK" else "a greyscale"
        raise ValueError(f"{path} is {kind} image. Give an RGB image, or a cube with all bands.")
    check_decodable(path, rows, columns)
    file = path.absolute()
    modified_ns = path.stat().st_mtime_ns

    def read(planes: Sequence[int], strip: range) -> NDArray[Any]:
        with decoding(path):
            pixels = _decode(file, modified_ns, colours or count > 1)[strip.start : strip.stop]
        return np.ascontiguousarray(np.moveaxis(pixels, 2, 0)[list(planes)])

    stack = Stack(path=path, shape=(count, rows, columns), read=read)
    return as_photograph(stack, alpha=alpha) if colours else stack


def _open(path: Path) -> ImageFile:
    """By content, since extensions lie; and not by `Image.open`, which has a limit of its own."""
    with path.open("rb") as file:
        return PngImageFile(path) if file.read(4) == b"\x89PNG" else JpegImageFile(path)


# One for each thread, and not held by the cube: a cohort keeps thousands of cubes open.
@lru_cache(maxsize=1 + (os.cpu_count() or 1))
def _decode(path: Path, _modified_ns: int, colours: bool) -> NDArray[Any]:
    with _open(path) as image:
        if colours and isinstance(image, PngImageFile):  # Pillow would cut 16 bits to 8
            return imagecodecs.png_decode(path.read_bytes())
        return np.atleast_3d(np.asarray(image))
