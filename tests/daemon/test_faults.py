"""Every fault against the real processes, and after each, everything that is promised."""

import os
import shutil
import threading
import time
from concurrent.futures import CancelledError
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

from bandwise.daemon import Client, Config, launched
from bandwise.daemon import protocol as p
from bandwise.daemon.microscope import open_microscope
from bandwise.daemon.testing import QUICK
from bandwise.daemon.worker.link import Cancellation, Order
from bandwise.daemon.worker.station import Station
from bandwise.drivers import open_cube, read_field
from bandwise.models import load_model

SIMULATOR = QUICK | {"rows": 192, "columns": 192, "timeout_s": 0.2}
PATIENCE_S = 30


@pytest.fixture(scope="module")
def config(tmp_path_factory, model_file):
    folder = tmp_path_factory.mktemp("station")
    needed_nm = (model := load_model(model_file)).wavelengths_nm[model.bands].tolist()
    spare_nm = [nm for nm in (430, 480, 530, 580, 630, 680, 720, 550) if nm not in needed_nm]
    return Config(
        folder=folder,
        model=shutil.copy(model_file, folder),
        wavelengths_nm=[*needed_nm, *spare_nm][:8],
        simulator=SIMULATOR,
    )


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def contents(path):
    return {file: file.read_bytes() for file in Path(path).rglob("*") if file.is_file()}


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def check_recording(path, good):
    """It does not pass for complete, and each band that it has is the slide's."""
    field, whole = read_field(path), open_cube(good.path)
    assert field.status != "complete"
    if field.wavelengths_nm.size:
        cube = open_cube(path)
        for i, nm in enumerate(cube.wavelengths_nm):
            expected = whole.band(whole.wavelengths_nm.tolist().index(nm))
            assert np.mean(np.abs(cube.band(i) / expected.astype(float) - 1)) < 0.06
    return field


class TestTheWorker:
    @pytest.fixture(scope="class")
    @classmethod
    def client(cls, config):
        with launched(config) as daemon, daemon.connect() as client:
            client.calibrate()
            yield client

    @pytest.mark.parametrize(
        ("fault", "band", "status", "reason"),
        [
            ("filter-rejects", 1, "failed", "The filter failed to tune to"),
            ("filter-sticks", 1, "failed", "the filter is stuck"),
            ("filter-sticks", 6, "failed", "the filter is stuck"),
            ("filter-busy", 5, "failed", "still busy after 0.2 s. Check its power"),
            ("filter-hangs", 2, "failed", "The filter stopped answering"),
            ("camera-raises", 0, "failed", "The camera failed to take a frame"),
            ("camera-stalls", 7, "failed", "The camera stopped answering"),
            ("camera-drops", 3, "failed", "no light"),
            ("camera-stale", 1, "failed", "repeated its last frame"),
            ("camera-stale", 4, "failed", "repeated its last frame"),
            ("lamp-fails", 0, "failed", "Check the lamp"),
            ("lamp-fails", 7, "failed", "Check the lamp"),
            ("adapter-crashes", 2, "failed", "a device adapter crashed"),
            ("lamp-drifts", 2, "failed", "the lamp has drifted"),
            ("disk-full", 0, "failed", "Free some space"),
            ("disk-full", 7, "failed", "Free some space"),
            ("cancel", 0, "cancelled", "cancelled"),
            ("cancel", 6, "cancelled", "cancelled"),
            ("sigterm", 1, "cancelled", "SIGTERM"),
            ("kill", 6, "failed", "it was killed"),
        ],
    )
    def test_a_fault(self, client, config, fault, band, status, reason):
        (good,) = client.acquire()
        before, right = contents(good.path), client.map()
        client.inject(fault, band)
        events = list(client.run(p.Acquire()))
        (start,), (stop,) = only(p.Start, events), only(p.Stop, events)
        assert (stop.field, stop.status, events[-1].status) == (start.field, status, status)
        assert reason in stop.reason
        if fault not in ("adapter-crashes", "kill"):
            assert not (config.folder / "shutter-open").exists()
        sound = fault in ("disk-full", "cancel", "sigterm")  # these spoil no frame
        for final in (found for found in only(p.Map, events) if found.final):
            assert sound or final.bands <= band
            assert np.mean(final.labels == right.labels) > 0.95
        assert (late := client.map()) is None or late.final

        eventually(lambda: client.status().state == "idle")
        assert not (config.folder / "shutter-open").exists()
        if fault in ("adapter-crashes", "kill") and not Path(stop.path).exists():
            assert stop.exposures <= band  # it died before the disk caught up
        else:
            field = check_recording(stop.path, good)
            assert field.status in ("partial", status)
            assert len(field.wavelengths_nm) <= band + sound
        assert [stop.status for stop in client.acquire(bands="model")] == ["complete"]
        assert contents(good.path) == before

    def test_a_job_and_the_model_outlast_a_worker_that_dies_idle(self, client, config):
        before, worker = client.status(), psutil.Process(client.status().worker_pid)
        model = config.model.read_bytes()
        config.model.write_bytes(model[:100])
        worker.suspend()
        with closing(client.run(p.Acquire())) as job:
            next(e for e in job if isinstance(e, p.Heartbeat) and e.status.job)
            worker.kill()
            (stop,) = only(p.Stop, job)
        config.model.write_bytes(model)
        assert (stop.status, client.map().model) == ("complete", before.station.model)
        assert client.status().worker_pid != worker.pid

    def test_a_worker_with_no_model_left_serves_and_says_so(self, client, config):
        shutil.rmtree(config.folder / "model-in-use")
        client.inject("kill", 3)
        assert [stop.status for stop in client.acquire(2)] == ["failed", "complete"]
        assert client.status().station.model is None
        assert "choose a model again" in client.status().problem


def test_an_adapter_that_hangs_while_loading_ends_the_start(tmp_path, monkeypatch):
    (tmp_path / "stuck.py").write_text("import threading\nthreading.Event().wait()\n")
    (cfg := tmp_path / "rig.cfg").write_text("#py pyDevice,Camera,stuck,Camera\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    rig = {"cfg": cfg, "filter": {"device": "Filter"}, "load_s": 0.2}
    with (
        launched(Config(folder=tmp_path, viewer=False, rig=rig)) as daemon,
        pytest.raises(RuntimeError, match="stopped answering while the rig was loading"),
    ):
        daemon.connect()


def test_cancel_ends_a_warm_up(tmp_path):
    config, cancellation = Config(folder=tmp_path, simulator=SIMULATOR), Cancellation()
    with closing(Station(open_microscope(config), print, cancellation)) as station:
        cold = {"ready": {"Wavelength": "never"}, "warm_up_s": PATIENCE_S}
        station.rig.filter.settings = station.rig.filter.settings.model_copy(update=cold)
        threading.Timer(0.05, cancellation.ask, ["Enough."]).start()
        with pytest.raises(CancelledError, match="Enough"):
            station.do(Order("job", p.Calibrate()))


def test_the_service_is_killed_and_then_stopped(config, tmp_path):
    """A camera that stalls, with all the time in the world, holds each field open."""
    slow = config.simulator.model_copy(update={"timeout_s": 600})
    config = config.model_copy(update={"folder": tmp_path, "simulator": slow})
    shutter = tmp_path / "shutter-open"

    with launched(config) as daemon, daemon.connect() as client:
        client.calibrate()
        (good,), worker_pid = client.acquire(), client.status().worker_pid
        before = contents(good.path)
        client.inject("camera-stalls", 2)
        impatient = Client(tmp_path, timeout_s=3)
        job = impatient.run(p.Acquire())
        start = next(event for event in job if isinstance(event, p.Start))
        next(event for event in job if isinstance(event, p.Band) and event.taken == 2)
        assert shutter.exists()
        daemon.process.kill()
        eventually(lambda: gone(worker_pid))
        assert not shutter.exists()
        field = check_recording(start.path, good)
        assert (field.status, len(field.wavelengths_nm)) == ("partial", 2)
        with pytest.raises(ConnectionError, match="silent"):
            list(job)
        impatient.close()

    shutter.touch()  # as if the worker had been killed too
    slow = slow.model_copy(update={"settle_ms": 100})
    with launched(config.model_copy(update={"simulator": slow})) as daemon:
        with daemon.connect() as client:
            assert not shutter.exists()
            worker_pid, job = client.status().worker_pid, client.run(p.Acquire(fields=3))
            next(event for event in job if isinstance(event, p.Band))
            if os.name == "nt":  # which has no SIGTERM to catch
                client.shutdown()
            else:
                daemon.process.terminate()
            (stop,) = only(p.Stop, job)
        assert (stop.status, daemon.process.wait(PATIENCE_S)) == ("cancelled", 0)
    assert "The daemon was stopped" in stop.reason
    assert gone(worker_pid)
    assert not shutter.exists()
    assert len(check_recording(stop.path, good).wavelengths_nm) == stop.exposures
    assert contents(good.path) == before
