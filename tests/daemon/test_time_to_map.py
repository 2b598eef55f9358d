"""What makes the map come early. How early is for the benchmarks to say."""

import threading

import numpy as np
import pytest

from bandwise.daemon import protocol as p
from bandwise.daemon.jobs.cohort import load_cohort
from bandwise.daemon.jobs.training import train_cohort
from bandwise.daemon.worker.lanes import Lane
from bandwise.drivers import open_cube, read_field
from bandwise.models import GLASS, Recipe, load_model
from bandwise.simulators.settings import BLANK_UM


def test_fields_take_only_the_exposures_that_they_need(simulated_station, model_file, tmp_path):
    client, model = simulated_station(model_file, settle_ms=30), load_model(model_file)
    needed_nm = model.wavelengths_nm[model.bands].tolist()

    events = list(client.run(p.Acquire()))
    kinds = [type(event) for event in events]
    assert events[kinds.index(p.Start)].wavelengths_nm[:4] == needed_nm
    *provisional, final = [event for event in events if isinstance(event, p.Map)]
    assert [(event.bands, event.final) for event in (*provisional, final)][-1] == (4, True)
    assert sum(isinstance(e, p.Band) for e in events if e.seq < final.seq) == 4
    cube = open_cube(events[kinds.index(p.Stop)].path)
    assert cube.shape[0] == 32
    for event in provisional:  # a busy machine skips it
        assert (event.bands, event.final) == (2, False)
        assert np.mean(event.labels == model.provisional[0].classify(cube).labels) > 0.999

    *tissue, glass = client.acquire(bands="model", positions_um=[(0, 0), (300, 0), BLANK_UM])
    for stop, held_nm in ((tissue[0], needed_nm), (glass, needed_nm[:1])):
        field = read_field(stop.path)
        assert (stop.status, stop.exposures) == ("complete", len(held_nm))
        assert field.wavelengths_nm.tolist() == sorted(held_nm)
        again = model.classify(open_cube(stop.path))
        assert np.mean(again.labels == field.read_map().labels) > 0.999
    assert (again.status == GLASS).all()

    rows = [f"{stop.path},A,{label}" for stop, label in zip(tissue, "xy", strict=True)]
    (tmp_path / "manifest.csv").write_text("\n".join(["path,patient,label", *rows]))
    trained = train_cohort(load_cohort(tmp_path / "manifest.csv"), Recipe(), tmp_path / "m", None)
    assert trained.wavelengths_nm.tolist() == sorted(needed_nm)


@pytest.mark.parametrize("depth", [1, 3])
def test_a_slow_lane_holds_up_whoever_feeds_it(depth):
    lane, disk, submitted, done = Lane("slow", depth), threading.Event(), [], []

    def feed():
        for i in range(10):
            lane.submit(lambda i=i: (disk.wait(), done.append(i)))
            submitted.append(i)

    feeder = threading.Thread(target=feed)
    feeder.start()
    feeder.join(0.2)
    assert len(submitted) <= depth
    disk.set()
    feeder.join()
    lane.drain()
    assert done == list(range(10))
