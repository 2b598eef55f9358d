"""A client's position file, as the specimens of a `scan` command."""

from collections import defaultdict
from pathlib import Path

from bandwise.daemon import protocol as p
from bandwise.drivers.scans.positions import read_positions


def read_specimens(
    path: Path, station: p.Station | None, core_um: float | None, name: str
) -> list[p.Specimen]:
    if not (station and station.field_um):
        raise ValueError("A scan needs the pixel size. Set rig.pixel_size_um.")
    named = defaultdict[str, list[p.Position]](list)
    for label, x_um, y_um in read_positions(path, station.field_um, p.MOST_FIELDS):
        named[name or label].append((round(x_um, 3), round(y_um, 3)))
    if len(named) > p.MOST_SPECIMENS:
        raise ValueError(
            f"{path} names over {p.MOST_SPECIMENS:,} specimens. If it is one, pass --specimen."
        )
    if not core_um:
        return [p.Specimen(name=key, positions_um=places) for key, places in named.items()]
    r = core_um / 2
    return [
        p.Specimen(name=key, rectangles_um=[(x - r, y - r, x + r, y + r) for x, y in places])
        for key, places in named.items()
    ]
