// Follows the daemon's events, and sends it the user's commands.

import { $, complain, press, pressed } from "./dom.js";
import * as view from "./field.js";
import { gallery, refreshGallerySoon, reloadGallery } from "./gallery.js";
import { modelInUse, reloadModels, showTraining, trainingEvent } from "./models.js";
import { reloadRegions } from "./regions.js";
import { reloadScans, scanEnded, scanEvent, scans } from "./scans.js";
import { command, get, listen } from "./server.js";
import { paintImage } from "./stage.js";

const MOST_FIELDS = 100000, FOCUS_STEP_UM = 1;
const STATES = { idle: "Ready", looking: "Live view" };
const started = new Map(); // fields that have not stopped yet
let status = null, pinned = false, sharpest = 0, newest = null;

// A tab that shows an earlier field, or is drawing, is left alone by new fields.
function pin(on) {
  pinned = on;
  $("follow").hidden = !on;
}

// A field comes on screen with its first pixels, in place of all of the last one. Fields
// overlap, so an earlier one may stop after that, and must not come back.
function onScreen(id) {
  const field = started.get(id);
  if (field && field !== view.shown && pressed("draw")) pin(true);
  if (!field || pinned) return null;
  if (field !== newest && field.seq >= (newest?.seq ?? 0)) {
    newest = field;
    view.show(field);
  }
  return field === view.shown ? field : null;
}

function showStatus(now) {
  const before = status;
  status = now;
  const { state, station } = now;
  const free = state === "idle" || state === "looking";
  $("gone").hidden = true;
  $("state").textContent = STATES[state] ?? state[0].toUpperCase() + state.slice(1);
  $("state").classList.toggle("busy", state !== "idle");
  $("acquire").disabled = $("continuous").disabled = !free || !station?.calibration;
  for (const button of [$("look"), $("calibrate"), ...$("pad").children]) button.disabled = !free;
  $("cancel").disabled = !now.job;
  $("quick").disabled = !station?.model;
  if (state !== "scanning") scanEnded();
  $("calibrating").hidden = state !== "calibrating";
  press("look", state === "looking");
  if (now.problem && now.problem !== before?.problem) complain(now.problem);
  if (JSON.stringify(station) !== JSON.stringify(before?.station)) {
    view.useStation(station);
    modelInUse(station?.model);
    if (station && station.calibration !== before?.station?.calibration) $("steps").hidden = Boolean(station.calibration);
  }
  if (!before) Promise.all([reloadGallery(), reloadModels(), reloadScans(), get("training").then(showTraining)]);
}

function showPlace({ position_um, focus_um }) {
  const parts = [["x", position_um?.[0]], ["y", position_um?.[1]], ["z", focus_um]].filter(([, um]) => um != null);
  $("where").textContent = parts.length ? `${parts.map(([axis, um]) => `${axis} ${Math.round(um)}`).join(", ")} µm` : "";
}

function endLiveView() {
  if (!view.shown?.note) return;
  Object.assign(view.shown, { alarm: false, note: "Live view stopped" });
  view.refresh();
}

const handlers = {
  heartbeat: (event) => showStatus(event.status),
  progress: (event) => ($("calibrating").value = event.done / event.total),
  scan: scanEvent,
  training: trainingEvent,
  regions: (event) => Promise.all([reloadRegions(event.field), reloadGallery()]),
  start(event) {
    const { field: id, shape, pixel_size_um, simulated, time, seq } = event;
    started.set(id, { id, shape, pixel_size_um, simulated, time, seq, takenNm: [], plannedNm: event.wavelengths_nm });
    showPlace(event);
  },
  band(event) {
    const field = started.get(event.field);
    if (field) field.takenNm = field.plannedNm.slice(0, event.taken);
    if (field === view.shown) view.refresh();
  },
  preview: (event) => onScreen(event.field) && paintImage(event),
  map(event) {
    const field = onScreen(event.field);
    if (!field) return;
    if (event.final) field.seconds = event.time - field.time;
    view.setMap(event);
    if (event.final) performance.mark("final map", { detail: event.time }); // for the benchmark
  },
  stop(event) {
    const field = onScreen(event.field);
    started.delete(event.field);
    refreshGallerySoon();
    if (event.status === "failed") complain(event.reason);
    // It was opened from the strip while it was still being taken.
    if (event.field === view.shown?.id && view.shown.status === "partial") return view.reopen(view.shown);
    if (!field) return;
    if (event.status !== "complete") {
      field.status = event.status;
      view.setMap(null);
    }
    return view.finish(field).catch(() => view.refresh()); // a full disk leaves no recording
  },
  view(event) {
    if (pressed("draw")) pin(true);
    if (pinned) return;
    const { shape, pixel_size_um } = status.station;
    if (!view.shown?.note) {
      sharpest = 0;
      view.show({ shape, pixel_size_um });
    }
    sharpest = Math.max(sharpest, event.focus);
    const alarm = event.saturated > 0.001;
    const focus = `Live · focus ${event.focus.toFixed(1)} (best ${sharpest.toFixed(1)})`;
    const warning = ` · ${(100 * event.saturated).toFixed(1)}% saturated: dim the lamp, then calibrate`;
    Object.assign(view.shown, { alarm, note: focus + (alarm ? warning : "") });
    paintImage(event);
    view.refresh();
    showPlace(event);
  },
  done(event) {
    if (event.reason && event.status !== "cancelled") complain(event.reason);
    if (event.scan && event.status === "complete") complain(""); // whatever failed was taken again
    endLiveView();
    return reloadGallery();
  },
};

const reconnect = listen(
  (event) => handlers[event.type]?.(event),
  () => {
    status = null;
    if (started.has(view.shown?.id) && !view.shown.status) {
      view.shown.status = "interrupted";
      view.setMap(null);
    }
    endLiveView();
    started.clear();
    newest = null;
    $("gone").hidden = false;
    $("state").textContent = "Disconnected";
    for (const button of $("left").querySelectorAll("section:not(:last-child, #scanning) button:not(#guide)")) button.disabled = true;
  },
);

function order(name, options) {
  complain("");
  pin(false);
  if (pressed("draw")) $("draw").click();
  return command(name, options);
}

function acquire(fields) {
  const bands = $("quick").checked && !$("quick").disabled ? "model" : "all";
  return order("acquire", { fields, bands, specimen: $("specimen").value, patient: $("patient").value });
}

// An arrow moves a quarter of a field across the picture. The live view then shows where the stage has got to.
async function move(x, y, z) {
  const { shape, pixel_size_um } = status.station, um = (pixel_size_um ?? 1) / 4;
  const step = z ? { focus_um: z * FOCUS_STEP_UM } : { position_um: [x * shape[1] * um, y * shape[0] * um] };
  await order("move", { ...step, relative: true });
  if (!z) sharpest = 0;
  await command("look");
}

let moving = false;
for (const button of $("pad").children) {
  button.onclick = () => {
    if (moving) return;
    moving = true;
    return move(...button.dataset.move.split(",").map(Number)).finally(() => (moving = false));
  };
}
$("acquire").onclick = () => acquire(1);
$("continuous").onclick = () => acquire(MOST_FIELDS);
$("cancel").onclick = () => command("cancel");
$("look").onclick = () => (pressed("look") ? command("cancel") : order("look"));
$("guide").onclick = $("later").onclick = () => ($("steps").hidden = !$("steps").hidden);
$("calibrate").onclick = () => order("calibrate");
$("follow").onclick = () => {
  if (pressed("draw")) $("draw").click();
  pin(false);
  view.showNothing(); // the daemon may have no field to put in its place
  reconnect();
};
scans.opening = () => pin(true);
scans.following = () => !pressed("draw") && (!pinned || Boolean(view.shown?.scan));
scans.goTo = async (position_um) => {
  await command("move", { position_um }); // while a scan runs this is refused, and the mosaic stays
  sharpest = 0;
  await order("look");
};
gallery.open = (field) => {
  pin(true);
  complain(field.reason);
  return view.reopen(field);
};
