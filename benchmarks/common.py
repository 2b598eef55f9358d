"""What the benchmarks share: models, simulated frames, timing and the table."""

import os
import time
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from joblib import parallel_config

from bandwise.daemon import Config, launched
from bandwise.daemon.jobs.cohort import load_cohort
from bandwise.daemon.jobs.training import train_cohort
from bandwise.models import Recipe, load_model
from bandwise.simulators import write_cohort
from bandwise.simulators.optics import DARK_COUNTS, Optics
from bandwise.simulators.settings import BLANK_UM
from bandwise.simulators.slides import Biopsy


@cache
def _scratch():
    return TemporaryDirectory(prefix="bandwise-benchmarks-")


def scratch(name):
    return Path(_scratch().name, name)


def real_data():
    folder = Path(os.environ.get("BANDWISE_DATA", ""))
    if (folder / "bladder").is_dir():
        return folder
    print("Skipped the real data: BANDWISE_DATA is not set.")
    return None


def grid_nm(bands):
    return np.linspace(420, 730, bands).round(2).tolist()


@cache
def cohort(bands):
    folder = scratch(f"cohort-{bands}")
    patients = 40 if bands == 32 else 6
    return write_cohort(
        folder, patients, shape=(256, 256), wavelengths_nm=grid_nm(bands), mixed=True
    )


@cache
def model_file(bands=32, features="best-basis"):
    path = scratch(f"{features}-{bands}.model")
    patients = load_cohort(cohort(bands))
    if features != "best-basis":  # only its shape matters, so spare the validation
        samples = replace(patients.samples, patient=patients.samples.patient * 0)
        patients = replace(patients, samples=samples)
    with parallel_config(n_jobs=-1):
        train_cohort(patients, Recipe(features=features), path, None)
    return path


def model(bands=32, features="best-basis"):
    return load_model(model_file(bands, features))


@contextmanager
def station(model, **simulator):
    """A client of a calibrated daemon on the simulated rig."""
    with TemporaryDirectory(dir=scratch("")) as folder:
        config = Config(folder=folder, model=model, simulator=simulator)
        with launched(config) as daemon, daemon.connect() as client:
            client.calibrate()
            yield client


def simulated_field(bands, shape):
    """Frames, dark and white, of a patient that is in no cohort."""
    optics, slide = Optics(shape, 20, [0]), Biopsy(1000, "mixed", 1, shape)
    frames, white = np.empty((2, bands, *shape), np.uint16)
    for stack, view in ((frames, slide.view(0, 0)), (white, slide.view(*BLANK_UM))):
        for frame, nm in zip(stack, grid_nm(bands), strict=True):
            optics.render(frame, view, [(nm, optics.exposure_ms(nm))])
    return frames, np.full(shape, DARK_COUNTS, np.float32), white


def seconds(task, repeats=7, before=lambda: None):
    """The median, after one run to warm up."""
    times = []
    for _ in range(repeats + 1):
        before()
        time.sleep(0.15)  # BLAS threads spin for a while after their last call
        start = time.perf_counter()
        task()
        times.append(time.perf_counter() - start)
    return median(times[1:])


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")
