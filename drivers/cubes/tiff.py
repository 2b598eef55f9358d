"""TIFF stacks by their declared axes, TIFF photographs, and folders of one TIFF per band."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from bandwise.drivers.cubes import metadata
from bandwise.drivers.cubes.decoding import decoding
from bandwise.drivers.cubes.photograph import as_photograph
from bandwise.drivers.cubes.stack import Stack
from bandwise.drivers.cubes.tiff_metadata import read_facts
from bandwise.drivers.cubes.tiff_pages import read_planes

_AXES = {"C": "channels", "R": "positions", "S": "samples", "T": "time points", "Z": "focal planes"}
_INKS = (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB, PHOTOMETRIC.YCBCR)

# tifffile says that it zeroes missing planes, but they are refused here.
logging.getLogger("tifffile").addFilter(lambda entry: "are zeroed" not in entry.getMessage())


def read_tiff(path: Path, *, with_wavelengths: bool = True, colours: bool = True) -> Stack:
    """Describe a TIFF. Without `colours`, samples and palette indices stay as they are stored."""
    with decoding(path):
        tiff = TiffFile(path)
    with tiff:
        with decoding(path):
            series, copies = _largest_series(tiff)
            page = series.keyframe
            facts = read_facts(tiff, series.keyframe)
            colormap = page.colormap if page.photometric == PHOTOMETRIC.PALETTE else None
        stack = read_planes(path, series)
    count = stack.shape[0]
    description = facts.description or ""
    named = len(facts.wavelengths_nm or ()) == count
    axes = zip(series.axes, series.shape, strict=True)
    sizes = {_AXES.get(axis, f"planes along {axis}"): n for axis, n in axes if axis not in "YX"}
    if copies > 1:
        sizes["positions"] = copies
    metadata.check_axes(path, sizes, wavelengths_known=named or not with_wavelengths)
    floating = series.dtype.kind == "f"
    stack = replace(
        stack,
        wavelengths_nm=facts.wavelengths_nm if with_wavelengths else None,
        values=metadata.stated_values(description, floating=floating),
        clipping=metadata.clipping_counts(facts.bits or 0) if facts.bits != 16 else (),
        pixel_size_um=facts.pixel_size_um,
        simulated=metadata.stated_simulated(description),
        rgb=metadata.stated_rgb(description),
    )
    if not colours or (named and count > 1) or series.dtype.name not in ("uint8", "uint16"):
        return stack
    if colormap is not None and count == 1:
        return as_photograph(_through_palette(stack, colormap), alpha=False)
    return _in_colour(stack, page)


def read_tiff_folder(folder: Path, files: Sequence[Path], *, with_wavelengths: bool) -> Stack:
    """One band from each file, in the order of the numbers in their names."""
    if len(files) == 1:  # as Micro-Manager saves a stack
        return read_tiff(files[0], with_wavelengths=with_wavelengths)
    files = sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), file.stem))
    bands: list[Stack] = []
    for file in files:
        bands.append(band := read_tiff(file, colours=False))
        if band.shape[0] != 1:
            raise ValueError(
                f"{file} holds {band.shape[0]} planes, but a folder needs one greyscale TIFF for "
                "each wavelength. Give that file itself, or move it out of the folder."
            )
        if _describe(band) != _describe(bands[0]):
            raise ValueError(
                f"{file} is {_describe(band)}, but {files[0].name} is {_describe(bands[0])}. "
                "Keep only the bands of one field in the folder."
            )
    inside = [nm for band in bands for nm in band.wavelengths_nm or ()]
    wavelengths_nm = metadata.wavelengths_in([file.stem for file in files])
    if with_wavelengths and wavelengths_nm is None and len(set(inside)) != len(files):
        raise ValueError(
            f"The {len(files)} TIFFs in {folder} are not each named for a wavelength, like "
            "550nm.tif. Rename them and move others out, or pass --wavelengths in name order."
        )

    def read(planes: Sequence[int], rows: range) -> NDArray[Any]:
        return np.concatenate(
            [bands[0].read([], rows), *(bands[i].read([0], rows) for i in planes)]
        )

    return replace(
        bands[0],
        path=folder,
        shape=(len(bands), *bands[0].shape[1:]),
        read=read,
        wavelengths_nm=(wavelengths_nm or inside) if with_wavelengths else None,
        simulated=any(band.simulated for band in bands),
    )


def _describe(band: Stack) -> str:
    return f"{band.shape[1]} x {band.shape[2]} {band.dtype} {band.values or 'pixels'}"


def _largest_series(tiff: TiffFile) -> tuple[TiffPageSeries, int]:
    """The image itself, as against its previews, and how many such images there are."""
    largest = max(tiff.series, key=lambda one: one.keyframe.imagelength * one.keyframe.imagewidth)
    alike = [series for series in tiff.series if series.keyframe.shape == largest.keyframe.shape]
    if len(alike) > 1 and not tiff.is_ome and all(series.axes == "YX" for series in alike):
        pages = [series.keyframe for series in alike]  # a script appended them one by one
        return TiffPageSeries(pages, (len(pages), *largest.shape), largest.dtype, "IYX"), 1
    return largest, len(alike)


def _through_palette(indices: Stack, colormap: NDArray[Any]) -> Stack:
    colours = (colormap >> 8 if colormap.max() > 255 else colormap).astype(np.uint8)
    return replace(
        indices,
        read=lambda planes, rows: colours[list(planes)].take(indices.read([0], rows)[0], axis=1),
    )


def _in_colour(stack: Stack, page: TiffPage) -> Stack:
    from_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    if (page.photometric == PHOTOMETRIC.RGB or from_jpeg) and stack.shape[0] in (3, 4):
        if page.bitspersample not in (8, 16):
            raise ValueError(f"{stack.path} is {page.bitspersample}-bit RGB. Save it as 8 or 16.")
        return as_photograph(
            stack, alpha=any(e != EXTRASAMPLE.UNSPECIFIED for e in page.extrasamples)
        )
    if page.photometric in _INKS:
        raise ValueError(f"{stack.path} is in CMYK, Lab or YCbCr colour. Save it as RGB.")
    return stack
