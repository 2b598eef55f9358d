"""A real daemon with a model, seen through the Python client."""

import os
import pickle
import shutil
import subprocess
import sys
from contextlib import closing
from itertools import islice

import numpy as np
import pytest
from scipy.ndimage import maximum_filter

from bandwise.daemon import Client, Config, launched
from bandwise.daemon import protocol as p
from bandwise.daemon.connection import find
from bandwise.daemon.testing import QUICK
from bandwise.drivers import load_calibration, open_cube, read_field
from bandwise.models import load_model

GRID_NM = list(range(420, 731, 10))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("station")


@pytest.fixture(scope="module")
def client(folder, model_file):
    config = Config(
        viewer=False,
        folder=folder,
        model=model_file,
        simulator=QUICK | {"rows": 384, "columns": 320},
    )
    with launched(config) as daemon, daemon.connect() as client:
        client.calibrate()
        yield client


@pytest.fixture(scope="module")
def events(client):
    command = p.Acquire(fields=2, positions_um=[(0, 0), (200, 0)], specimen="S1", patient="Zoë")
    return list(client.run(command))


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def until(kind, events):
    return next(event for event in events if isinstance(event, kind))


def final_map(events, stop):
    (found,) = (e for e in only(p.Map, events) if e.final and e.field == stop.field)
    return found


def test_each_field_has_a_start_its_bands_and_one_stop(events):
    assert set(np.diff([event.seq for event in events])) == {1}
    assert (events[-1].type, events[-1].status) == ("done", "complete")
    assert [start.position_um for start in only(p.Start, events)] == [(0, 0), (200, 0)]
    for start in only(p.Start, events):
        own = [event for event in only(p.FieldEvent, events) if event.field == start.field]
        assert own[0] is start
        assert only(p.Stop, own) == [own[-1]]
        assert (own[-1].status, own[-1].exposures) == ("complete", 32)
        assert sorted(start.wavelengths_nm) == GRID_NM
        bands = [(band.taken, band.wavelength_nm) for band in only(p.Band, own)]
        assert bands == list(enumerate(start.wavelengths_nm, 1))
        assert only(p.Preview, own)[-1].rgb.shape == (384, 320, 3)
        *provisional, final = only(p.Map, own)
        assert final.final
        assert final.seq < only(p.Band, own)[-1].seq
        assert all(not early.final and early.bands < final.bands for early in provisional)


def test_the_live_map_is_that_of_the_recording(events, model_file):
    for stop in only(p.Stop, events):
        live, offline = (
            final_map(events, stop),
            load_model(model_file).classify(open_cube(stop.path)),
        )
        assert (live.labels >= 0).mean() > 0.2
        # Rounding may tip a pixel that lies on a threshold, and with it its neighbours' means.
        tipped = live.status != offline.status
        assert tipped.sum() <= 3
        clear = ~maximum_filter(tipped, 15)
        assert np.mean(live.labels != offline.labels) < 1e-4
        assert np.abs(live.probability - offline.probability)[:, clear].max() < 1 / 255 + 1e-3


def test_the_recording(events, client, folder, model_file):
    stop = only(p.Stop, events)[1]
    field, cube, live = read_field(stop.path), open_cube(stop.path), final_map(events, stop)
    used = load_calibration(folder / "calibrations" / client.status().station.calibration)
    kept, stored = load_calibration(field.path / "calibration"), field.read_map()
    assert (field.status, field.info.specimen, field.info.patient) == ("complete", "S1", "Zoë")
    assert field.info.simulated
    assert field.wavelengths_nm.tolist() == GRID_NM
    np.testing.assert_array_equal(field.exposures_ms, used.exposures_ms)
    np.testing.assert_array_equal(kept.dark, used.dark)
    np.testing.assert_array_equal(kept.white[12], used.white[12])
    assert (cube.shape, cube.band(0).dtype) == ((32, 384, 320), np.uint16)
    # Eosin absorbs green light, and neither stain much of the far red.
    green, red = (np.mean(cube.band(i) / used.white[i]) for i in (11, 31))
    assert 0.1 < green < red - 0.1 < 0.9
    np.testing.assert_array_equal(stored.labels, live.labels)
    np.testing.assert_array_equal(stored.status, live.status)
    np.testing.assert_array_equal(stored.probability, live.array("probability"))
    assert (stored.classes, stored.model["name"]) == (("cancer", "normal"), model_file.name)
    assert stop.pixels["classes"]["normal"] == np.sum(live.labels == 1)


def test_a_late_client_gets_the_state_and_the_map(client, folder):
    (stop,) = client.acquire(bands="model")
    with Client(folder) as late, closing(late.events()) as stream:
        hello, *held = islice(stream, 5)
    assert (hello.status.state, hello.status.field) == ("idle", stop.field)
    assert {event.type for event in held} == {"start", "preview", "map", "stop"}
    found = final_map(held, stop)
    assert stop.exposures == found.bands <= 4
    np.testing.assert_array_equal(found.labels, read_field(stop.path).read_map().labels)


def test_a_stalled_client_neither_blocks_the_job_nor_loses_its_stops(client, folder):
    with Client(folder) as stalled, closing(client.events()) as watching:
        next(watching)
        job = stalled.run(p.Acquire(fields=30, bands="model"))
        until(p.Start, job)
        assert until(p.Done, watching).status == "complete"
        events = list(job)
    stops = only(p.Stop, events)
    assert stalled.missed > 0
    assert [stop.status for stop in stops] == ["complete"] * 30
    assert [stop.field for stop in stops] == sorted({stop.field for stop in stops})
    assert final_map(events, stops[-1]).seq < stops[-1].seq
    assert (events[-1].type, events[-1].status) == ("done", "complete")


def test_cancel_frees_a_busy_daemon(client, folder):
    job = client.run(p.Acquire(fields=1000))
    start = until(p.Start, job)
    with Client(folder) as other:
        with pytest.raises(ValueError, match="is acquiring"):
            other.calibrate()
        assert other.cancel() == start.job
        assert other.status().state == "idle"
        assert other.cancel() is None
    events = [start, *job]
    assert events[-1].status == "cancelled"
    assert [e.field for e in only(p.Stop, events)] == [e.field for e in only(p.Start, events)]
    for stop in only(p.Stop, events):
        assert read_field(stop.path).status == stop.status
        assert open_cube(stop.path).shape[0] == stop.exposures


def test_switching_models(client, folder, model_file):
    with pytest.raises(ValueError, match="has no 'other'"):
        client.use_model("other")
    client.use_model(None)
    assert client.status().station.model is None
    for name in (shutil.copyfile(model_file, folder / "models/copy").name, model_file.name):
        client.use_model(name)  # the second is the one that it started with, and is elsewhere
        assert client.status().station.model.name == name


def test_no_name_leads_out_of_the_models_folder(client, folder, model_file):
    shutil.copy(model_file, folder / "outside.model")
    before = client.status().station
    for name in ("../outside.model", "..\\outside.model", str(folder / "outside.model"), "..", ""):
        with pytest.raises(ValueError, match="has no"):
            client.use_model(name)
    assert client.status().station == before


def test_a_damaged_model_is_refused_and_runs_no_code(client, folder, model_file):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(folder / "sprung"),)

    whole, before = model_file.read_bytes(), client.status()
    for content in (b"", whole[: len(whole) // 2], whole[::-1], pickle.dumps(Trap())):
        (folder / "models" / "bad.model").write_bytes(content)
        with pytest.raises(ValueError, match=r"bad\.model"):
            client.use_model("bad.model")
    assert not (folder / "sprung").exists()
    assert client.status() == before
    (stop,) = client.acquire(bands="model")
    assert client.map(stop.field).model == before.station.model


def test_a_killed_subscriber_disturbs_nobody(client, folder):
    script = (
        "import sys, zmq; s = zmq.Context().socket(zmq.SUB); s.connect(sys.argv[1]);"
        "s.subscribe(b''); s.recv(); print(flush=True); sys.stdin.read()"
    )
    command = [sys.executable, "-c", script, find(folder).events]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as subscriber:
        subscriber.stdout.readline()
        job = client.run(p.Acquire(fields=3, bands="model"))
        until(p.Map, job)
        subscriber.kill()
        assert [stop.status for stop in only(p.Stop, job)] == ["complete"] * 3


def test_a_wrong_token(client, folder):
    stale = find(folder).model_copy(update={"token": "wrong"})
    with Client(stale) as stranger, pytest.raises(ConnectionError, match="token is wrong"):
        stranger.shutdown()
    assert client.status().state == "idle"


def test_a_new_station_needs_a_calibration_but_no_model(simulated_station):
    client = simulated_station(calibrated=False)
    with pytest.raises(ValueError, match="not calibrated"):
        client.acquire()
    client.calibrate()
    with pytest.raises(ValueError, match="no model"):
        client.acquire(bands="model")
    (stop,) = client.acquire()
    assert (stop.status, stop.exposures, stop.seconds_to_map) == ("complete", 32, None)
    assert client.map() is None
    assert read_field(stop.path).read_map() is None
    assert open_cube(stop.path).shape == (32, 128, 128)
