// A scan's mosaic, which grows while the scan runs.

import { $, complain, make, press, pressed } from "./dom.js";
import * as view from "./field.js";
import { gallery } from "./gallery.js";
import { get, getPacket } from "./server.js";
import { paintImage, pointer } from "./stage.js";

const PAUSE_MS = 700; // at least, between two pictures of a running scan
let job = null, turn = 0, stale = false, loading = false;

export const scans = { opening: () => {}, following: () => true, goTo: () => {} };

function paint(mosaic) {
  const [height, width] = mosaic.size, pixels = new Uint8Array(height * width);
  for (let i = 0; i < pixels.length; i++) pixels[i] = mosaic.pixels[4 * i + 3];
  paintImage(mosaic);
  view.shown.caption = `Mosaic. ${mosaic.gaps}`;
  view.setMap({ ...mosaic, size: [height, width], pixels, final: true });
}

async function open(scan) {
  const mine = ++turn;
  const mosaic = await getPacket("mosaic", { scan });
  if (mine !== turn) return;
  const { shape, pixel_size_um, simulated, specimen, patient } = mosaic;
  view.show({ scan, shape, pixel_size_um, simulated, specimen, patient });
  paint(mosaic);
  await redraw();
}

// One request at a time, and a large scan is asked for less often.
async function redraw() {
  if (loading) return;
  loading = true;
  try {
    while (stale && view.shown?.scan) {
      stale = false;
      const shown = view.shown, started = performance.now();
      const mosaic = await getPacket("mosaic", { scan: shown.scan });
      if (shown === view.shown) paint(mosaic);
      await new Promise((resume) => setTimeout(resume, Math.max(PAUSE_MS, 4 * (performance.now() - started))));
    }
  } finally {
    loading = false;
  }
}

export async function reloadScans(chosen = $("scans").value) {
  const names = await get("scans");
  $("scans").replaceChildren(...names.map((name) => make("option", { selected: name === chosen }, name)));
  $("scanning").hidden = !names.length;
}

function timeLeft(seconds) {
  if (seconds == null) return "";
  const minutes = Math.round(seconds / 60);
  const hours = minutes >= 60 ? `${Math.floor(minutes / 60)} h ` : "";
  return ` · about ${seconds < 90 ? `${Math.ceil(seconds)} s` : `${hours}${minutes % 60} min`} left`;
}

export function scanEvent(event) {
  Object.assign($("scanned"), { hidden: false, value: event.done / event.total });
  $("pace").textContent = `${event.done} of ${event.total} positions${timeLeft(event.seconds_left)}`;
  stale = true;
  if (event.job === job) return redraw();
  job = event.job;
  const shows = scans.following();
  if (shows) scans.opening();
  return Promise.all([reloadScans(event.scan), shows && open(event.scan)]);
}

export function scanEnded() {
  $("scanned").hidden = true;
  $("pace").textContent = "";
}

const clickField = pointer.click;
pointer.click = async ([x, y]) => {
  const scan = view.shown?.scan;
  if (!scan) return clickField([x, y]);
  const { position_um, field, why } = await get("place", { scan, x: Math.floor(x), y: Math.floor(y) });
  if (pressed("goto")) {
    press("goto", false);
    return scans.goTo(position_um);
  }
  return field ? gallery.open(await get("field", { field })) : complain(`There is no field here: ${why}`);
};

view.changes.addEventListener("field", () => {
  turn++; // a mosaic that is still on its way must not replace what was chosen since
  $("goto").disabled = !view.shown?.scan;
  press("goto", false);
});
$("goto").onclick = () => press("goto", !pressed("goto"));
$("mosaic").onclick = $("scans").onchange = () => {
  if (!$("scans").value) return;
  complain("");
  scans.opening();
  return open($("scans").value);
};
