// The strip of earlier fields.

import { $, make } from "./dom.js";
import { changes, shown } from "./field.js";
import { address, get } from "./server.js";

const PAGE = 40, REFRESH_MS = 3000;
const fetched = new Set(); // thumbnails, which the browser then keeps
let turn = 0, refresh = null;

export const gallery = { open: () => {} };

function tile(field, cheaply) {
  const whole = field.status === "complete", time = new Date(field.started);
  const name = field.specimen || field.patient || time.toLocaleTimeString();
  const src = address("thumbnail", { field: field.id, status: field.status });
  if (!cheaply) fetched.add(src);
  const button = make(
    "button",
    { className: whole ? "" : "failed", onclick: () => gallery.open(field) },
    fetched.has(src) ? make("img", { loading: "lazy", alt: "", src }) : make("div", {}),
    make("span", {}, whole ? `${field.annotated ? "✎ " : ""}${name}` : field.status),
  );
  button.title = [field.specimen, field.patient, time.toLocaleString(), field.reason].filter(Boolean).join("\n");
  button.dataset.field = field.id;
  return button;
}

function mark() {
  for (const button of $("fields").children) button.setAttribute("aria-current", button.dataset.field === shown?.id);
}

export async function reloadGallery(before, cheaply = false) {
  clearTimeout(refresh);
  refresh = null;
  const mine = ++turn;
  const fields = await get("fields", { before });
  if (mine !== turn) return;
  if (before) $("fields").lastElementChild.remove();
  else $("fields").replaceChildren();
  $("fields").append(...fields.map((field) => tile(field, cheaply)));
  const older = () => reloadGallery(fields.at(-1).id);
  if (fields.length === PAGE) $("fields").append(make("button", { onclick: older }, "Older"));
  mark();
}

// During a run of fields: seldom, and with no new thumbnails, which would slow the acquisition.
export function refreshGallerySoon() {
  const showsOlder = $("fields").querySelectorAll("[data-field]").length > PAGE; // they would be lost
  if (!showsOlder) refresh ??= setTimeout(() => reloadGallery(null, true), REFRESH_MS);
}

changes.addEventListener("field", mark);
