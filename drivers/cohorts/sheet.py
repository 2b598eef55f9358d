"""CSV files as spreadsheets and people save them, read a row at a time."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import islice
from pathlib import Path
from typing import TextIO

from bandwise.drivers.cohorts.names import canonical
from bandwise.drivers.cohorts.rows import name_rows

_KEY_COLUMNS = {"path", "patient", "label", "annotations"}
_MAX_HEADER_ROW = 50
_NO_VALUE = {"", "-", "?", "na", "n/a", "#n/a", "#ref!", "#value!", "nan", "null"}


@dataclass(frozen=True)
class Row:
    """The cells of one row, and the number that a spreadsheet shows beside it."""

    number: int
    cells: list[str]

    def text(self, column: int | None) -> str:
        """The trimmed cell; empty if the column is absent or holds a placeholder like `N/A`."""
        if column is None or canonical(self.cells[column]) in _NO_VALUE:
            return ""
        return self.cells[column].strip()


@dataclass(frozen=True)
class Sheet:
    """An open CSV file: its header, and the rows with content below it, all of that width."""

    path: Path
    delimiter: str
    header: Row
    rows: Iterator[Row]

    def column(self, name: str) -> int | None:
        """Find a column. A near miss is an error, since ignoring it would drop its values."""
        keys = [_key(heading) for heading in self.header.cells]
        if keys.count(name) > 1:
            raise self.error(self.header.number, f"two columns are headed {name!r}. Keep one.")
        if name in keys:
            return keys.index(name)
        for heading, key in zip(self.header.cells, keys, strict=True):
            if _resembles(key, name):
                raise self.error(
                    self.header.number,
                    f"the column {heading.strip()!r} looks like {name!r}. Rename it to that, "
                    "or to something unlike it if it holds notes.",
                )
        return None

    def required_column(self, name: str, hint: str) -> int:
        """Find a column that must be there; `hint` says what the header should hold."""
        column = self.column(name)
        if column is None:
            raise self.error(self.header.number, f"no column is headed {name!r}. {hint}")
        return column

    def error(self, row: int, problem: str, column: int | None = None) -> ValueError:
        """An error that says where the problem is."""
        place = f"{self.path}, row {row}"
        if column is not None:
            place += f", column {_letters(column)} ({self.header.cells[column].strip()!r})"
        return ValueError(f"{place}: {problem}")

    def refuse_rows(
        self, rows: Sequence[int], problem: str, kind: type[Exception] = ValueError
    ) -> None:
        """Raise one error for all the rows that share a problem, if there are any."""
        if rows:
            raise kind(f"{self.path}, {name_rows(rows)}: {problem}")


@contextmanager
def open_sheet(path: Path) -> Iterator[Sheet]:
    """Open a manifest or table, whatever its delimiter and whatever is above its header."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            delimiter, header = _find_header(path, file)
            below = islice(_rows(path, file, delimiter), header.number, None)
            yield Sheet(path, delimiter, header, _content(path, header, below))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except (IsADirectoryError, PermissionError) as error:
        raise ValueError(f"{path}: {error.strerror}. Give a CSV file that can be read.") from None


def _rows(path: Path, file: TextIO, delimiter: str, *, strict: bool = True) -> Iterator[Row]:
    """Every row from the top, bar a `sep=` line, which spreadsheets neither show nor count."""
    file.seek(0)
    if not re.match(r'"?sep=', file.readline(), re.IGNORECASE):
        file.seek(0)
    number = 0
    try:
        records = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=strict)
        for number, cells in enumerate(records, start=1):
            yield Row(number, cells)
    except csv.Error as error:
        if strict:
            raise ValueError(
                f"{path}, row {number + 1}: not valid CSV ({error}). Check its quotation marks."
            ) from None


def _find_header(path: Path, file: TextIO) -> tuple[str, Row]:
    """The delimiter and row that show the most key columns; the highest row in a tie."""
    candidates = [
        (found, -row.number, delimiter, row)
        for delimiter in ",;\t"
        for row in islice(_rows(path, file, delimiter, strict=False), _MAX_HEADER_ROW)
        if (found := len(_KEY_COLUMNS.intersection(map(_key, row.cells))))
    ]
    if not candidates:
        raise ValueError(
            f"{path} has no header in its first {_MAX_HEADER_ROW} rows. Head the columns "
            "'path,patient,label' for images or 'patient,label,420,430,...' for spectra."
        )
    return max(candidates, key=lambda candidate: candidate[:2])[2:]


def _content(path: Path, header: Row, rows: Iterator[Row]) -> Iterator[Row]:
    """Drop blank rows and the repeated headers of joined files; fit the rest to the header."""
    width = len(header.cells)
    headings = [canonical(cell) for cell in header.cells]
    empty = True
    for row in rows:
        cells = row.cells[:width] + [""] * (width - len(row.cells))
        if any(map(str.strip, row.cells[width:])):
            raise ValueError(
                f"{path}, row {row.number}: {len(row.cells)} cells under {width} headings. "
                "Head every column, and put quotation marks round a cell that holds the delimiter."
            )
        repeated = all(canonical(a) == b for a, b in zip(cells, headings, strict=True))
        if any(map(str.strip, cells)) and not repeated:
            empty = False
            yield Row(row.number, cells)
    if empty:
        raise ValueError(f"{path} has no rows below its header. Add one per image or spectrum.")


def _key(heading: str) -> str:
    """`Pixel size (µm)` as `pixel_size_um`."""
    return "_".join(re.findall(r"[^\W_]+", canonical(heading).replace("μ", "u")))


def _resembles(key: str, name: str) -> bool:
    """Whether a heading is `name` mistyped, or with a word such as `id` or `file` added."""
    core = re.sub(r"^(file|image)_?|_?(id|name|file|path|ref|reference)$", "", key, count=1)
    return sorted(core) == sorted(name) or SequenceMatcher(None, key, name).ratio() >= 0.85


def _letters(column: int) -> str:
    """A spreadsheet's name for a column: A, B, ..., Z, AA."""
    higher, last = divmod(column, 26)
    return (_letters(higher - 1) if higher else "") + chr(ord("A") + last)
