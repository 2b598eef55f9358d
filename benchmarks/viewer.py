"""The viewer in headless Chromium, at 2048 x 2048 on the simulated rig."""

import shutil
import subprocess
import time
from contextlib import contextmanager
from statistics import median
from urllib.parse import urlsplit

import psutil
from playwright.sync_api import sync_playwright

from bandwise.daemon import Config, launched
from benchmarks import common

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
# The second animation frame after a map is painted starts once the first has been drawn.
WATCH = """
window.delays = [];
new PerformanceObserver((marks) => marks.getEntries().forEach(({detail}) =>
  requestAnimationFrame(() => requestAnimationFrame(() => delays.push(Date.now() - 1000 * detail)))
)).observe({type: "mark"});
"""


def main():
    simulator = {"rows": 2048, "columns": 2048}
    config = Config(folder=common.scratch("viewer"), model=common.model_file(), simulator=simulator)
    with launched(config) as daemon, daemon.connect() as client:
        client.calibrate()
        client.acquire()
        delays = _delays_ms(client, daemon.ready["viewer"])
        closed = _field_seconds(client)
        with _plain_browser(daemon.ready["viewer"]):
            opened = _field_seconds(client)
    common.heading("figure", "measured")
    common.row("final map event to screen", f"{median(delays):.0f} ms (worst {max(delays):.0f})")
    for bands in closed:
        slowing = opened[bands] / closed[bands] - 1
        common.row(f"time for a field with the viewer open, `--bands {bands}`", f"{slowing:+.1%}")


def _delays_ms(client, address):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        page.add_init_script(WATCH)
        page.goto(address)
        page.wait_for_timeout(3000)
        for _ in range(10):
            client.acquire(bands="model")
            time.sleep(1.5)
        return page.evaluate("delays")[-10:]


@contextmanager
def _plain_browser(address):
    """Playwright's debugger would copy every message that the page gets, at twice the cost."""
    options = "--headless", "--no-sandbox", "--window-size=1920,1080"
    profile = f"--user-data-dir={common.scratch('profile')}"
    command = ["chromium", *FLAGS, *options, profile, address]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as browser:
        time.sleep(8)
        port = urlsplit(address).port
        assert any(c.raddr[1:] == (port,) for c in psutil.net_connections() if c.pid), "no page"
        yield
        browser.terminate()


def _field_seconds(client):
    seconds = {}
    for bands, count in (("model", 60), ("all", 4)):
        time.sleep(5)
        start = time.perf_counter()
        client.acquire(count, bands)
        seconds[bands] = (time.perf_counter() - start) / count
    return seconds
