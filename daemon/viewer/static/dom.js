// Small helpers for the page. Text always goes in as text, never as markup.

export const $ = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function shape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

export const pressed = (id) => $(id).getAttribute("aria-pressed") === "true";
export const press = (id, on) => $(id).setAttribute("aria-pressed", on);
export const rgb = (colour) => `rgb(${colour.join(" ")})`;

export function complain(message) {
  $("problem").hidden = !message;
  $("problem").firstElementChild.textContent = message;
}

$("problem").lastElementChild.onclick = () => complain("");
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  if ($("gone").hidden) complain(event.reason.message);
});

// A button's data-key is its shortcut.
const keyed = [...document.querySelectorAll("[data-key]")];
for (const button of keyed) {
  const key = button.dataset.key.replace("Escape", "Esc");
  if (button.ariaLabel) button.title = `${button.ariaLabel} (${key})`;
  else button.append(make("kbd", {}, key.length > 1 ? key : key.toUpperCase()));
}
addEventListener("keydown", (event) => {
  // A text box keeps every key but Esc. A menu or slider keeps those that would move the stage.
  const moves = /^(Arrow|Page)/.test(event.key);
  if (event.target.matches("input:not([type])") && event.key !== "Escape") return;
  if (moves && event.target.matches("select, [type=range]")) return;
  const chord = event.altKey || ((event.ctrlKey || event.metaKey) && event.key !== "z");
  const bracket = "[]".includes(event.key); // many keyboards need Alt for these
  if (chord && !(bracket && event.altKey)) return;
  const button = keyed.find((b) => b.dataset.key.toLowerCase() === event.key.toLowerCase());
  if (!button) return;
  event.preventDefault();
  if (!event.repeat || moves || bracket) button.click();
});
