"""What has become of each position of a scan: one line of JSON for each visit, only ever added."""

import os
import threading
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

Outcome = Literal["begun", "acquired", "glass", "out of focus", "failed"]
FINISHED = ("acquired", "glass")


@dataclass(frozen=True, slots=True)
class Visit:
    """A field is `begun` before its first band, so that its recording is found after a crash."""

    index: int
    job: str
    outcome: Outcome
    field: str | None = None
    reason: str = ""
    focus: tuple[float, float | None] | None = None
    """The height and the sharpness, if this is a point of the focus surface."""
    pixels: tuple[int, ...] = ()
    """How many of its own pixels have each of the map's values, from 1."""


_LINE = TypeAdapter(Visit)


class Journal:
    """A last line that was cut short, by a crash or a full disk, does not count."""

    def __init__(self, scan: Path) -> None:
        self.path = scan / "journal.jsonl"
        self.latest: dict[int, Visit] = {}
        self.focused: dict[int, tuple[float, float | None]] = {}
        self.setbacks = Counter[tuple[str, int]]()
        """By job and position: the visits that ended out of focus or failed."""
        self.settled = 0
        """How many positions have an outcome."""
        self._end = 0
        self._lock = threading.Lock()
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    if line.endswith(b"\n"):
                        self._take(_LINE.validate_json(line), line)
                except ValidationError:
                    raise ValueError(f"Line {number} of {self.path} is damaged.") from None

    @staticmethod
    def create(scan: Path) -> None:
        (scan / "journal.jsonl").touch()

    def finished(self, index: int) -> bool:
        return index in self.latest and self.latest[index].outcome in FINISHED

    def settled_visits(self) -> list[Visit]:
        return [visit for visit in self.latest.values() if visit.outcome != "begun"]

    def add(self, visit: Visit) -> None:
        """Returns once it is on disk. Any thread may call it."""
        line = _LINE.dump_json(visit, exclude_defaults=True) + b"\n"
        with self._lock:
            with self.path.open("r+b") as file:
                file.truncate(file.seek(self._end))
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
            self._take(visit, line)

    def _take(self, visit: Visit, line: bytes) -> None:
        self._end += len(line)
        before = self.latest.get(visit.index)
        self.latest[visit.index] = visit
        self.settled += (visit.outcome != "begun") - bool(before and before.outcome != "begun")
        if visit.focus:
            self.focused[visit.index] = visit.focus
        if visit.outcome in ("out of focus", "failed"):
            self.setbacks[visit.job, visit.index] += 1
