// Drawing labelled regions on a recorded field. Every change is saved at once.

import { $, complain, press, pressed, shape } from "./dom.js";
import { changes, recorded, shown } from "./field.js";
import { get, post } from "./server.js";
import { pointer } from "./stage.js";

let owner = null, regions = [], history = [];
let work = Promise.resolve();

// One request at a time, so that each change builds on the last.
const inTurn = (task) => (work = work.then(task).catch((error) => complain(error.message)));

function render() {
  const marks = regions.flatMap((region) => {
    const outline = shape("polygon", { points: region.points.join(" ") });
    outline.oncontextmenu = (event) => {
      event.preventDefault();
      change((now) => now.filter((other) => other !== region));
    };
    const [x, y] = [0, 1].map((axis) => region.points.reduce((sum, p) => sum + p[axis], 0) / region.points.length);
    return [outline, shape("text", { x, y }, region.label)];
  });
  $("regions").replaceChildren(...marks);
  $("drawn").textContent = `${regions.length} region${regions.length === 1 ? "" : "s"}`;
  $("undo").disabled = !history.length;
  $("draw").disabled = shown?.status !== "complete";
  if ($("draw").disabled) press("draw", false);
  $("stage").classList.toggle("drawing", pressed("draw"));
}

export function reloadRegions(field) {
  inTurn(async () => {
    if (field !== owner) return;
    const saved = await get("regions", { field });
    if (field !== owner || JSON.stringify(saved) === JSON.stringify(regions)) return;
    [regions, history] = [saved, []]; // another tab's change is not ours to undo
    render();
  });
}

function change(edit, { field = owner, undoing = false } = {}) {
  inTurn(async () => {
    const before = field === owner ? regions : await get("regions", { field }), after = edit(before);
    if (!after) return;
    await post("regions", { field }, { regions: after, instead_of: before });
    if (field !== owner) return;
    [regions, history] = [after, undoing ? history.slice(0, -1) : [...history, before]];
    render();
  });
}

changes.addEventListener("field", () => {
  const field = recorded() ? shown.id : null;
  if (field !== owner) [owner, regions, history] = [field, [], []];
  render();
  if (field) reloadRegions(field);
});

pointer.drag = (first) => {
  if (!pressed("draw")) return null;
  const round = (point) => point.map((value) => Math.round(10 * value) / 10);
  const field = owner; // another may be on screen by the time the stroke ends
  const points = [round(first)], label = $("label").value.trim();
  return {
    move(point) {
      points.push(round(point));
      $("stroke").setAttribute("points", points.join(" "));
    },
    end() {
      $("stroke").setAttribute("points", "");
      if (!label) complain("Type a label first, such as cancer.");
      else if (points.length > 2) change((now) => [...now, { label, points }], { field });
    },
  };
};

$("draw").onclick = () => {
  press("draw", !pressed("draw"));
  render();
};
$("undo").onclick = () => {
  const field = owner;
  change(() => field === owner && history.at(-1), { undoing: true });
};
render();
