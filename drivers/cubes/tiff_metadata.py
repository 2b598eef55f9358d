"""What OME, Micro-Manager and ImageJ each say about a TIFF."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

from tifffile import TiffFile, TiffPage

from bandwise.drivers.cubes.metadata import nanometres_in, square_pixel_um, wavelengths_in


class Facts(NamedTuple):
    wavelengths_nm: list[float] | None = None
    pixel_size_um: float | None = None
    bits: int | None = None
    description: str | None = None


def read_facts(tiff: TiffFile, page: TiffPage) -> Facts:
    """Each fact from the first dialect that states it: Micro-Manager writes all three."""
    stated = zip(*_dialects(tiff, page), strict=True)
    return Facts._make(next(filter(None, facts), None) for facts in stated)


def _dialects(tiff: TiffFile, page: TiffPage) -> Iterator[Facts]:
    if tiff.ome_metadata:
        root = ElementTree.fromstring(tiff.ome_metadata)
        for image in root.iterfind("{*}Image"):
            pixels = image.find("{*}Pixels")
            if pixels is not None and int(pixels.attrib["SizeX"]) == page.imagewidth:
                yield _ome(image, pixels)
    if summary := (tiff.micromanager_metadata or {}).get("Summary"):
        side_um = float(summary.get("PixelSize_um", 0))
        yield Facts(
            wavelengths_nm=wavelengths_in(summary.get("ChNames", [])),
            pixel_size_um=square_pixel_um(side_um, side_um, "um"),
            bits=int(summary.get("BitDepth", 0)),
        )
    if imagej := tiff.imagej_metadata:
        labels = imagej.get("Labels", [])
        labels = [labels] if isinstance(labels, str) else labels
        width, height = (1 / per_unit if per_unit else 0 for per_unit in page.resolution)
        unit = str(imagej.get("unit", "")).replace("\\u00B5", "u")
        yield Facts(
            wavelengths_nm=wavelengths_in([label.partition("\n")[0] for label in labels]),
            pixel_size_um=square_pixel_um(width, height, unit),
        )
    yield Facts(description="" if tiff.is_ome else page.description)


def _ome(image: ElementTree.Element, pixels: ElementTree.Element) -> Facts:
    channels = pixels.findall("{*}Channel")
    width, height = (float(pixels.get(f"PhysicalSize{axis}", 0)) for axis in "XY")
    return Facts(
        wavelengths_nm=_stated_nm(channels, "EmissionWavelength")
        or wavelengths_in([channel.get("Name", "") for channel in channels])
        or _stated_nm(channels, "ExcitationWavelength"),
        pixel_size_um=square_pixel_um(width, height, pixels.get("PhysicalSizeXUnit", "um")),
        bits=int(pixels.get("SignificantBits", 0)),
        description=image.findtext("{*}Description"),
    )


def _stated_nm(channels: list[ElementTree.Element], key: str) -> list[float] | None:
    """A wavelength attribute, if it tells all channels apart."""
    found = [
        round(float(channel.attrib[key]) * factor, 6)
        for channel in channels
        if key in channel.attrib and (factor := nanometres_in(channel.get(f"{key}Unit", "nm")))
    ]
    return found if len(set(found)) == len(channels) else None
