"""Numbers in a sheet, with decimal points or decimal commas."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.cohorts.sheet import Sheet

_MAY_BE_THOUSANDS = re.compile(r"\s*[+-]?[1-9]\d{0,2}[.,]\d{3}\s*")
_USUAL_MARK = {",": ".", ";": ","}
_LARGEST = float(np.finfo(np.float32).max)


class NumberReader:
    """Reads the numbers of one sheet, and keeps the evidence on what `1,234` means in it.

    Both marks are read as decimal. `check_marks` then refuses the sheet if one of them
    could as well separate thousands everywhere that it occurs.
    """

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self._decimal: set[str] = set()
        self._doubtful: dict[str, tuple[int, int, str]] = {}

    def read(self, row: int, columns: Sequence[int], cells: list[str]) -> NDArray[np.float64]:
        """The finite numbers in `cells`, which come from these columns of this row."""
        joined = "\0".join(cells)
        for mark in ".,":
            if mark not in self._decimal and mark in joined:
                self._weigh(mark, row, columns, cells)
        numbers = _parse(joined)
        if numbers is not None and len(numbers) == len(cells):
            return numbers
        column, cell = next(
            (column, cell.strip())
            for column, cell in zip(columns, cells, strict=True)
            if "\0" in cell or _parse(cell) is None
        )
        problem = f"{cell!r} is not a plain, finite number" if cell else "the cell is empty"
        raise self._sheet.error(
            row, f"{problem}. Enter a number, with no unit or thousands separator.", column
        )

    def check_marks(self) -> None:
        """Call after the last row: refuse numbers that could be read in two ways."""
        marks = self._decimal | self._doubtful.keys()
        if marks == {_USUAL_MARK.get(self._sheet.delimiter)}:
            return
        for mark, (row, column, cell) in self._doubtful.items():
            if mark not in self._decimal:
                raise self._sheet.error(
                    row,
                    f"{cell!r} could be {cell.replace(mark, '')} or a decimal. Save the numbers "
                    "without thousands separators, or with a fourth decimal place.",
                    column,
                )

    def _weigh(self, mark: str, row: int, columns: Sequence[int], cells: list[str]) -> None:
        for column, cell in zip(columns, cells, strict=True):
            if mark in cell:
                if not _MAY_BE_THOUSANDS.fullmatch(cell):
                    self._decimal.add(mark)
                    return
                self._doubtful.setdefault(mark, (row, column, cell.strip()))


def _parse(joined: str) -> NDArray[np.float64] | None:
    """NUL-separated numbers, or None unless all of them are finite in single precision."""
    cells = joined.replace(",", ".").replace("\N{MINUS SIGN}", "-").split("\0")
    try:
        numbers = np.array(cells, dtype=np.float64)
    except ValueError:
        return None
    return numbers if "_" not in joined and np.abs(numbers).max() <= _LARGEST else None
