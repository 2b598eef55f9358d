"""Time to map at the client, against a script on pymmcore-plus's MDA engine (simulated rig)."""

import time
from pathlib import Path
from statistics import median

import numpy as np
from matplotlib.figure import Figure
from useq import MDAEvent

from bandwise.daemon import protocol as p
from bandwise.daemon.jobs.cohort import load_cohort
from bandwise.daemon.jobs.evaluation import evaluate
from bandwise.drivers import load_calibration
from bandwise.models import Recipe
from bandwise.simulators import Bench, SimulatorSettings, simulated_core
from bandwise.simulators.devices import Filter
from benchmarks import common
from benchmarks.baseline import WholeCube

SETTLE_S = 0.05
POSITIONS_UM = [(0.0, 0.0), (1000.0, 0.0)]  # the simulator keeps these drawn; a move takes 20 ms


class BlockingFilter(Filter):
    """The MDA engine keeps no settling time, so it gets a filter that waits exactly that long."""

    def set_property_value(self, name, value):
        changed = value != self.get_property_value(name)
        super().set_property_value(name, value)
        time.sleep(SETTLE_S * changed)


def main():
    recipes = [Recipe(), Recipe(features="full")]
    few, every = evaluate(load_cohort(common.cohort(32)), recipes).families
    print(
        f"\nSimulated strong accuracy: {few.strong.headline.balanced_accuracy.value:.3f} with "
        f"{few.strong.exposures} bands, and "
        f"{every.strong.headline.balanced_accuracy.value:.3f} with 32."
    )
    common.heading("figure", "Bandwise", "baseline", "gain")
    bars = {}
    for side in (1024, 2048):
        size = f"{side} x {side}"
        with common.station(common.model_file(), rows=side, columns=side) as client:
            status = client.status()
            calibration = load_calibration(
                Path(status.folder, "calibrations", status.station.calibration)
            )
            bands = len(status.station.model.wavelengths_nm)
            to_map, to_stop = np.median([_field(client) for _ in range(5)], axis=0)
            rates = [_fields_a_minute(client, "model", 40), _fields_a_minute(client, "all", 4)]
            client.use_model(_copied(common.model_file(32, "random"), status.folder))
            dense = median(_field(client)[0] for _ in range(3))
            script, scan = _mda(side, calibration)
        hardware = calibration.exposures_ms.sum() / 1000 + 31 * SETTLE_S
        bars[size] = {
            "MDA script, 32 bands": script,
            "Bandwise, 32 bands": dense,
            f"Bandwise, {bands} bands": to_map,
        }
        for name, ours in ((f"{bands} bands", to_map), ("all 32 bands", dense)):
            cells = f"{ours:.3f} s", f"{script:.3f} s", f"{script / ours:.2f}x"
            common.row(f"command to final map, {size}, model of {name}", *cells)
        cells = *(f"{rate:.0f}" for rate in rates), f"{rates[0] / rates[1]:.1f}x"
        common.row(f"fields a minute, {size}, `--bands model` against all", *cells)
        cells = (f"{seconds / hardware - 1:+.1%}" for seconds in (to_stop, scan))
        common.row(f"full scan, {size}, over the hardware's time (MDA records nothing)", *cells, "")
    _plot(bars)


def _plot(bars):
    figure = Figure((8, 1.9), layout="constrained")
    for axes, (size, seconds) in zip(
        figure.subplots(1, 2, sharex=True, sharey=True), bars.items(), strict=True
    ):
        drawn = axes.barh(
            list(seconds), list(seconds.values()), color=["#999", "#56b4e9", "#0072b2"]
        )
        axes.bar_label(drawn, fmt="%.2f s", padding=3)
        axes.set(title=size, xlabel="seconds to the final map (simulated rig)", ylim=(2.6, -0.6))
        axes.spines[["top", "right"]].set_visible(False)
        axes.margins(x=0.2)
    figure.savefig(Path(__file__).parent.parent / "docs" / "time-to-map.png", dpi=110)


def _copied(model, folder):
    Path(folder, "models", model.name).write_bytes(model.read_bytes())
    return model.name


def _field(client):
    """From sending the command to holding the final map, and to the stop: all is on disk."""
    time.sleep(0.2)
    start, times = time.perf_counter(), []
    for event in client.run(p.Acquire()):
        if (isinstance(event, p.Map) and event.final) or isinstance(event, p.Stop):
            times.append(time.perf_counter() - start)
    assert event.status == "complete", event.reason
    return times


def _fields_a_minute(client, bands, count):
    client.acquire(bands="model", positions_um=POSITIONS_UM)
    start = time.perf_counter()
    stops = client.acquire(bands=bands, positions_um=POSITIONS_UM * (count // 2))
    assert [stop.status for stop in stops] == ["complete"] * count
    return 60 * count / (time.perf_counter() - start)


def _mda(side, calibration):
    """Seconds to its map, and to its last frame. Its filter also starts at the first band."""
    bench = Bench(SimulatorSettings(rows=side, columns=side))
    core = simulated_core(bench)
    core.loadPyDevice("Blocking", BlockingFilter(bench))
    core.initializeDevice("Blocking")
    white = np.array([calibration.white[band] for band in range(32)])
    cube = WholeCube(common.model(32, "random"), calibration.dark, white)
    core.mda.events.frameReady.connect(lambda frame, event: cube.push(event.index["c"], frame))
    events = [
        MDAEvent(index={"c": band}, exposure=ms, properties=[("Blocking", "Wavelength", nm)])
        for band, (nm, ms) in enumerate(
            zip(calibration.wavelengths_nm.tolist(), calibration.exposures_ms, strict=True)
        )
    ]
    core.mda.engine.use_hardware_sequencing = False
    core.setAutoShutter(False)
    core.setShutterOpen(True)
    times = []
    for _ in range(4):
        core.setProperty("Blocking", "Wavelength", 420.0)
        start = time.perf_counter()
        core.mda.run(events)
        scanned = time.perf_counter()
        _, labels = cube.map()
        times.append((time.perf_counter() - start, scanned - start))
        assert np.mean(labels >= 0) > 0.5
    return np.median(times[1:], axis=0)
