"""`bandwise demo`: the real daemon on the simulated rig, seen from an ordinary client."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from bandwise.daemon import protocol as p
from bandwise.daemon.client import Client
from bandwise.drivers.atomic import replacing
from bandwise.drivers.exports.overlay import write_overlay
from bandwise.models.storage import load_model
from bandwise.simulators.settings import SimulatorSettings

PATIENTS = 12
OFFSETS_UM = (0.0, 512.0, -512.0)

Follow = Callable[[Client, p.Work], Iterator[p.Event]]
"""Runs a job as `Client.run` does, showing its progress."""


def demo_model(bar: Callable[[str], Callable[[int, int], None]]) -> Path:
    """A model of simulated patients, trained once and then kept."""
    path = user_cache_path("bandwise") / version("bandwise") / "demo.model"
    with suppress(FileNotFoundError, ValueError):
        load_model(path)
        return path

    from bandwise.daemon.jobs.cohort import load_cohort  # scikit-learn is slow to import
    from bandwise.daemon.jobs.training import train_cohort
    from bandwise.models.card import Recipe
    from bandwise.simulators.cohort import write_cohort

    with TemporaryDirectory() as scratch, replacing(path, overwrite=True) as draft:
        progress = bar("Simulating patients")
        manifest = write_cohort(
            Path(scratch), PATIENTS, shape=(256, 256), mixed=True, progress=progress
        )
        train_cohort(load_cohort(manifest), Recipe(), draft, bar("Training"))
    return path


def take_field(
    client: Client, follow: Follow, simulator: SimulatorSettings, number: int, bands: Any, out: Path
) -> dict[str, Any]:
    """Acquire one field of the slide, draw it, and compare it with the truth."""
    # Fields lie on a grid of three by three, the middle first. A replayed cube is one field.
    row, column = divmod(0 if simulator.replay else number % 9, 3)
    position_um = OFFSETS_UM[column], OFFSETS_UM[row]
    events = {e.type: e for e in follow(client, p.Acquire(bands=bands, positions_um=[position_um]))}
    start, stop, preview, found = (events.get(kind) for kind in ("start", "stop", "preview", "map"))
    assert isinstance(stop, p.Stop)
    result = stop.summary() | {"overlay": None, "agreement": None}
    if (
        stop.status != "complete"
        or not isinstance(start, p.Start)
        or not isinstance(preview, p.Preview)
    ):
        return result

    overlay = out / f"{stop.field}.png"
    notes = ["Replayed on a simulated microscope." if simulator.replay else "Simulated tissue."]
    if isinstance(found, p.Map):
        planes = found.labels, found.status
        notes.append(found.model.verdict)
        write_overlay(overlay, preview.rgb, found.model.classes, planes, start.pixel_size_um, notes)
        if simulator.replay is None:
            result["agreement"] = _agreement(found, simulator, position_um)
    else:
        write_overlay(overlay, preview.rgb, (), None, start.pixel_size_um, notes)
    return result | {"overlay": str(overlay)}


def _agreement(found: p.Map, simulator: SimulatorSettings, position_um: p.Position) -> float | None:
    """The share of classified pixels whose class is the simulator's own."""
    from bandwise.simulators import tissue
    from bandwise.simulators.slides import Biopsy

    if found.model.classes != ("cancer", "normal") or not (classified := found.labels >= 0).any():
        return None
    biopsy = Biopsy(simulator.patient, simulator.diagnosis, simulator.effect, found.labels.shape)
    truth = biopsy.truth(*position_um)
    return float(np.mean(((found.labels == 0) == (truth == tissue.CANCER))[classified]))
