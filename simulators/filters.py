"""Tunable filters as their Micro-Manager adapters present them, one for each preset."""

from typing import NamedTuple

Table = tuple[tuple[float, float], ...]


class FilterKind(NamedTuple):
    limits: tuple[float, float]
    property: str = "Wavelength"
    integer: bool = False
    truncates: bool = False
    """Whether it drops fractions, though its property takes them."""
    longest_sequence: int = 0
    honest_busy: bool = False
    cached: bool = True
    """Whether it reads back what it was told, wherever the hardware is."""
    warm_up_s: float = 0
    """If it needs any, it has a `Status`, and does not tune until that is `Ready`."""
    bandwidth: tuple[str, str] | None = None
    """A property for the pass-band, and its first value. `Black` passes no light."""
    table: Table = ()


# An acousto-optic crystal passes a wavelength that is about inverse to its drive frequency.
_CRYSTAL = tuple((float(nm), round(55_000 / nm, 3)) for nm in range(400, 1001, 10))
_WHEEL = tuple((float(nm), float(state)) for state, nm in enumerate(range(420, 731, 10)))

FILTERS: dict[str | None, FilterKind] = {
    None: FilterKind((350, 2600), longest_sequence=1024),
    "varispec": FilterKind((400, 730), longest_sequence=128, cached=False),
    "kurios": FilterKind(
        (420, 730),
        truncates=True,
        longest_sequence=1024,
        cached=False,
        warm_up_s=0.2,
        bandwidth=("Bandwidth", "Wide"),
    ),
    "vf-5": FilterKind(
        (338, 900), integer=True, longest_sequence=100, honest_busy=True, cached=False
    ),
    "varia": FilterKind((405, 845), honest_busy=True, bandwidth=("Bandwidth (nm)", "10")),
    "monochromator": FilterKind((200, 1000)),
    "shamrock": FilterKind((0, 1400), "Centre wavelength", cached=False),
    "aotf": FilterKind((50, 200), "Frequency (MHz)", table=_CRYSTAL),
    "wheel": FilterKind(
        (0, 31), "State", integer=True, longest_sequence=12, honest_busy=True, table=_WHEEL
    ),
}
