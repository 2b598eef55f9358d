"""One table of areas for a folder of maps. Each batch adds to it."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from bandwise.drivers.atomic import replacing

COLUMNS = "field,class,status,pixels,area_mm2,share_of_tissue,simulated,model,verdict,cube"
ENCODING = "utf-8-sig"  # without the mark, Excel does not take it for UTF-8


class AreaTable:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "areas.csv"
        self._fields = {row[0] for row in self._read()[1:]}

    def __contains__(self, field: str) -> bool:
        """Whether the field had rows when the table was opened."""
        return as_text(field) in self._fields

    def update(self, results: Sequence[Mapping[str, Any]]) -> None:
        """Give these fields new rows. Those of other fields stay, even if added meanwhile."""
        renewed = {as_text(result["field"]) for result in results}
        with (
            FileLock(self.path.with_name(".areas.lock")),
            replacing(self.path, overwrite=True) as draft,
            draft.open("w", encoding=ENCODING, newline="") as file,
        ):
            header, *earlier = self._read()
            table = csv.writer(file)
            table.writerow(header)
            table.writerows(row for row in earlier if row[0] not in renewed)
            table.writerows(row for result in results for row in _rows(result))

    def _read(self) -> list[list[str]]:
        header = COLUMNS.split(",")
        try:
            with self.path.open(encoding=ENCODING, newline="") as file:
                rows = [row for row in csv.reader(file) if row]
        except FileNotFoundError:
            return [header]
        except (UnicodeError, csv.Error):
            rows = []
        if not rows or rows[0][: len(header)] != header:
            raise ValueError(
                f"{self.path} is not a table of areas as Bandwise writes it, so no rows can be "
                "added. Rename it, or choose another folder."
            )
        return rows


def _rows(result: Mapping[str, Any]) -> Iterator[list[object]]:
    size_um = result["pixel_size_um"]
    statuses = dict(result["pixels"]["status"])
    tissue = statuses.pop("tissue")
    parts = [(name, "tissue", count) for name, count in result["pixels"]["classes"].items()]
    for name, status, count in [*parts, *(("", *item) for item in statuses.items())]:
        yield [
            as_text(result["field"]),
            as_text(name),
            status,
            count,
            f"{count * (size_um / 1000) ** 2:.9g}" if size_um else "",
            f"{count / tissue:.6f}" if tissue and status == "tissue" else "",
            "simulated" if result["simulated"] else "no",
            *(as_text(result[key]) for key in ("model", "verdict", "cube")),
        ]


def as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@", "'")) else cell
