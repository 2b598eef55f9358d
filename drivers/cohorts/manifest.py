"""Manifests: a row per image, with its patient and its label or annotations."""

import os
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from bandwise.drivers.cohorts.names import canonical, check_patients
from bandwise.drivers.cohorts.numbers import NumberReader
from bandwise.drivers.cohorts.sheet import Row, Sheet
from bandwise.drivers.cubes.metadata import VALUES, values_named
from bandwise.drivers.cubes.stack import Values

_DESCRIPTIONS = ("patient", "label", "annotations", "values", "white", "dark", "pixel_size_um")
_HINT = "A manifest needs 'path', 'patient', and 'label' or 'annotations'."


@dataclass(frozen=True)
class Entry:
    """One image, with exactly one of `label` and `annotations`. Its paths are absolute."""

    row: int
    path: Path
    patient: str
    label: str | None = None
    annotations: Path | None = None
    values: Values | None = None
    white: Path | None = None
    dark: Path | None = None
    pixel_size_um: float | None = None


@dataclass(frozen=True)
class Manifest:
    """The images of a cohort, each once, in the order of the file."""

    path: Path
    entries: tuple[Entry, ...]


def read_manifest(sheet: Sheet) -> Manifest:
    """Read a sheet of images, and check all that can be checked without opening them."""
    image, patient = (sheet.required_column(name, _HINT) for name in ("path", "patient"))
    columns = {name: sheet.column(name) for name in ("path", *_DESCRIPTIONS)}
    if columns["annotations"] is None:
        sheet.required_column("label", _HINT)

    rows = list(sheet.rows)
    for what, column in (("path", image), ("patient", patient)):
        blank = [row.number for row in rows if not row.text(column)]
        sheet.refuse_rows(blank, f"no {what}. Give one on every row.")
    for name in ("path", "annotations", "white", "dark"):
        _check_files(sheet, rows, columns[name])
    numbers = NumberReader(sheet)
    entries = [_entry(sheet, row, columns, numbers) for row in rows]
    numbers.check_marks()

    sheet.refuse_rows(
        [entry.row for entry in entries if not (entry.label or entry.annotations)],
        "neither a label nor annotations. Give one of the two.",
    )
    sheet.refuse_rows(
        [entry.row for entry in entries if entry.label and entry.annotations],
        "both a label and annotations. Keep one: a label stands for the whole image.",
    )
    check_patients(sheet.path, ((entry.row, entry.patient) for entry in entries))
    return Manifest(sheet.path, _each_image_once(sheet, entries))


def _entry(sheet: Sheet, row: Row, columns: dict[str, int | None], numbers: NumberReader) -> Entry:
    text = {name: row.text(column) for name, column in columns.items()}

    def file(name: str) -> Path | None:
        return _locate(sheet, text[name]) if text[name] else None

    return Entry(
        row=row.number,
        path=_locate(sheet, text["path"]),
        patient=canonical(text["patient"]),
        label=canonical(text["label"]) or None,
        annotations=file("annotations"),
        values=_values(sheet, row, columns["values"]),
        white=file("white"),
        dark=file("dark"),
        pixel_size_um=_pixel_size_um(sheet, row, columns["pixel_size_um"], numbers),
    )


def _locate(sheet: Sheet, text: str) -> Path:
    """A path from the manifest's folder, with either slash, and quoted if Explorer copied it.

    Links are not followed: a file's companions lie beside the link, not beside its target.
    """
    return sheet.path.absolute().parent / text.strip('"').replace("\\", "/")


def _check_files(sheet: Sheet, rows: list[Row], column: int | None) -> None:
    missing = {
        row.number: text
        for row in rows
        if (text := row.text(column)) and not os.path.exists(_locate(sheet, text))  # noqa: PTH110
    }  # unlike Path.exists, this does not raise on a name that is too long
    if missing:
        first = next(iter(missing.values()))
        fix = "Write paths" if PureWindowsPath(first).drive else "Check the spelling; paths are"
        sheet.refuse_rows(
            list(missing),
            f"cannot find '{first}'{' and others' * (len(missing) > 1)}. "
            f"{fix} relative to the manifest's folder.",
            FileNotFoundError,
        )


def _values(sheet: Sheet, row: Row, column: int | None) -> Values | None:
    if not (text := row.text(column)):
        return None
    if values := values_named(canonical(text)):
        return values
    raise sheet.error(row.number, f"{text!r} is unknown. Use one of: {', '.join(VALUES)}.", column)


def _pixel_size_um(
    sheet: Sheet, row: Row, column: int | None, numbers: NumberReader
) -> float | None:
    if column is None or not (text := row.text(column)):
        return None
    number = canonical(text).removesuffix("um").removesuffix("μm")
    size_um = float(numbers.read(row.number, [column], [number])[0])
    if size_um <= 0:
        raise sheet.error(row.number, f"{text} is not a size. Give a number above 0.", column)
    return size_um


def _each_image_once(sheet: Sheet, entries: list[Entry]) -> tuple[Entry, ...]:
    """Drop exact repeats, and refuse rows that disagree about an image."""
    images: dict[Path, Entry] = {}
    for entry in entries:
        first = images.setdefault(entry.path.resolve(), entry)
        for name in _DESCRIPTIONS:
            if getattr(entry, name) != getattr(first, name):
                sheet.refuse_rows(
                    [first.row, entry.row],
                    f"{entry.path.name} is listed twice, and its {name!r} differs. Keep one row.",
                )
    return tuple(images.values())
