"""The one way in for training data."""

from pathlib import Path

from bandwise.drivers.cohorts.manifest import Manifest, read_manifest
from bandwise.drivers.cohorts.sheet import open_sheet
from bandwise.drivers.cohorts.table import Table, read_table


def read_cohort(path: str | Path) -> Manifest | Table:
    """Read a CSV file: a manifest of images if it has a `path` column, else a table of spectra."""
    path = Path(path)
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist. Give a manifest or a table of spectra.")
    with open_sheet(path) as sheet:
        return read_table(sheet) if sheet.column("path") is None else read_manifest(sheet)
