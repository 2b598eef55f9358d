"""Makes a model of the regions that were drawn, and prints its progress as lines of JSON."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from bandwise.daemon.errors import explain
from bandwise.daemon.jobs.cohort import ClassCountError, load_cohort
from bandwise.daemon.jobs.evaluation import evaluate
from bandwise.daemon.jobs.sampling import TooLittleTissueError
from bandwise.daemon.jobs.training import train_cohort
from bandwise.daemon.report.page import write_report
from bandwise.drivers.atomic import replacing
from bandwise.drivers.cohorts.manifest import Entry, Manifest
from bandwise.drivers.cohorts.names import canonical, check_patients
from bandwise.drivers.cohorts.rows import RowsError
from bandwise.drivers.runs.field import read_field
from bandwise.models.card import Recipe

SOURCE = Path("the drawn regions")


def learn(folder: Path, name: str) -> dict[str, Any]:
    """Gives the model and its summary, or an error."""
    try:
        return _train(folder, name)
    except (ValueError, OSError) as error:
        message = _name_fields(_in_page_words(error), folder)
        return {"error": message[:1].upper() + message[1:]}


def _train(folder: Path, name: str) -> dict[str, Any]:
    def progress(step: str, start: float, end: float) -> Callable[[int, int], None]:
        return lambda done, total: _print(step=step, share=start + (end - start) * done / total)

    manifest, notes = _annotated(folder)
    cohort = load_cohort(manifest, progress=progress("Reading fields", 0, 0.2))
    with replacing(folder / "models" / name) as draft:
        model = train_cohort(cohort, Recipe(), draft, progress("Training", 0.2, 0.45))
        if model.card.strong:
            testing = progress("Testing", 0.45, 0.95)
            evaluation = evaluate(cohort, [Recipe()], curves=True, progress=testing)
            with replacing(folder / "reports" / f"{name}.html", overwrite=True) as page:
                write_report(evaluation, page)
    return {"model": name, "summary": " ".join([model.card.verdict, *notes])}


def _drawn(folder: Path) -> dict[Path, Path]:
    """Each field that has regions, with their file."""
    files = sorted(folder.glob("annotations/[!.]*.geojson"))
    return {folder / "fields" / f"{file.stem}.zarr": file for file in files}


def _annotated(folder: Path) -> tuple[Manifest, list[str]]:
    """The fields to learn from, and notes on those that are left out."""
    drawn = _drawn(folder)
    recorded = [read_field(path) for path in drawn if path.exists()]
    fields = [field for field in recorded if field.status == "complete"]
    if not fields:
        raise ValueError("There is nothing to learn from. Draw regions on a finished field first.")
    most = max(len(field.wavelengths_nm) for field in fields)
    whole = [field for field in fields if len(field.wavelengths_nm) == most]
    # A field with no code could be any patient's, and so end up on both sides of the test.
    coded = [field for field in whole if canonical(field.info.patient)] or whole
    left_out = {
        "with fewer bands": len(fields) - len(whole),
        "with no patient code": len(whole) - len(coded),
    }
    entries = tuple(
        Entry(row, f.path, canonical(f.info.patient) or "uncoded", annotations=drawn[f.path])
        for row, f in enumerate(coded, 1)
    )
    check_patients(SOURCE, ((entry.row, entry.patient) for entry in entries))
    notes = [f"Left out {count} of the fields, {why}." for why, count in left_out.items() if count]
    return Manifest(SOURCE, entries), notes


def _in_page_words(error: Exception) -> str:
    """Training's errors speak of rows and options, which the page does not have."""
    match error:
        case ClassCountError(classes=(only,)):
            return f"Only {only!r} is drawn on tissue. Add another label."
        case TooLittleTissueError():
            return f"{error.problem} Draw larger regions on its tissue, or remove them."
        case RowsError():
            return error.problem
    return explain(error)


def _name_fields(message: str, folder: Path) -> str:
    """As the page knows them, in place of their paths."""
    for path in _drawn(folder):
        if str(path) in message:
            with suppress(ValueError, OSError):
                info = read_field(path).info
                taken = f"taken on {info.started.astimezone():%d %b at %H:%M:%S}"
                name = filter(None, ["the field", info.specimen or info.patient, taken])
                message = message.replace(str(path), " ".join(name))
    return message


def _print(**line: Any) -> None:
    print(json.dumps(line), flush=True)
