"""Seconds for each command and the client, on small and large simulated inputs."""

import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from statistics import median

from bandwise.daemon import Client, Config, launched
from bandwise.simulators import write_cohort
from benchmarks import common
from benchmarks.memory import watch

CASES = ((8, 256), (256, 256), (8, 4096))  # 256 x 4096 x 4096 would be 8.6 GB a cube


def main():
    columns = [_case(*case) for case in CASES]
    common.heading("", *(f"{bands} x {side} x {side}" for bands, side in CASES))
    for name in columns[0]:
        common.row(
            name, *(f"{column[name]:.{4 if 'Client' in name else 2}f}" for column in columns)
        )

    cohorts = {"60 patients of 32 x 512 x 512": write_cohort(common.scratch("interfaces"), 60)}
    if data := common.real_data():
        cohorts |= {
            name: data / f"spectra/{name}.csv" for name in ("mouse-colon-raman", "brain-ftir")
        }
    common.heading("`evaluate`", "seconds", "peak memory of all processes")
    for name, path in cohorts.items():
        _, seconds, peak = watch("evaluate", path)
        common.row(name, f"{seconds:.0f}", f"{peak / 1e6:.0f} MB")


def _timed(task, *arguments):
    start = time.perf_counter()
    task(*arguments)
    return time.perf_counter() - start


def _command(*arguments):
    line = [sys.executable, "-P", "-m", "bandwise", *map(str, arguments)]
    return _timed(lambda: subprocess.run(line, check=True, stdout=subprocess.DEVNULL))


def _case(bands, side):
    folder, grid_nm = common.scratch(f"interfaces-{bands}-{side}"), common.grid_nm(bands)
    manifest, model, run = folder / "manifest.csv", folder / "a.model", folder / "P001.zarr"
    cohort = "--size", f"{side}x{side}", "--wavelengths", ",".join(map(str, grid_nm))
    times = {
        "`--help`": median(_command("--help") for _ in range(5)),
        "`simulate`, 6 patients": _command("simulate", folder, "--patients", 6, "--mixed", *cohort),
        "`train`": _command("train", manifest, "--out", model),
        "`evaluate`": _command("evaluate", manifest),
    }
    cubes = {"OME-Zarr": run, "ENVI": folder / "a.hdr", "OME-TIFF": folder / "b.ome.tif"}
    for name, cube in cubes.items():
        if cube != run:
            times[f"`convert` to {name}"] = _command("convert", run, cube)
        times[f"`classify` {name}"] = _command(
            "classify", cube, "--model", model, "--out", folder / name
        )

    simulator = {"rows": side, "columns": side}
    config = Config(folder=folder, model=model, wavelengths_nm=grid_nm, simulator=simulator)
    with ExitStack() as stack:
        start = time.perf_counter()
        client = stack.enter_context(stack.enter_context(launched(config)).connect())
        times["daemon start"] = time.perf_counter() - start
        times["`status`"] = median(_command("status", "--station", folder) for _ in range(5))
        times["`Client.status`"] = median(_timed(client.status) for _ in range(50))
        times["`calibrate`"] = _command("calibrate", "--station", folder)
        times["`acquire --bands model`"] = _command(
            "acquire", "--bands", "model", "--station", folder
        )
        for name, added in (("1 subscriber", 0), ("10 subscribers", 9)):
            for _ in range(added):
                threading.Thread(target=_listen, args=[folder], daemon=True).start()
            time.sleep(1)
            stops = [client.acquire(bands="model")[0] for _ in range(5)]
            times[f"start to map, {name}"] = median(stop.seconds_to_map for stop in stops)
    shutil.rmtree(folder)
    return times


def _listen(folder):
    with Client(folder, timeout_s=3) as client, suppress(ConnectionError):
        for _ in client.events():
            pass
