"""Faults that lie in some rows of a user's file."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(eq=False)
class RowsError(ValueError):
    """Its parts are kept apart, for a caller whose user has no file to look at."""

    path: Path
    rows: list[int]
    problem: str

    def __str__(self) -> str:
        return f"{self.path}, {name_rows(self.rows)}: {self.problem}"


def name_rows(numbers: Iterable[int]) -> str:
    listed = sorted(numbers)
    more = f" and {len(listed) - 10} more" if len(listed) > 10 else ""
    return f"row{'s' * (len(listed) > 1)} {', '.join(map(str, listed[:10]))}{more}"
