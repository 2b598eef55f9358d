// The one field on the screen. Its image, map and figures come and go together, and an answer
// that arrives for any other field is dropped.

import { $ } from "./dom.js";
import { showBands, showLegend, showSpectrum } from "./panels.js";
import { get, getPacket, request } from "./server.js";
import * as stage from "./stage.js";

// id, shape, pixel_size_um, simulated, takenNm, status; and later map, model (if reclassified), seconds.
// A mosaic has a scan and a caption, and no id.
export let shown = null;
let station = null, band = 0, painted = "colour", latestImage = 0, latestMap = 0;

export const changes = new EventTarget();
export const recorded = () => Boolean(shown?.id && shown.status);

export function useStation(described) {
  station = described;
  refresh();
}

export function show(field) {
  shown = field;
  latestImage++;
  latestMap++;
  stage.clear(field.shape, field.pixel_size_um);
  $("show").value = painted = "colour";
  clearSpectrum();
  setMap(null);
  changes.dispatchEvent(new Event("field"));
}

export function showNothing() {
  show({ shape: shown.shape, pixel_size_um: shown.pixel_size_um });
  $("empty").hidden = false;
}

function clearSpectrum() {
  $("spot").toggleAttribute("hidden", true);
  showSpectrum(null);
}

export function setMap(map) {
  if (map) stage.paintMap(map);
  else stage.clearMap();
  showLegend(map, shown.pixel_size_um);
  shown.map = map && { ...map, pixels: null };
  refresh();
}

export function refresh() {
  const map = shown?.map, failed = shown?.status && shown.status !== "complete";
  const kind = map && `${map.final ? "Final" : "Provisional"} map · ${map.bands} band${map.bands > 1 ? "s" : ""}`;
  const badge = shown?.note ?? shown?.caption ?? (failed ? `Field ${shown.status}` : kind);
  $("badge").hidden = !badge;
  $("badge").textContent = badge;
  $("badge").classList.toggle("warn", Boolean(shown?.alarm || failed || (map && !map.final)));
  $("simulated").hidden = !(station?.simulated || shown?.simulated || map?.model?.simulated);
  const names = [shown?.specimen, shown?.patient, shown?.started && new Date(shown.started).toLocaleString()];
  $("title").textContent = names.filter(Boolean).join(" · ");
  $("show").disabled = !recorded();
  $("stepper").hidden = $("show").value !== "band";
  $("export").disabled = $("reclassify").disabled = shown?.status !== "complete";
  const takenNm = shown?.takenNm ?? [], gridNm = [...new Set([...(station?.wavelengths_nm ?? []), ...takenNm])];
  const neededNm = (map?.model ?? station?.model)?.wavelengths_nm ?? [];
  showBands(gridNm.sort((a, b) => a - b), takenNm, neededNm, map && shown.seconds);
}

// Adds what only the recording knows, such as its names.
export async function finish(field) {
  const { wavelengths_nm, ...facts } = await get("field", { field: field.id });
  Object.assign(field, facts, { takenNm: wavelengths_nm });
  if (field !== shown) return;
  refresh();
  changes.dispatchEvent(new Event("field"));
  await sharpen();
}

// A large field arrives at about the screen's resolution. Its recording has the rest.
async function sharpen() {
  if (shown?.status !== "complete" || shown.sharp || !stage.coarse()) return;
  shown.sharp = true;
  const turn = latestMap;
  const [map] = await Promise.all([getPacket("map", { field: shown.id }), loadImage()]);
  if (turn === latestMap && map.legend && !shown.model) setMap(map);
}

stage.pointer.zoom = sharpen;

// The strip may have listed it while it was still being taken.
export async function reopen(listed) {
  const field = { ...listed, takenNm: listed.wavelengths_nm, sharp: true };
  show(field);
  if (field.status === "partial") await finish(field);
  if (field === shown) await Promise.all([loadImage(), loadMap()]);
}

export async function loadMap(model) {
  const turn = ++latestMap;
  const map = await getPacket("map", { field: shown.id, model });
  if (turn !== latestMap) return;
  Object.assign(shown, { model, seconds: null });
  clearSpectrum(); // its class means were the last model's
  setMap(map.legend ? map : null);
}

async function loadImage() {
  const turn = ++latestImage, choice = $("show").value;
  band = Math.min(Math.max(band, 0), shown.takenNm.length - 1);
  $("band").textContent = `${shown.takenNm[band]} nm`;
  refresh();
  try {
    const image = await getPacket("image", { field: shown.id, show: choice === "band" ? band : choice });
    if (turn !== latestImage) return;
    stage.paintImage(image);
    painted = choice;
  } catch (error) {
    if (turn === latestImage) {
      $("show").value = painted; // the menu names what is on screen
      refresh();
    }
    throw error;
  }
}

function stepBand(step) {
  if (!recorded()) return;
  $("show").value = "band";
  band += step;
  return loadImage();
}

$("show").onchange = () => loadImage();
$("shorter").onclick = () => stepBand(-1);
$("longer").onclick = () => stepBand(1);

stage.pointer.click = async ([x, y]) => {
  if (!recorded()) return;
  const field = shown, model = field.map?.model.name;
  const spectrum = await get("spectrum", { field: field.id, x: Math.floor(x), y: Math.floor(y), model });
  if (field !== shown) return;
  $("spot").setAttribute("cx", x);
  $("spot").setAttribute("cy", y);
  $("spot").toggleAttribute("hidden", false);
  showSpectrum(spectrum);
};

$("export").onclick = async () => {
  const { id, model, simulated } = shown;
  const zip = await (await request("export", { field: id, model })).blob();
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(zip) });
  link.download = `${simulated ? "simulated-" : ""}${id}.zip`;
  link.click();
  URL.revokeObjectURL(link.href);
};

showSpectrum(null);
