"""The page, in a real browser, against the real daemon."""

import http.client
import json
import re
import shutil
import zipfile
from contextlib import ExitStack
from itertools import product
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from scipy.ndimage import gaussian_filter

from bandwise.daemon import Config, launched, protocol
from bandwise.daemon.testing import QUICK
from bandwise.daemon.viewer.library import Library
from bandwise.daemon.worker.looking import focus_score
from bandwise.drivers import read_annotations, read_field
from bandwise.drivers.rig.settings import Orientation
from bandwise.drivers.scans.mosaic import Mosaic
from bandwise.drivers.scans.plan import Plan
from bandwise.models.model import Model
from bandwise.simulators import tissue
from bandwise.simulators.slides import Biopsy

SIDE = 192
HOSTILE = "<img src=x onerror=alert(1)>"
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def station(tmp_path_factory):
    simulator = QUICK | {"rows": SIDE, "columns": SIDE}
    grid_nm = [430, 460, 520, 540, 570, 610, 660, 700]
    config = Config(
        folder=tmp_path_factory.mktemp("viewer"), wavelengths_nm=grid_nm, simulator=simulator
    )
    with ExitStack() as stack:
        running = SimpleNamespace(folder=config.folder, stop=stack.close)

        def start():
            daemon = stack.enter_context(launched(config))
            running.client = stack.enter_context(daemon.connect())
            running.address = daemon.ready["viewer"]

        running.start = start
        start()
        yield running


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("there is no Chromium on the PATH")
    api.expect.set_options(timeout=30_000)
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS), api.expect


def ask(station, path, method="GET", body=None, token=True, **headers):
    address = urlsplit(station.address)
    connection = http.client.HTTPConnection(address.netloc, timeout=30)
    joint = "&" if "?" in path else "?"
    connection.request(method, path + (joint + address.query) * token, body, headers)
    response = connection.getresponse()
    answer = response.status, response.read()
    connection.close()
    return answer


def test_only_the_page_itself_is_answered(station):
    calibrate = json.dumps({"name": "calibrate"})
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    upgrade["Sec-WebSocket-Key"] = "AAAAAAAAAAAAAAAAAAAAAA=="
    assert ask(station, "/")[0] == 200
    for wrong in (
        {"token": False},
        {"Host": "example.invalid"},
        {"Origin": "http://example.invalid"},
    ):
        assert ask(station, "/", **wrong)[0] == 403
        assert ask(station, "/command", "POST", calibrate, **wrong)[0] == 403
        assert ask(station, "/events", **wrong, **upgrade)[0] == 403
    assert station.client.status().state == "idle"
    assert not list((station.folder / "calibrations").iterdir())


def test_bad_requests_get_a_reason(station):
    (station.folder / "outside.html").write_text("private")
    for request, reason in [
        (("/report?model=../outside",), "not among"),
        (("/image?field=..&show=colour",), "not among"),
        (("/spectrum?field=x",), "lacks x"),
        (("/command", "POST", '{"name": "shutdown"}'), "does not match"),
        (("/training?name=../x", "POST", "{}"), "Name the model"),
    ]:
        status, body = ask(station, *request)
        assert (status, reason in json.loads(body)["error"]) == (400, True)


def test_the_server_comes_back_when_it_dies(station):
    port = urlsplit(station.address).port
    holders = [
        child
        for child in psutil.Process().children(recursive=True)
        if any(c.laddr.port == port for c in child.net_connections())
    ]
    (server,) = (child for child in holders if child.parent() in holders)
    server.kill()
    server.wait(10)
    assert ask(station, "/")[0] == 200


def test_the_focus_score_follows_sharpness_and_not_brightness():
    sharp = 3000 * 10 ** -tissue.section(0, "normal", 0, 0, (128, 128)).hematoxylin
    scores = [focus_score(gaussian_filter(sharp, blur)) for blur in (0, 1, 2, 4)]
    assert scores == sorted(scores, reverse=True)
    assert focus_score(sharp / 3) == pytest.approx(scores[0])


@pytest.mark.parametrize(("transpose", "flip_x", "flip_y"), list(product((False, True), repeat=3)))
def test_an_arrow_leads_to_what_lies_that_way_in_the_picture(transpose, flip_x, flip_y):
    mount = Orientation(transpose=transpose, flip_x=flip_x, flip_y=flip_y)
    frame = np.arange(25).reshape(5, 5)
    x, y = mount.on_stage(right=2, down=-1)
    assert mount.upright(frame)[2 + y, 2 + x] == frame[2 - 1, 2 + 2]


def test_a_reclassified_map_carries_the_models_caveat(cohort, model_file, tmp_path, monkeypatch):
    shutil.copytree(cohort.parent / "P001.zarr", tmp_path / "fields" / "P001.zarr")
    monkeypatch.setattr(Model, "caveat", lambda self, size_um: f"Mind the {size_um:g} um.")
    packet = Library(Config(folder=tmp_path, model=model_file, simulator={})).map(
        "P001", model_file.name
    )
    header = json.loads(packet[4 : 4 + int.from_bytes(packet[:4], "little")])
    assert header["model"]["verdict"].endswith(" Mind the 1 um.")


def draw_square(page, label, truth):
    """Around a place that is really of that class."""
    y, x = np.unravel_index(gaussian_filter(truth * 1.0, 20, mode="constant").argmax(), truth.shape)
    box = page.locator("#world").bounding_box()
    corners = (
        (np.array([x, y]) + 24 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]))
        * box["width"]
        / SIDE
    )
    corners += box["x"], box["y"]
    page.fill("#label", label)
    page.mouse.move(*corners[0])
    page.mouse.down()
    for corner in corners[1:]:
        page.mouse.move(*corner, steps=2)
    page.mouse.up()


def test_the_whole_job_from_calibration_to_a_new_model(station, browser):
    chromium, expect = browser
    page, other, faults = *(chromium.new_page() for _ in range(2)), []
    for tab in (page, other):
        tab.on("pageerror", lambda error: faults.append(error))
        tab.goto(station.address)
    at = page.locator

    expect(at("#acquire")).to_be_disabled()
    expect(at("#simulated")).to_be_visible()
    page.click("#calibrate")
    expect(at("#steps")).to_be_hidden()

    page.keyboard.press("l")
    expect(at("#badge")).to_contain_text("Live · focus")
    for key, place in (("ArrowRight", "x 48, y 0"), ("ArrowLeft", "x 0, y 0")):
        expect(at("#pad button").first).to_be_enabled()
        page.keyboard.press(key)
        expect(at("#where")).to_contain_text(place)

    page.fill("#specimen", HOSTILE)
    page.fill("#patient", "P1")
    page.click("#acquire")
    for tab in (page, other):
        expect(tab.locator("#title")).to_contain_text(HOSTILE)
        expect(tab.locator("#timing")).to_have_text("8 of 8")
        expect(tab.locator("#fields button")).to_have_text([HOSTILE])

    truth = Biopsy(1000, "mixed", 1, (SIDE, SIDE)).truth(0, 0)
    page.click("#draw")
    for label, code in (
        ("cancer", tissue.CANCER),
        ("normal", tissue.NORMAL),
        (HOSTILE, tissue.NORMAL),
    ):
        draw_square(page, label, truth == code)
    expect(other.locator("#regions text")).to_have_text(["cancer", "normal", HOSTILE])
    page.click("#undo")
    expect(other.locator("#drawn")).to_have_text("2 regions")
    (drawn,) = (station.folder / "annotations").iterdir()
    labels = read_annotations(drawn, truth.shape).labels(slice(0, SIDE))
    assert np.mean(truth[labels == 0] == tissue.CANCER) > 0.9

    page.fill("#name", "first try")
    page.click("#train")
    expect(at("#training")).to_be_visible()
    expect(at("#taught")).to_contain_text("Trained first try.model. Unvalidated")
    expect(at("#models")).to_have_value("first try.model")
    page.click("#use")
    expect(other.locator("#models option:checked")).to_have_text("first try.model (in use)")
    page.click("#acquire")
    for tab in (page, other):
        expect(tab.locator("#badge")).to_contain_text("Final map")
        expect(tab.locator("#fields button")).to_have_count(2)
    assert at("#legend").inner_text() == other.locator("#legend").inner_text()
    found = read_field(max((station.folder / "fields").iterdir())).read_map()
    tissue_px = found.labels >= 0
    assert np.mean(((found.labels == 0) == (truth == tissue.CANCER))[tissue_px]) > 0.8
    expect(at("#legend tr").first).to_contain_text(f"{np.mean(found.labels[tissue_px] == 0):.1%}")
    alpha = page.evaluate(f"[...map.getContext('2d').getImageData(0, 0, {SIDE}, {SIDE}).data]")[
        3::4
    ]
    np.testing.assert_array_equal(np.reshape(alpha, truth.shape) == 0, found.status == 1)

    expect(at("#show")).to_be_enabled()
    at("#stage").click()
    expect(at("#spectrum polyline")).to_have_count(3)
    page.keyboard.press("]")
    expect(at("#band")).to_have_text("460 nm")
    page.select_option("#show", "eosin")
    page.focus("#opacity")
    for key in ("ArrowRight", "ArrowRight", "m"):
        page.keyboard.press(key)
    expect(at("#opacity")).to_have_value("0.5")
    expect(at("#map")).to_have_css("opacity", "0")

    at("#fields button").last.click()
    expect(at("#drawn")).to_have_text("2 regions")
    expect(at("#maker")).to_have_text("No map.")
    page.click("#reclassify")
    expect(at("#maker")).to_contain_text("By first try.model. Unvalidated")
    with page.expect_download() as download:
        page.click("#export")
    assert download.value.suggested_filename.startswith("simulated-")
    with zipfile.ZipFile(download.value.path()) as archive:
        kinds = {name.partition(".")[2] for name in archive.namelist()}
    assert kinds >= {"map.ome.tif", "overlay.png", "regions.geojson", "annotations.geojson", "csv"}

    station.client.inject("lamp-fails", 1)
    page.click("#acquire")
    expect(at("#problem")).to_contain_text("Check the lamp")
    expect(at("#badge")).to_have_text("Field failed")
    assert page.evaluate("map.width") == 0

    address = station.address
    station.stop()
    expect(at("#gone")).to_be_visible()
    station.start()
    assert station.address == address
    expect(at("#gone")).to_be_hidden()
    page.click("#continuous")
    expect(at("#timing")).to_have_text("8 of 8")
    expect(at("#fields button").nth(4)).to_be_visible()
    expect(at("#state")).to_have_text("Acquiring")
    page.keyboard.press("Escape")
    expect(at("#state")).to_have_text("Ready")
    assert not faults


def test_a_mosaic_grows_and_leads_to_its_fields(browser, model_file, tmp_path):
    chromium, expect = browser
    simulator = QUICK | {"exposure_ms": 10, "orientation": {"transpose": True, "flip_y": True}}
    config = Config(folder=tmp_path, model=model_file, simulator=simulator)
    specimen = protocol.Specimen(name=HOSTILE, rectangles_um=[(3000, 0, 4200, 400)])
    with launched(config) as daemon, daemon.connect() as client, chromium.new_page() as page:
        client.calibrate()
        at, faults = page.locator, []
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(daemon.ready["viewer"])
        expect(at("#state")).to_have_text("Ready")

        def click(x_um, y_um):
            box = at("#world").bounding_box()
            zoom = box["width"] / 1200
            page.mouse.click(box["x"] + zoom * (x_um - 3000), box["y"] + zoom * y_um)

        client.submit(protocol.Scan(specimens=[specimen], bands="model"))
        expect(at("#badge")).to_contain_text("not scanned")
        expect(at("#pace")).to_contain_text("of 40 positions")
        expect(at("#badge")).to_have_text("Mosaic.")
        expect(at("#state")).to_have_text("Ready")
        expect(at("#title")).to_have_text(HOSTILE)
        (path,) = (tmp_path / "scans").iterdir()
        found = json.loads((path / "summary.json").read_text())["specimens"][0]
        expect(at("#legend tr").first).to_contain_text(f"{found['classes_mm2']['cancer']:.3f} mm")
        row = page.evaluate("[...map.getContext('2d').getImageData(0, 200, 1200, 1).data]")
        codes = Mosaic(path).codes(200, 0, (1, 1200))[0]
        np.testing.assert_array_equal(np.equal(row[3::4], 0), codes == Plan.of(path).code("glass"))

        click(4150, 200)
        expect(at("#problem")).to_contain_text("no field here: glass")
        click(3010, 10)
        expect(at("#badge")).to_contain_text("Final map")
        opened = at("#fields [aria-current=true]").get_attribute("data-field")
        assert read_field(tmp_path / "fields" / f"{opened}.zarr").info.position_um == (3064, 64)

        page.keyboard.press("s")
        expect(at("#badge")).to_have_text("Mosaic.")
        page.keyboard.press("g")
        click(3300.5, 150.5)
        expect(at("#where")).to_contain_text(re.compile(r"x (3299|330[01]), y (149|15[01]),"))
        expect(at("#badge")).to_contain_text("Live")
        page.keyboard.press("ArrowRight")  # to the right in this camera's picture, y falls
        expect(at("#where")).to_contain_text(re.compile(r"x (3299|330[01]), y 11[789],"))
        assert not faults
