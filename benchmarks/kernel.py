"""The live path against whole-cube NumPy: throughput, last band to map, and memory."""

import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import psutil

from bandwise.models import load_model
from benchmarks import common
from benchmarks.baseline import WholeCube


def main():
    common.heading("figure", "Bandwise", "baseline", "gain")
    for bands, shape in ((32, (2048, 2048)), (128, (491, 653)), (8, (256, 256)), (8, (4096, 4096))):
        _speed(bands, shape)
    path = common.model_file(128, "random")
    peaks = []
    for streamed in (True, False):  # each in a process of its own, which has freed nothing yet
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            peaks.append(pool.submit(_peak_bytes, path, (1024, 1024), streamed).result())
    cells = (f"{peak / 1e6:.0f} MB" for peak in peaks)
    common.row("peak memory above idle, 128 x 1024 x 1024", *cells, f"1/{peaks[1] / peaks[0]:.1f}")


def _speed(bands, shape):
    model, case = common.model(bands, "random"), f"{bands} x {shape[0]} x {shape[1]}"
    frames, dark, white = common.simulated_field(bands, shape)
    live, plain = model.live(dark, white), WholeCube(model, dark, white)
    out = None

    def push(target, which):
        for band in which:
            target.push(band, frames[band])

    def ours(first):
        nonlocal out
        push(live, range(first, bands))
        out = live.map(out)

    def theirs(first):
        push(plain, range(first, bands))
        return plain.map()

    def all_but_last():
        live.reset()
        push(live, range(bands - 1))
        live.flush()  # as the daemon does while the filter settles

    ours(0)
    probability, labels = theirs(0)
    assert np.mean(labels == out.labels) > 0.9999
    assert np.mean(labels >= 0) > 0.5
    assert np.quantile(np.abs(probability - out.probability), 0.999) < 1e-3

    times = common.seconds(lambda: ours(0), before=live.reset), common.seconds(lambda: theirs(0))
    _report(f"all bands to map, {case}", *times)
    if bands == 32:
        _report(
            f"last band to map, {case}",
            common.seconds(lambda: ours(bands - 1), before=all_but_last),
            common.seconds(lambda: theirs(bands - 1), before=lambda: push(plain, range(bands - 1))),
        )


def _report(figure, ours, theirs):
    common.row(figure, f"{1000 * ours:.1f} ms", f"{1000 * theirs:.1f} ms", f"{theirs / ours:.1f}x")


def _peak_bytes(path, shape, streamed):
    """Idle is calibrated and waiting. Working buffers count, even those that are kept."""
    model = load_model(path)
    frames, dark, white = common.simulated_field(128, shape)
    warm = model.live(dark[:8], white[:, :8])  # loads the compiled code
    for band, frame in enumerate(frames):
        warm.push(band, frame[:8])
    warm.map()
    process = psutil.Process()
    # What calibration leaves behind on either side: one offset for each plane, and the dark frame.
    idle = process.memory_info().rss + (len(model.weights) + 2) * dark.nbytes
    target = model.live(dark, white) if streamed else WholeCube(model, dark, white)
    peak, done = 0, threading.Event()

    def watch():
        nonlocal peak
        while not done.is_set():
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.001)

    watcher = threading.Thread(target=watch)
    watcher.start()
    for band, frame in enumerate(frames):
        target.push(band, frame)
    kept = target.map()
    time.sleep(0.01)
    done.set()
    watcher.join()
    del kept
    return peak - idle
