"""From a command to a plan, and every refusal that comes before the first move."""

import hashlib
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np

from bandwise.daemon import protocol as p
from bandwise.daemon.scanning.assembly import tiling_of
from bandwise.daemon.worker.field import SPARE_BYTES
from bandwise.daemon.worker.pipeline import Pipeline
from bandwise.drivers.atomic import replacing
from bandwise.drivers.scans.journal import Journal
from bandwise.drivers.scans.mosaic import Mosaic
from bandwise.drivers.scans.plan import Plan
from bandwise.models.routes import Points, covering, short_path

OVERLAP = 0.05  # the least, in a rectangle: room for the stage's error and for a model's window
SURVEY_NM = (490, 560)  # beyond it, eosin is nearly clear
MOSAIC_BYTES = 5  # for each pixel, over all levels
FILES_BYTES = 256 << 10  # for each field's small files


def make_plan(command: p.Scan, line: Pipeline) -> Plan:
    rig = line.rig
    summary = line.mapper and line.mapper.deployed.summary
    if not (rig.pixel_size_um and rig.field_um):
        raise ValueError("A scan needs the pixel size. Set rig.pixel_size_um.")
    specimens = _positions(command.specimens, rig.field_um)
    names = list(specimens)
    middles_um = np.array([places.mean(axis=0) for places in specimens.values()])
    paths = {i: specimens[names[i]] for i in short_path(middles_um).tolist()}
    return Plan(
        specimens=names,
        positions_um=[at for path in paths.values() for at in path[short_path(path)].tolist()],
        specimen_of=[i for i, path in paths.items() for _ in path],
        patient=command.patient,
        bands=command.bands,
        field_shape=rig.settings.orientation.shape(rig.shape),
        pixel_size_um=rig.pixel_size_um,
        orientation=rig.settings.orientation,
        model=summary.model_dump(mode="json") if summary else None,
        simulated=line.simulated or bool(summary and summary.simulated),
        setup=_setup(line),
    )


def create_scan(path: Path, plan: Plan, line: Pipeline) -> None:
    refuse_unfit(plan, line, len(plan.positions_um))
    tiling = tiling_of(plan)
    if tiling.crowded():
        raise ValueError("Dozens of positions lie almost on top of each other. Are they in um?")
    with replacing(path) as draft:
        Mosaic.create(draft, plan, tiling.shape, tiling.position_um(0, 0))
        Journal.create(draft)


def refuse_mixing(plan: Plan, line: Pipeline) -> None:
    setup = _setup(line)
    if changed := [name for name in plan.setup if setup.get(name) != plan.setup[name]]:
        began = plan.model["name"] if plan.model else "no model"
        raise ValueError(
            f"The {' and '.join(changed)} changed since this scan began, with {began}. "
            "Change back, or start a new scan."
        )


def refuse_unfit(plan: Plan, line: Pipeline, positions_left: int) -> None:
    """Until the slide has been seen, any position may hold tissue."""
    rig = line.rig
    folder = line.folder
    if rig.position_um() is None or rig.focus_um() is None:
        raise ValueError("A scan needs a motorised stage and a focus drive.")
    if not (limits := rig.settings.limits_um):
        raise ValueError(
            "A scan moves the stage and the focus by itself, so it needs their limits. "
            "Set rig.limits_um = { x = [LOW, HIGH], y = [LOW, HIGH], z = [LOW, HIGH] }."
        )
    low_nm, high_nm = SURVEY_NM
    if not any(low_nm <= nm <= high_nm for nm in line.calibration.wavelengths_nm):
        raise ValueError(f"A scan needs a band from {low_nm} to {high_nm} nm, to see tissue by.")
    for position_um in plan.positions_um:
        limits.check(position_um)
    bands = len(line.bands(plan.bands == "all"))
    pixel_bytes = 2 * bands + 2 + len(plan.classes) + MOSAIC_BYTES
    needed = positions_left * (pixel_bytes * line.calibration.dark.size + FILES_BYTES) + SPARE_BYTES
    if needed > (free := shutil.disk_usage(folder).free):
        raise ValueError(
            f"{positions_left:,} fields of {bands} bands may need {needed / 1e9:,.1f} GB, and "
            f"{folder} has {free / 1e9:,.1f} GB free. Make room, or scan less."
        )


def _setup(line: Pipeline) -> dict[str, str]:
    """A new calibration of the same optics may go on with a scan."""
    model = line.mapper.deployed.path if line.mapper else None
    return line.calibration.setup | {
        "wavelengths": str(line.calibration.wavelengths_nm.tolist()),
        "orientation": str(line.rig.settings.orientation),
        "model": hashlib.sha256(model.read_bytes()).hexdigest() if model else "",
    }


def _positions(specimens: list[p.Specimen], size_um: p.Position) -> dict[str, Points]:
    """Specimens of one name are one specimen, and a position that it lists twice is taken once."""
    parts = defaultdict[str, list[Points]](list)
    count = 0
    for specimen in specimens:
        count += len(specimen.positions_um)
        parts[specimen.name].append(np.reshape(specimen.positions_um, (-1, 2)))
        for left, top, right, bottom in specimen.rectangles_um:
            x_um = covering(left, right, size_um[0], OVERLAP)
            y_um = covering(top, bottom, size_um[1], OVERLAP)
            if (count := count + len(x_um) * len(y_um)) > p.MOST_FIELDS:
                break
            parts[specimen.name].append(np.dstack(np.meshgrid(x_um, y_um)).reshape(-1, 2))
        if count > p.MOST_FIELDS:
            raise ValueError(f"A scan has at most {p.MOST_FIELDS:,} positions. Scan less at once.")
    return {name: np.unique(np.vstack(some).round(3), axis=0) for name, some in parts.items()}
