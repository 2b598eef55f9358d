"""The viewer in headless Chromium, at 2048 x 2048 on the simulated rig."""

import shutil
import time
from statistics import median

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
    with launched(config) as daemon, daemon.connect() as client, sync_playwright() as playwright:
        client.calibrate()
        client.acquire()
        closed = _field_seconds(client)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        page.add_init_script(WATCH)
        page.goto(daemon.ready["viewer"])
        page.wait_for_timeout(3000)
        opened = _field_seconds(client)
        delays = page.evaluate("delays")[-10:]
    common.heading("figure", "measured")
    common.row("final map event to screen", f"{median(delays):.0f} ms (worst {max(delays):.0f})")
    for bands in closed:
        slowing = opened[bands] / closed[bands] - 1
        common.row(f"time for a field with the viewer open, `--bands {bands}`", f"{slowing:+.1%}")


def _field_seconds(client):
    """Fields one after another, and then single ones, whose maps are timed on the screen."""
    seconds = {}
    for bands, count in (("model", 30), ("all", 4)):
        start = time.perf_counter()
        client.acquire(count, bands)
        seconds[bands] = (time.perf_counter() - start) / count
        time.sleep(3)
    for _ in range(10):
        client.acquire(bands="model")
        time.sleep(1.5)
    return seconds
