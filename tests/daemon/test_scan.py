"""Scans by a real daemon, judged against the simulator's ground truth."""

import csv
import json
import shutil
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
import shapely

from bandwise.daemon import Config, launched
from bandwise.daemon import protocol as p
from bandwise.daemon.cli.clients import follow
from bandwise.daemon.scanning.assembly import Assembly
from bandwise.daemon.scanning.pace import Pace
from bandwise.daemon.testing import QUICK
from bandwise.drivers import read_field
from bandwise.simulators import tissue
from bandwise.simulators.imaging import Imaging
from bandwise.simulators.settings import SimulatorSettings

EDGE = (2750, -200, 3850, 250)  # of the biopsy: tissue, and then glass
FOLD_UM, BUBBLE_UM = (-1000, 0), (-1500, 0)
SLIDE = QUICK | {
    "rows": 160,
    "defocus_um": -20,
    "tilt_um_per_mm": (12, -25),
    "orientation": {"transpose": True, "flip_x": True},
    "lifts": [
        {"position_um": FOLD_UM, "radius_um": 50, "height_um": 25},
        {"position_um": BUBBLE_UM, "radius_um": 50, "height_um": 200},
    ],
}
SCAN = p.Scan(specimens=[p.Specimen(name="=S/1", rectangles_um=[EDGE])], bands="model")


@contextmanager
def running(folder, model, **changes):
    config = Config(folder=folder, viewer=False, model=model, simulator=SLIDE | changes)
    with launched(config) as daemon, daemon.connect() as client:
        if not client.status().station.calibration:
            client.calibrate()
        yield client


@pytest.fixture(scope="module")
def client(tmp_path_factory, model_file):
    with running(tmp_path_factory.mktemp("scans"), model_file) as client:
        yield client


@pytest.fixture(scope="module")
def whole(client):
    """The events of a scan that nothing disturbed, and its summary."""
    events = list(client.run(SCAN))
    assert events[-1].status == "complete", events[-1].reason
    return events, events[-1].scan.summary


def truth(scan):
    left, top = map(round, scan.tiling.position_um(0, 0))
    return tissue.section(1000, "mixed", top, left, scan.tiling.shape)


def recordings(folder, since=""):
    fields = (read_field(path) for path in Path(folder, "fields").glob("[!.]*.zarr"))
    return [field for field in fields if field.status == "complete" and field.info.id > since]


def assert_same_findings(summary, wanted):
    """Areas differ by the camera's noise."""
    (ours,), (theirs,) = summary.specimens, wanted.specimens
    assert (summary.complete, ours.positions) == (True, theirs.positions)
    areas = [specimen.classes_mm2 | specimen.no_class_mm2 for specimen in (ours, theirs)]
    assert areas[0] == pytest.approx(areas[1], abs=0.01 * sum(areas[1].values()))
    assert sum(areas[0].values()) == pytest.approx(sum(areas[1].values()))
    visits = [Assembly(Path(each.path)).journal.latest for each in (summary, wanted)]
    assert {i: v.outcome for i, v in visits[0].items()} == {
        i: v.outcome for i, v in visits[1].items()
    }
    fields = recordings(Path(summary.path).parent.parent, since=summary.scan)
    assert Counter(field.info.id for field in fields) == Counter(
        visit.field for visit in visits[0].values() if visit.outcome == "acquired"
    )


def test_only_tissue_is_acquired_and_each_field_is_in_focus(whole):
    events, summary = whole
    scan = Assembly(Path(summary.path))
    covered, (rows, columns) = truth(scan).truth > 0, scan.plan.field_shape
    imaging = Imaging(SimulatorSettings(**SLIDE), 1)
    for index, visit in scan.journal.latest.items():
        top, left = scan.tiling.corners[index]
        has_tissue = covered[top : top + rows, left : left + columns].any()
        assert visit.outcome == ("acquired" if has_tissue else "glass")
        if has_tissue:
            info = read_field(scan.recording(visit.field)).info
            assert info.focus_um == pytest.approx(imaging.height_um(info.position_um), abs=4)
    counts = summary.specimens[0].positions
    assert min(counts["acquired"], counts["glass"]) > 8
    assert 3 <= len(scan.journal.focused) < counts["acquired"]
    assert sum(isinstance(e, p.Map) and e.final for e in events) == counts["acquired"]
    progress = [event for event in events if isinstance(event, p.ScanProgress)]
    assert progress[-1].done == progress[-1].total == sum(counts.values())
    assert any(event.seconds_left for event in progress)


def test_the_mosaic_is_the_slide_though_the_camera_is_turned(whole):
    scan = Assembly(Path(whole[1].path))
    section, (rgb, codes) = truth(scan), scan.mosaic.overview(10_000)
    stain = section.hematoxylin + section.eosin
    assert np.corrcoef(rgb[..., 1].ravel(), stain.ravel())[0, 1] < -0.97
    assert np.mean((codes == scan.plan.code("glass")) == (stain < 0.07)) > 0.97
    classed = codes <= len(scan.plan.classes)
    cancer = codes == 1 + scan.plan.classes.index("cancer")
    assert np.mean((cancer == (section.truth == tissue.CANCER))[classed]) > 0.85


def test_the_reports_count_each_pixel_once(whole, bandwise):
    summary, path = whole[1], Path(whole[1].path)
    scan, (specimen,) = Assembly(path), summary.specimens
    codes = scan.mosaic.overview(10_000)[1]
    areas = specimen.classes_mm2 | specimen.no_class_mm2
    assert sum(areas.values()) == pytest.approx(1.1 * 0.45)
    assert [round(1e6 * mm2) for mm2 in areas.values()] == [
        np.count_nonzero(codes == 1 + i) for i in range(len(areas))
    ]
    regions = json.loads((path / specimen.regions).read_text())
    assert "simulated" in regions["description"]
    for value, name in enumerate(scan.plan.classes, 1):
        shapes = [
            shapely.geometry.shape(feature["geometry"])
            for feature in regions["features"]
            if feature["properties"]["classification"]["name"] == name
        ]
        y, x = np.mgrid[: codes.shape[0] : 5, : codes.shape[1] : 5]
        inside = sum(shapely.contains_xy(shape, x + 0.5, y + 0.5) * 1 for shape in shapes)
        np.testing.assert_array_equal(inside, codes[y, x] == value)

    with (path / "fields.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    cancer_mm2 = [float(row["cancer_mm2"]) for row in rows]
    assert cancer_mm2 == sorted(cancer_mm2, reverse=True)
    assert (rows[0]["specimen"], rows[0]["field"]) == ("'=S/1", specimen.suspicious[0].field)
    assert summary.simulated
    assert summary.model.verdict in (path / "areas.csv").read_text("utf-8-sig")
    assert p.ScanSummary.model_validate_json((path / "summary.json").read_bytes()) == summary
    assert bandwise("info", path)["specimens"][0]["classes_mm2"] == specimen.classes_mm2


def test_cores_that_are_out_of_focus_are_refocused_or_marked(client, whole, bandwise, tmp_path):
    cores = {"A": (-300, 0), "B": (-500, 300), "C": (-700, -200), "D": (-600, 0)}
    cores |= {"fold": FOLD_UM, "bubble": BUBBLE_UM}
    listed = [{"name": name, "x": x, "y": y} for name, (x, y) in cores.items()]
    (tmp_path / "array.json").write_text(json.dumps(listed))
    client.move(focus_um=-20)
    folder = client.status().folder
    found = bandwise("scan", tmp_path / "array.json", "--core-um=100", "--station", folder, code=1)

    assert (found["status"], found["complete"]) == ("failed", False)
    assert "1 out of focus" in found["reason"]
    *sharp, bubble = found["specimens"]
    assert [core["positions"]["acquired"] for core in sharp] == [1] * 5
    assert bubble["no_class_mm2"]["out of focus"] == pytest.approx(160 * 128e-6)
    assert not any(bubble["classes_mm2"].values())
    taken = {field.info.specimen: field.info for field in recordings(folder, found["scan"])}
    assert set(taken) == set(cores) - {"bubble"}
    assert taken["fold"].focus_um == pytest.approx(-20 - 12 + 25, abs=3)


def test_bad_plans_are_refused_before_anything_moves(client, bandwise):
    client.move((77, 88))
    folder = Path(client.status().folder)
    before = sorted((folder / "scans").iterdir())
    for where, message in [
        ((0, 0, 100, 41_000), "outside the stage's limits"),
        ((-50_000, -30_000, 50_000, 30_000), "at most 100,000"),
        ([p.Specimen(positions_um=[(i / 10, 0) for i in range(50)])], "on top of each other"),
    ]:
        with pytest.raises(ValueError, match=message):
            client.scan(where)
    with pytest.raises(ValueError, match="has no"):
        client.resume("..")
    assert "four numbers" in bandwise("scan", "--rectangle=1,2,3", code=2)["error"]
    assert sorted((folder / "scans").iterdir()) == before
    assert read_field(client.acquire(bands="model")[0].path).info.position_um == (77, 88)


def until_stops(client, command, count, then):
    """The job's end, if the daemon lives to tell of it."""
    stops = 0
    for event in client.run(command):
        if isinstance(event, p.Stop) and (stops := stops + 1) == count:
            then()
    return event


def test_a_scan_outlasts_a_cancel_a_full_disk_and_a_crash(client, whole):
    client.move(focus_um=0)
    done = until_stops(client, SCAN, 2, client.cancel)
    assert (done.status, done.scan.summary.complete) == ("cancelled", False)
    assert done.scan.summary.specimens[0].positions["not scanned"]

    client.inject("disk-full", 1)
    stopped = client.resume(done.scan.scan)
    assert "No space left" in stopped.reason

    worker = psutil.Process(client.status().worker_pid)
    done = until_stops(client, p.Resume(scan=stopped.scan), 3, worker.kill)
    assert done.status == "complete"
    assert_same_findings(done.scan.summary, whole[1])


def test_ctrl_c_gives_the_scan_to_resume(client):
    def interrupt(_):
        raise KeyboardInterrupt

    *_, done = follow(client, SCAN, interrupt)
    assert (done.status, done.scan.summary.complete) == ("cancelled", False)


def test_a_field_that_fails_is_taken_again(client):
    for fault in ("lamp-fails", "camera-raises"):
        client.move(focus_um=-20)
        client.inject(fault, 0)
        summary = client.scan((0, 0, 100, 100))
        lines = (Path(summary.path) / "journal.jsonl").read_text().splitlines()
        assert [json.loads(line)["outcome"] for line in lines] == ["failed", "begun", "acquired"]
        assert summary.complete


def test_a_killed_daemon_resumes_but_not_with_another_model_or_slide(tmp_path, model_file, whole):
    (tmp_path / "models").mkdir()
    shutil.copy(model_file, tmp_path / "models")

    with running(tmp_path, model_file) as client:
        status = client.status()

        def kill():
            for pid in (status.pid, status.worker_pid):
                psutil.Process(pid).kill()
            raise InterruptedError

        with pytest.raises(InterruptedError):
            until_stops(client, SCAN, 6, kill)
    (path,) = (tmp_path / "scans").iterdir()
    assert 6 <= len(recordings(tmp_path)) < whole[1].specimens[0].positions["acquired"]

    with (
        running(tmp_path, model_file, patient=7) as client,
        pytest.raises(ValueError, match="not the slide"),
    ):
        client.resume(path.name)
    with running(tmp_path, None) as client:
        with pytest.raises(ValueError, match="model changed"):
            client.resume(path.name)
        plain = client.scan((0, 0, 200, 100))
        assert (plain.complete, plain.model, plain.specimens[0].classes_mm2) == (True, None, {})
        assert plain.specimens[0].no_class_mm2["unclassified"]
        for field in recordings(tmp_path, since=plain.scan):
            shutil.rmtree(field.path)
        client.use_model(model_file.name)
        assert_same_findings(client.resume(path.name), whole[1])


def test_time_left_is_judged_from_the_scouts():
    pace, is_tissue = Pace(400), lambda index: index < 120
    order = list(pace.order())
    assert sorted(order) == list(range(400))
    assert pace.seconds_left() is None
    for index in order[:30]:
        pace.record(index, is_tissue(index), 5 if is_tissue(index) else 0.1)
    wanted_s = sum(5 if is_tissue(index) else 0.1 for index in order[30:])
    assert pace.seconds_left() == pytest.approx(wanted_s, rel=0.1)
