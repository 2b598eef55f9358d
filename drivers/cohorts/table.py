"""Tables of spectra: a patient, a label and a column per band."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from bandwise.drivers.cohorts.names import canonical, check_patients
from bandwise.drivers.cohorts.numbers import NumberReader
from bandwise.drivers.cohorts.sheet import Sheet

Unit = Literal["nm", "cm-1"]

_UNITS: dict[str, Unit] = {"nm": "nm", "cm-1": "cm-1", "1/cm": "cm-1", "/cm": "cm-1"}
_BAND = re.compile(r"(-?\d[\d.,]*(?:e[+-]?\d+)?)(?:[ _]?[(\[]?(nm|cm-1|1/cm|/cm)[)\]]?)?")
_DAMAGED_BAND = re.compile(r"\d[\d., ]*\S{0,5}|.*\d{3}.*|#\S+[!?]|#?n/?an?|-?inf")
_HINT = (
    "A table of spectra needs 'patient', 'label' and a column per band, headed like 550 or "
    "550 nm; a manifest of images needs 'path'."
)


@dataclass(frozen=True)
class Table:
    """Labelled spectra (rows x bands) at ascending positions. `rows` are spreadsheet rows."""

    path: Path
    positions: NDArray[np.float64]
    unit: Unit | None
    spectra: NDArray[np.float32]
    patients: list[str]
    labels: list[str]
    rows: list[int]


def read_table(sheet: Sheet) -> Table:
    """Read a sheet of spectra. Columns of notes on either side of the bands are ignored."""
    patient, label = (sheet.required_column(name, _HINT) for name in ("patient", "label"))
    numbers = NumberReader(sheet)
    columns, positions, unit = _bands(sheet, numbers, named=(patient, label))
    headings = sheet.header.cells
    unheaded = [
        i for i in range(min(*columns, patient, label), len(headings)) if not headings[i].strip()
    ]

    spectra = bytearray()  # grows in place, so a large table is never held twice
    patients = []
    labels = []
    rows = []
    for row in sheet.rows:
        for column in unheaded:
            if row.cells[column].strip():
                raise sheet.error(row.number, "a value has no heading. Add one.", column)
        spectrum = numbers.read(row.number, columns, [row.cells[i] for i in columns])
        spectra += spectrum.astype(np.float32).tobytes()
        patients.append(canonical(row.text(patient)))
        labels.append(canonical(row.text(label)))
        rows.append(row.number)

    numbers.check_marks()
    for what, names in (("patient", patients), ("label", labels)):
        blank = [number for number, name in zip(rows, names, strict=True) if not name]
        sheet.refuse_rows(blank, f"no {what}. Give one on every row.")
    check_patients(sheet.path, zip(rows, patients, strict=True))
    matrix = np.frombuffer(spectra, np.float32).reshape(len(rows), len(columns))
    return Table(sheet.path, positions, unit, matrix, patients, labels, rows)


def _bands(
    sheet: Sheet, numbers: NumberReader, named: tuple[int, int]
) -> tuple[list[int], NDArray[np.float64], Unit | None]:
    """The band columns in ascending order, their positions, and the unit if one is stated."""
    row = sheet.header.number
    headings = [
        canonical(cell).replace("\N{MINUS SIGN}", "-").replace("^", "")
        for cell in sheet.header.cells
    ]
    bands = {i: match for i, text in enumerate(headings) if (match := _BAND.fullmatch(text))}
    if not bands:
        raise sheet.error(row, f"no column is a band. {_HINT}")
    columns = list(bands)
    for i, text in enumerate(headings):
        at_an_end = i in (columns[0] - 1, columns[-1] + 1)
        suspect = columns[0] < i < columns[-1] or (at_an_end and _DAMAGED_BAND.fullmatch(text))
        if text and suspect and i not in bands and i not in named:
            raise sheet.error(
                row,
                "not a position in nm or cm-1. Head a band like 550 or 550 nm, and keep notes "
                "before or after the bands, under headings without numbers.",
                i,
            )

    units = {_UNITS[match[2]] for match in bands.values() if match[2]}
    if len(units) > 1:
        raise sheet.error(row, "the headings mix nm and cm-1. Use one unit.")
    positions = numbers.read(row, columns, [match[1] for match in bands.values()])
    order = np.argsort(positions, kind="stable")
    columns = [columns[i] for i in order]
    positions = positions[order]
    if (repeats := np.flatnonzero(np.diff(positions) == 0)).size:
        raise sheet.error(row, "a second column for this band. Keep one.", columns[repeats[0] + 1])
    return columns, positions, units.pop() if units else None
