"""What the readers of GeoJSON and of label images share."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

MAX_CLASSES = 255
MAX_JSON_BYTES = 200_000_000


def read_json(path: Path) -> Any:
    """Parse a JSON file, or say why it cannot be."""
    if path.stat().st_size > MAX_JSON_BYTES:
        raise ValueError(
            f"{path} is over {MAX_JSON_BYTES:,} bytes. Export the annotations without detections."
        )
    try:
        return json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, RecursionError, ValueError) as error:
        raise ValueError(
            f"{path} cannot be read as UTF-8 JSON ({error}). Mend it or export it again."
        ) from None


def is_ignored(name: str) -> bool:
    """Whether a class is marked, as in QuPath, as one to leave out: `Ignore*`, `Region*`."""
    return any(part.endswith("*") for part in name.split(":"))


def sorted_classes(path: Path, names: Iterable[str]) -> tuple[str, ...]:
    """The distinct classes of a file, of which there must be some, but not one per object."""
    classes = tuple(sorted(set(names)))
    if not classes:
        raise ValueError(
            f"{path} marks no area with a class. Classify the regions (in QuPath, a name is not "
            "a class) and export them again."
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"{path} has {len(classes)} classes, and the limit is {MAX_CLASSES}. "
            "Label regions by class, not one by one."
        )
    return classes
