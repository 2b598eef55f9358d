"""What files say about their pixels, in the words that all formats share."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import get_args

from bandwise.drivers.cubes.stack import Values

NANOMETRES = {
    **dict.fromkeys(["nm", "nanometer", "nanometre"], 1.0),
    **dict.fromkeys(["um", "\u03bcm", "micron", "micrometer", "micrometre"], 1e3),
    **dict.fromkeys(["mm", "millimeter", "millimetre"], 1e6),
    **dict.fromkeys(["cm", "centimeter", "centimetre"], 1e7),
    **dict.fromkeys(["m", "meter", "metre"], 1e9),
    "angstrom": 0.1,
}
CAMERA_RANGE_NM = (300, 1100)  # where numbers without a unit cannot be a spectrum in wavenumbers
MAX_NAME_CHARS = 256
VALUES: tuple[Values, ...] = get_args(Values)

_NUMBER = re.compile(r"(\d+(?:[.,]\d+)?)[\s_-]?(nm|cm\^?-1|1/cm|[mu\u03bc]s\b)?")
_SEQUENCES = {"time points", "focal planes"}  # where ImageJ and scripts put bands by default


def nanometres_in(unit: str) -> float | None:
    """The length of a unit as files spell it; None if it is no length."""
    return NANOMETRES.get(unit.strip().casefold().removesuffix("s"))


def square_pixel_um(width: float, height: float, unit: str) -> float | None:
    """The side of a pixel, if it is square and its unit is a length."""
    factor = nanometres_in(unit)
    if factor and 0 < width < math.inf and math.isclose(width, height, rel_tol=0.01):
        return width * factor / 1e3
    return None


def wavelengths_in(names: Sequence[str]) -> list[float] | None:
    """The wavelengths in names of channels or files, or None if there is any doubt.

    They are the numbers marked `nm`, or else the one number that differs from name to name and
    lies in a camera's range, unless it only counts up.
    """
    found = [_NUMBER.findall(name[:MAX_NAME_CHARS].casefold()) for name in names]
    for unit in ("nm", ""):
        numbers = [[float(n.replace(",", ".")) for n, u in name if u == unit] for name in found]
        if len({len(row) for row in numbers}) != 1:
            return None
        columns = [list(c) for c in zip(*numbers, strict=True) if len(set(c)) == len(names)]
        columns = [column for column in columns if unit or _plausible_nm(column)]
        if columns:
            return columns[0] if len(columns) == 1 else None
    return None


def _plausible_nm(numbers: list[float]) -> bool:
    shortest_nm, longest_nm = CAMERA_RANGE_NM
    counting = any(high - low == 1 for low, high in pairwise(sorted(numbers)))
    return not counting and shortest_nm <= min(numbers) and max(numbers) <= longest_nm


def check_axes(path: Path, sizes: Mapping[str, int], *, wavelengths_known: bool) -> None:
    """Refuse an image whose axes beside rows and columns, named in words, are not just bands."""
    axes = {name: size for name, size in sizes.items() if size > 1}
    held = " x ".join(f"{size} {name}" for name, size in axes.items())
    if len(axes) > 1 or "positions" in axes:
        raise ValueError(
            f"{path} holds {held}, but a cube has one axis of wavelengths and no other. "
            "Save the bands of one field, time and focus as a file of their own."
        )
    if axes.keys() & _SEQUENCES and not wavelengths_known:
        raise ValueError(
            f"{path} holds {held} and no axis of wavelengths. If they are bands, pass "
            "--wavelengths with one value in nm for each."
        )


def values_named(text: str) -> Values | None:
    """As a person may type it, like `Optical density`."""
    name = re.sub(r"[\s_]+", "-", text.strip().lower())
    return next((kind for kind in VALUES if kind == name), None)


def stated_values(description: str, *, floating: bool, scaled: bool = False) -> Values | None:
    """What a file plainly says that its numbers are; None if it is silent or of two minds."""
    description = description.lower()
    if export := re.search(r"bandwise export: (transmittance|optical-density)", description):
        description = export[0]
    density = re.search(r"\b(optical[\s_-]density|absorbance)\b", description)
    if scaled:
        return None if density else "transmittance"
    transmittance = re.search(r"\btransmittance\b", description)
    doubt = re.search(r"%|\b(percent\w*|raw|counts|not?|log\w*|ln)\b", description)
    if not floating or doubt or bool(density) == bool(transmittance):
        return None
    return "optical-density" if density else "transmittance"


def stated_simulated(description: str) -> bool:
    """Whether this is our own export of simulated data."""
    return bool(re.search(r"bandwise export: [\w-]+,\s+simulated", description.lower()))


def stated_rgb(description: str) -> bool:
    """Whether this is our own export of a photograph."""
    return bool(re.search(r"bandwise export: [^.]+\.\s+from a photograph", description.lower()))


def clipping_counts(bits: float) -> tuple[int, ...]:
    """Where a camera of this depth clips, with its bits at either end of a 16-bit word."""
    if bits not in range(8, 17):
        return ()
    return 2 ** int(bits) - 1, 2**16 - 2 ** (16 - int(bits))
