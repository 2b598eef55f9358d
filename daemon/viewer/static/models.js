// Choosing, trying and training models.

import { $, complain, make } from "./dom.js";
import { loadMap } from "./field.js";
import { address, command, get, post } from "./server.js";

const NONE = { name: "", verdict: "Fields are recorded without a map." };
let listed = [], inUse = NONE;

function render(chosen = $("models").value) {
  // The model in use may have lost its file.
  const all = [NONE, ...(inUse.name && !listed.some((m) => m.name === inUse.name) ? [inUse] : []), ...listed];
  const title = ({ name }) => (name || "No model") + (name === inUse.name ? " (in use)" : "");
  $("models").replaceChildren(...all.map((model) => make("option", { value: model.name }, title(model))));
  const model = all.find(({ name }) => name === chosen) ?? inUse;
  $("models").value = model.name;
  $("verdict").textContent = model.verdict;
  $("use").disabled = model.name === inUse.name;
  $("report").hidden = !model.report;
  $("report").href = address("report", { model: model.name });
}

export function modelInUse(model) {
  inUse = model ?? NONE;
  render(inUse.name);
}

export async function reloadModels(chosen) {
  listed = await get("models");
  render(chosen);
}

export function showTraining({ running, step, share, model, summary, error }) {
  $("train").disabled = running;
  $("training").hidden = !running;
  $("training").value = share ?? 0;
  $("taught").textContent = running ? `${step}…` : model ? `Trained ${model}. ${summary}` : (error ?? "");
}

export function trainingEvent(event) {
  showTraining(event);
  if (event.error) complain(event.error);
  if (event.model) return reloadModels(event.model);
}

$("models").onchange = () => render();
$("models").onpointerenter = () => document.activeElement !== $("models") && reloadModels();
$("use").onclick = () => command("use-model", { model: $("models").value || null });
$("reclassify").onclick = () => {
  $("reclassify").textContent = "Mapping…"; // a backbone takes seconds to load
  return loadMap($("models").value || null).finally(() => ($("reclassify").textContent = "Reclassify"));
};
$("train").onclick = () => {
  complain("");
  return post("training", { name: $("name").value }, {});
};
