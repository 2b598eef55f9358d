"""Peak memory of `classify` on a 4 GB cube of simulated tissue"""

import json
import shutil
import subprocess
import sysconfig
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks.common import grid_nm, heading, model_file, row, simulated_field

BANDS, SIDE, TILE = 32, 8192, 512
SCALE = 10_000
AXES = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}


def write_cube(folder, tile, interleave):
    """One field, repeated until it fills the cube."""
    repeats = SIDE // TILE
    stripe = np.ascontiguousarray(np.tile(tile, repeats).transpose(AXES[interleave]))
    with (folder / "cube.img").open("wb") as file:
        for block in stripe if interleave == "bsq" else [stripe]:
            file.writelines([block.data] * repeats)
    (folder / "cube.hdr").write_text(
        "ENVI\ndescription = {Bandwise export: transmittance, simulated}\n"
        f"samples = {SIDE}\nlines = {SIDE}\nbands = {BANDS}\ndata type = 12\nbyte order = 0\n"
        f"interleave = {interleave}\nreflectance scale factor = {SCALE}\n"
        f"wavelength units = nm\nwavelength = {{{', '.join(map(str, grid_nm(BANDS)))}}}\n"
    )
    return folder / "cube.hdr"


def watch(*arguments):
    """The installed command's result, its seconds, and its most resident bytes in any 10 ms."""
    program, peak = shutil.which("bandwise", path=sysconfig.get_path("scripts")), 0
    start = time.perf_counter()
    with psutil.Popen([program, *map(str, arguments), "--json"], stdout=subprocess.PIPE) as run:
        while run.poll() is None:
            with suppress(psutil.NoSuchProcess):  # on Windows, the command is a launcher's child
                family = [run, *run.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in family))
            time.sleep(0.01)
        if run.returncode:
            raise RuntimeError(run.stdout.read())
        return json.load(run.stdout), time.perf_counter() - start, peak


def main():
    frames, dark, white = simulated_field(BANDS, (TILE, TILE))
    tile = np.rint(SCALE * (frames - dark) / (white - dark)).clip(0).astype("<u2")
    heading("interleave", "model", "peak memory (MB)", "seconds", "tissue", "GeoJSON (MB)")
    for interleave in AXES:
        with TemporaryDirectory(prefix="bandwise-memory-") as folder:
            cube = write_cube(Path(folder), tile, interleave)
            for features in ("best-basis", "random"):
                model, out = model_file(BANDS, features), Path(folder, features)
                batch, seconds, peak = watch("classify", cube, "--model", model, "--out", out)
                (result,) = batch["cubes"]
                assert not result["warning"]
                tissue = f"{result['pixels']['status']['tissue'] / SIDE**2:.0%}"
                regions_mb = round(Path(result["regions"]).stat().st_size / 1e6)
                row(interleave, features, round(peak / 1e6), f"{seconds:.0f}", tissue, regions_mb)
