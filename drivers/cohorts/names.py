"""Names of patients and classes: one spelling each, however they were typed."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from bandwise.drivers.cohorts.rows import RowsError

_ROUNDED_BY_EXCEL = re.compile(r"\d([.,]\d+)?e\+\d+")


@lru_cache(maxsize=4096)
def canonical(name: str) -> str:
    """Trim, collapse spaces, normalise Unicode, drop invisible characters and fold case."""
    visible = "".join(char for char in name if char.isprintable() or char.isspace())
    folded = unicodedata.normalize("NFKC", visible).casefold()
    return " ".join(unicodedata.normalize("NFKC", folded).split())


def check_patients(path: Path, patients: Iterable[tuple[int, str]]) -> None:
    """Refuse (row, canonical name) pairs in which one patient may have two names.

    Excel turns `007` into `7`, and people type `P-1` for `P01`. Keeping such names apart
    could put one patient on both sides of a validation, and merging them would be a guess.
    """
    first_rows: dict[str, int] = {}
    for row, name in patients:
        first_rows.setdefault(name, row)
    names: dict[tuple[str, ...], str] = {}
    for name, row in first_rows.items():
        if _ROUNDED_BY_EXCEL.fullmatch(name):
            raise RowsError(
                path,
                [row],
                f"patient {name!r} is a long number that a spreadsheet has rounded. "
                "Format the column as text and enter the names again.",
            )
        twin = names.setdefault(_skeleton(name), name)
        if twin != name:
            raise RowsError(
                path,
                [first_rows[twin], row],
                f"{twin!r} and {name!r} may be the same patient. "
                "Spell them alike if so, and give them clearly different names if not.",
            )


def _skeleton(name: str) -> tuple[str, ...]:
    """The words and numbers of a name, without separators, leading zeros or a final `.0`."""
    whole = re.sub(r"^(\d+)[.,]0+$", r"\1", name)
    return tuple(part.lstrip("0") for part in re.findall(r"\d+|[^\d\s_.'#/-]+", whole))
