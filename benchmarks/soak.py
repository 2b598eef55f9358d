"""A soak of the simulated station: 2,000 small fields, with a random fault in one of ten"""

import hashlib
import multiprocessing
import random
import time
from collections import Counter
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from statistics import median
from typing import get_args

import numpy as np
import psutil

from bandwise.daemon import Client, Config, launched
from bandwise.daemon import protocol as p
from bandwise.daemon.jobs.cohort import load_cohort
from bandwise.daemon.jobs.training import train_cohort
from bandwise.drivers import open_cube, read_field
from bandwise.models import Recipe, load_model
from bandwise.simulators import tissue
from bandwise.simulators.settings import Fault
from bandwise.simulators.slides import Biopsy
from benchmarks.common import cohort, grid_nm, heading, row, scratch

SEED, FIELDS, BANDS, SIDE = 0, 2000, 8, 128
CALM_FIELDS = 500  # afterwards, in one worker: a restart would hide a leak
FAULTS = [fault for fault in get_args(Fault) if not fault.startswith("trigger-")]
POSITIONS_UM = [(0, 0), (200, 0), (0, 200), (-200, -200)]
SIMULATOR = {"rows": SIDE, "columns": SIDE, "settle_ms": 1, "exposure_ms": 0.5, "timeout_s": 0.3}
NOISE = 0.05  # the most by which a field's agreement with the truth may fall below a faultless one
GROWTH = {"memory (MB)": 15, "threads": 1, "descriptors": 4}


def stall(folder):
    with Client(folder) as client, closing(client.events()) as events:
        next(events)
        multiprocessing.parent_process().join()


def dawdle(folder):
    with Client(folder, timeout_s=60) as client:
        for _ in client.events():
            time.sleep(0.2)


def flit(folder):
    """Joins late, and leaves in the middle of the stream."""
    while True:
        with Client(folder, timeout_s=60) as client, closing(client.events()) as events:
            list(islice(events, 3))
        time.sleep(0.2)


@contextmanager
def subscribers(folder):
    spawn = multiprocessing.get_context("spawn")
    processes = [spawn.Process(target=task, args=[folder]) for task in (stall, dawdle, flit)]
    for process in processes:
        process.start()
    try:
        yield
        assert all(process.is_alive() for process in processes)
    finally:
        for process in processes:
            process.kill()


def digest(path):
    files = sorted(file for file in Path(path).rglob("*") if file.is_file())
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()


def usage(pid):
    process = psutil.Process(pid)
    handles = process.num_handles() if psutil.WINDOWS else process.num_fds()
    return process.memory_info().rss / 1e6, process.num_threads(), handles


class Salvaged:
    """A recording that `classify` takes even if a fault after the model's bands ended it."""

    status = "complete"

    def __init__(self, path):
        self._cube = open_cube(path)

    def __getattr__(self, name):
        return getattr(self._cube, name)


class Soak:
    def __init__(self, client, config):
        self.client, self.folder, self.model = client, config.folder, load_model(config.model)
        rig = config.simulator
        slide = Biopsy(rig.patient, rig.diagnosis, rig.effect, (SIDE, SIDE))
        self.cancer = {at: slide.truth(*at) == tissue.CANCER for at in POSITIONS_UM}
        self.faultless, self.finished, self.agreements = {}, {}, []
        self.counts, self.errors = Counter(), Counter()

    def take(self, at, fault=None, band=0):
        if fault:
            self.client.inject(fault, band)
        events = list(self.client.run(p.Acquire(positions_um=[at])))
        (stop,) = (event for event in events if isinstance(event, p.Stop))
        finals = [event for event in events if isinstance(event, p.Map) and event.final]
        self.counts[fault or "none", stop.status] += 1
        if stop.status == "complete":
            self.finished[stop.path] = digest(stop.path)
        self.errors["faultless fields that failed"] += not fault and stop.status != "complete"
        self.errors["complete fields with no map"] += stop.status == "complete" and not finals
        self.errors["failures with no reason"] += stop.status != "complete" and not stop.reason
        for found in finals:
            self.check(found, stop, at)
        while (status := self.client.status()).state != "idle":
            time.sleep(0.05)
        self.errors["shutters left open"] += (self.folder / "shutter-open").exists()
        return usage(status.pid), usage(status.worker_pid)

    def check(self, found, stop, at):
        right = (found.labels == found.model.classes.index("cancer")) == self.cancer[at]
        self.agreements.append(agreement := np.mean(right[found.labels >= 0]))
        self.errors["maps untrue to the slide"] += not (
            agreement >= self.faultless.setdefault(at, agreement) - NOISE
        )
        held = read_field(stop.path).wavelengths_nm if Path(stop.path).exists() else []
        if not set(found.model.wavelengths_nm) <= set(held):
            self.counts["maps whose bands did not reach the disk"] += 1
            self.errors["finished fields lost or changed"] += stop.status == "complete"
            return
        offline = self.model.classify(Salvaged(stop.path))
        # Rounding may tip a pixel that lies on a threshold.
        unlike = np.mean((found.labels != offline.labels) | (found.status != offline.status))
        self.errors["maps unlike `classify` of their recording"] += unlike > 0.001

    def report(self):
        heading("fault", *(endings := get_args(p.Ending)))
        for fault in ("none", *FAULTS):
            row(fault, *(self.counts[fault, ending] for ending in endings))
        self.errors["finished fields lost or changed"] += sum(
            digest(path) != then or read_field(path).status != "complete"
            for path, then in self.finished.items()
        )
        heading("check", "count")
        for name, count in self.errors.items():
            row(name, count)
        print(
            f"\n{len(self.agreements)} final maps agree with the simulated truth on "
            f"{min(self.agreements):.1%} to {max(self.agreements):.1%} of classified pixels; "
            f"{self.counts['maps whose bands did not reach the disk']} have no whole recording."
        )


def flat(name, samples):
    """Compares the medians of the second and the last tenth."""
    tenth = len(samples) // 10
    early, late = (
        [median(values) for values in zip(*part, strict=True)]
        for part in (samples[tenth : 2 * tenth], samples[-tenth:])
    )
    row(name, *(f"{a:.4g} to {b:.4g}" for a, b in zip(early, late, strict=True)))
    return all(b - a <= most for a, b, most in zip(early, late, GROWTH.values(), strict=True))


def main():
    model, rng = scratch("soak.model"), random.Random(SEED)
    train_cohort(load_cohort(cohort(BANDS)), Recipe(max_bands=4), model, None)
    grid = grid_nm(BANDS)
    config = Config(folder=scratch("soak"), model=model, wavelengths_nm=grid, simulator=SIMULATOR)
    faults = {i: rng.choice(FAULTS) for i in rng.sample(range(FIELDS), FIELDS // 10)}
    with launched(config) as daemon, daemon.connect() as client, subscribers(config.folder):
        client.calibrate()
        soak, start = Soak(client, config), time.perf_counter()
        for at in POSITIONS_UM:
            soak.take(at)
        samples = [
            soak.take(rng.choice(POSITIONS_UM), faults.get(i), rng.randrange(BANDS))
            for i in range(FIELDS + CALM_FIELDS)
        ]
    soak.report()
    service, worker = zip(*samples, strict=True)
    heading("process", *GROWTH)
    steady = [
        flat("service", service),
        flat("workers, among faults", worker[:FIELDS]),
        flat(f"one worker, {CALM_FIELDS} more fields", worker[FIELDS:]),
    ]
    print(f"\n{len(samples) + len(POSITIONS_UM)} fields in {time.perf_counter() - start:.0f} s.")
    if soak.errors.total() or not all(steady):
        raise SystemExit("The soak failed.")
