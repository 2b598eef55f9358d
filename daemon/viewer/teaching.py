"""Trains on the regions that were drawn, in a process that gives way to any acquisition."""

import json
import re
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bandwise.daemon.errors import explain
from bandwise.daemon.viewer.process import give_way

if TYPE_CHECKING:
    from bandwise.drivers.cohorts.manifest import Manifest

REWORDINGS = {
    r"^the drawn regions, rows? [^:]*: ": "",
    r"^the drawn regions needs .* has 1: (.*)\.": r"Only \1 is drawn on tissue. Add another label.",
    r"Leave it out, or lower --window-px": "Draw larger regions on its tissue, or remove them",
}


class Teacher:
    """`state` is the newest line from the training process, and `tell` gets each."""

    def __init__(self, folder: Path, tell: Callable[..., None]) -> None:
        self._folder, self._tell, self._busy = folder, tell, threading.Lock()
        self.state: dict[str, Any] = {"type": "training", "running": False}

    def start(self, name: str) -> None:
        name = name.strip().removesuffix(".model")
        if not re.fullmatch(r"\w[\w .-]{0,59}", name):
            raise ValueError("Name the model with letters, digits, spaces, dots and dashes.")
        if (self._folder / "models" / f"{name}.model").exists():
            raise ValueError(f"There is a model called {name} already. Choose another name.")
        if not self._busy.acquire(blocking=False):
            raise ValueError("Another model is being trained. Wait for it to finish.")
        threading.Thread(target=self._run, args=[f"{name}.model"], daemon=True).start()

    def _run(self, name: str) -> None:
        command = [sys.executable, "-P", "-m", __name__, str(self._folder), name]
        line: dict[str, Any] = {"step": "Starting", "share": 0}
        try:
            self._say(line, running=True)
            with subprocess.Popen(
                command, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL
            ) as process:
                for text in process.stdout or ():
                    if "step" in (line := json.loads(text)):
                        self._say(line, running=True)
        finally:
            died = {"error": "Training ended unexpectedly. See the daemon's terminal."}
            self._say(died if "step" in line else line, running=False)
            self._busy.release()

    def _say(self, line: dict[str, Any], running: bool) -> None:
        self.state = {"type": "training", "running": running} | line
        self._tell(**self.state)


def _annotated(folder: Path) -> tuple["Manifest", list[str]]:
    """The fields to learn from, and notes on those that are left out."""
    from bandwise.drivers.cohorts.manifest import Entry, Manifest
    from bandwise.drivers.cohorts.names import canonical, check_patients
    from bandwise.drivers.runs.field import read_field

    drawn = {
        folder / "fields" / f"{path.stem}.zarr": path
        for path in sorted(folder.glob("annotations/[!.]*.geojson"))
    }
    fields = [
        field
        for path in drawn
        if path.exists() and (field := read_field(path)).status == "complete"
    ]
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
        Entry(
            row,
            f.path,
            canonical(f.info.patient) or "uncoded",
            None,
            drawn[f.path],
            None,
            None,
            None,
            None,
        )
        for row, f in enumerate(coded, 1)
    )
    source = Path("the drawn regions")
    check_patients(source, ((entry.row, entry.patient) for entry in entries))
    notes = [f"Left out {count} of the fields, {why}." for why, count in left_out.items() if count]
    return Manifest(source, entries), notes


def _train(folder: Path, name: str) -> dict[str, Any]:
    from bandwise.daemon.jobs.cohort import load_cohort
    from bandwise.daemon.jobs.evaluation import evaluate
    from bandwise.daemon.jobs.training import train_cohort
    from bandwise.daemon.report.page import write_report
    from bandwise.drivers.atomic import replacing
    from bandwise.models.card import Recipe

    def progress(step: str, start: float, end: float) -> Callable[[int, int], None]:
        return lambda done, total: _print(step=step, share=start + (end - start) * done / total)

    manifest, notes = _annotated(folder)
    cohort = load_cohort(manifest, progress=progress("Reading fields", 0, 0.2))
    with replacing(folder / "models" / name) as draft:
        model = train_cohort(cohort, Recipe(), draft, progress("Training", 0.2, 0.45))
        if model.card.strong:
            evaluation = evaluate(cohort, [Recipe()], None, True, progress("Testing", 0.45, 0.95))
            with replacing(folder / "reports" / f"{name}.html", overwrite=True) as page:
                write_report(evaluation, page)
    return {"model": name, "summary": " ".join([model.card.verdict, *notes])}


def _in_page_words(message: str, folder: Path) -> str:
    """Training's errors speak of files and options, which the page does not have."""
    from bandwise.drivers.runs.field import read_field

    for drawn in folder.glob("annotations/[!.]*.geojson"):
        if str(path := folder / "fields" / f"{drawn.stem}.zarr") in message:
            with suppress(ValueError, OSError):
                info = read_field(path).info
                taken = f"taken on {info.started.astimezone():%d %b at %H:%M:%S}"
                name = filter(None, ["the field", info.specimen or info.patient, taken])
                message = message.replace(str(path), " ".join(name))
    for pattern, words in REWORDINGS.items():
        message = re.sub(pattern, words, message)
    return message[:1].upper() + message[1:]


def _print(**line: Any) -> None:
    print(json.dumps(line), flush=True)


if __name__ == "__main__":
    give_way(wholly=True)
    try:
        _print(**_train(Path(sys.argv[1]), sys.argv[2]))
    except (ValueError, OSError) as error:
        _print(error=_in_page_words(explain(error), Path(sys.argv[1])))
