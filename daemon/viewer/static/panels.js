// The right-hand panels: areas, bands and the spectrum. They draw what they are given.

import { $, make, rgb, shape } from "./dom.js";

export function showLegend(map, pixelSizeUm) {
  const { legend = [], counts } = map ?? {};
  const tissue = legend.reduce((sum, entry, i) => sum + (entry.status ? 0 : counts[i]), 0);
  const rows = legend.map(({ name, colour, status }, i) => {
    const swatch = make("i", { className: status ? name.replaceAll(" ", "-") : "" });
    swatch.style.backgroundColor = rgb(colour);
    const area = pixelSizeUm ? `${((counts[i] * pixelSizeUm ** 2) / 1e6).toFixed(3)} mm²` : `${counts[i]} px`;
    const share = status || !tissue ? "" : `${((100 * counts[i]) / tissue).toFixed(1)}%`;
    const cells = [make("td", {}, swatch, name), make("td", { title: "of the tissue" }, share), make("td", {}, area)];
    return make("tr", { className: status ? "status" : "" }, ...cells);
  });
  $("legend").replaceChildren(...rows);
  $("maker").textContent = map?.model ? `By ${map.model.name}. ${map.model.verdict}` : "No map.";
}

// Tall bars are the bands that the model needs.
export function showBands(gridNm, takenNm, neededNm, secondsToMap) {
  const among = (list, nm) => list.some((other) => Math.abs(other - nm) <= 0.5);
  const bars = gridNm.map((nm) => {
    const bar = make("i", { title: `${nm} nm`, className: among(neededNm, nm) ? "needed" : "" });
    const hue = Math.min(Math.max((650 - nm) * 1.2, 0), 275);
    if (among(takenNm, nm)) bar.style.background = `hsl(${hue} 70% 58%)`;
    return bar;
  });
  $("bands").replaceChildren(...bars);
  const timing = secondsToMap == null ? "" : ` · map in ${secondsToMap.toFixed(2)} s`;
  $("timing").textContent = `${takenNm.length} of ${gridNm.length}${timing}`;
}

export function showSpectrum(spectrum) {
  $("key").textContent = !spectrum
    ? "Click in a finished field."
    : `Optical density here (white)${spectrum.model ? ", the class means, and the model's bands (shaded)" : ""}.`;
  $("spectrum").toggleAttribute("hidden", !spectrum);
  if (!spectrum) return;
  const { model } = spectrum, means = model?.means ?? [];
  const allNm = [...spectrum.wavelengths_nm, ...(model?.wavelengths_nm ?? [])];
  const low = Math.min(...allNm) - 5, high = Math.max(...allNm) + 5;
  const top = Math.ceil(5 * Math.max(0.2, ...spectrum.od, ...means.flatMap((m) => m.od))) / 5;
  const x = (nm) => 24 + (252 * (nm - low)) / (high - low), y = (od) => 124 - (118 * Math.max(od, 0)) / top;
  const points = (grid, od) => grid.flatMap((nm, i) => (od[i] == null ? [] : [[x(nm), y(od[i])]]));

  const marks = [];
  for (const band of model?.bands ?? []) {
    const width = 252 / model.wavelengths_nm.length;
    marks.push(shape("rect", { x: x(model.wavelengths_nm[band]) - width / 2, y: 6, width, height: 118 }));
  }
  for (const od of [0, top / 2, top]) {
    marks.push(shape("line", { x1: 24, x2: 276, y1: y(od), y2: y(od) }));
    marks.push(shape("text", { x: 10, y: y(od) + 3 }, od.toFixed(1)));
  }
  const step = high - low > 600 ? 200 : 100;
  for (let nm = Math.ceil(low / step) * step; nm < high; nm += step) {
    marks.push(shape("text", { x: x(nm), y: 137 }, `${nm} nm`));
  }
  for (const { od, colour } of means) {
    marks.push(shape("polyline", { points: points(model.wavelengths_nm, od).join(" "), stroke: rgb(colour) }));
  }
  const here = points(spectrum.wavelengths_nm, spectrum.od);
  marks.push(shape("polyline", { points: here.join(" "), stroke: "#fff" }));
  marks.push(...here.map(([cx, cy]) => shape("circle", { cx, cy, r: 1.6, fill: "#fff" })));
  $("spectrum").replaceChildren(...marks);
}
