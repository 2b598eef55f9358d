// The image with the map over it: painting, pan, zoom and the scale bar.

import { $, press, pressed } from "./dom.js";

const stage = $("stage"), world = $("world");
const camera = { x: 0, y: 0, zoom: 1, fitted: true };
let rows = 0, columns = 0, pixelSizeUm = null;

// What a drag or a click does is decided elsewhere. `drag` may return a gesture to use for panning.
export const pointer = { click: () => {}, drag: () => null, zoom: () => {} };

export function clear(shape, sizeUm) {
  const resized = shape[0] !== rows || shape[1] !== columns;
  [rows, columns] = shape;
  pixelSizeUm = sizeUm;
  $("image").width = $("map").width = 0;
  $("empty").hidden = true;
  Object.assign(world.style, { width: `${columns}px`, height: `${rows}px` });
  if (resized) fit();
  else place();
}

// Opaque pixels, as a little-endian machine stores them.
const word = ([r, g, b], alpha = 255) => (alpha << 24) | (b << 16) | (g << 8) | r;
const buffers = new WeakMap();

function paint(canvas, [height, width], fill) {
  let data = buffers.get(canvas);
  if (data?.width !== width || data.height !== height) buffers.set(canvas, (data = new ImageData(width, height)));
  fill(new Int32Array(data.data.buffer));
  Object.assign(canvas, { width, height });
  canvas.getContext("2d").putImageData(data, 0, 0);
}

export function paintImage({ size, pixels }) {
  const [stride, next] = size.length === 3 ? [size[2], 1] : [1, 0];
  paint($("image"), size, (out) => {
    for (let i = 0, j = 0; i < out.length; i++, j += stride) {
      out[i] = (255 << 24) | (pixels[j + 2 * next] << 16) | (pixels[j + next] << 8) | pixels[j];
    }
  });
}

const CLEAR = ["glass", "unclassified"], CHEQUERED = ["unfamiliar", "out of focus", "failed"];

// A provisional map is striped.
export function paintMap({ size, pixels, legend, final }) {
  const [height, width] = size;
  const shift = Math.max(1, Math.round(Math.log2(width / 128)));
  const looks = new Int32Array(4 * legend.length); // by entry, stripe and chequer
  legend.forEach(({ name, colour, status }, i) => {
    for (let pattern = 0; pattern < 4; pattern++) {
      const clear = status ? CLEAR.includes(name) : !final && pattern & 2;
      const light = status && CHEQUERED.includes(name) && pattern & 1;
      looks[4 * i + pattern] = clear ? 0 : word(light ? [235, 235, 235] : colour);
    }
  });
  paint($("map"), size, (out) => {
    for (let y = 0, i = 0; y < height; y++) {
      for (let x = 0; x < width; x++, i++) {
        out[i] = looks[4 * pixels[i] + (((x + y) >> shift) & 2) + (((x ^ y) >> shift) & 1)];
      }
    }
  });
}

// Whether the screen could show more of the field than has been painted.
export const coarse = () => $("image").width < columns && columns * camera.zoom * devicePixelRatio > $("image").width;

export const clearMap = () => ($("map").width = 0);

function fit() {
  if (!rows) return;
  const zoom = Math.min(stage.clientWidth / columns, stage.clientHeight / rows);
  const x = (stage.clientWidth - zoom * columns) / 2, y = (stage.clientHeight - zoom * rows) / 2;
  Object.assign(camera, { x, y, zoom, fitted: true });
  place();
}

function place() {
  const { x, y, zoom } = camera;
  world.style.transform = `translate(${x}px, ${y}px) scale(${zoom})`;
  world.style.setProperty("--zoom", zoom);
  world.classList.toggle("close", zoom > 4);
  const perPixel = (pixelSizeUm ?? 1) / zoom, decade = 10 ** Math.floor(Math.log10(130 * perPixel));
  const length = decade * [5, 2, 1].find((m) => m * decade <= 130 * perPixel);
  $("scale").hidden = false;
  $("scale").firstElementChild.textContent = `${+length.toPrecision(1)} ${pixelSizeUm ? "µm" : "pixels"}`;
  $("scale").lastElementChild.style.width = `${length / perPixel}px`;
}

function inField(event) {
  const box = stage.getBoundingClientRect();
  return [(event.clientX - box.x - camera.x) / camera.zoom, (event.clientY - box.y - camera.y) / camera.zoom];
}

const clamped = ([x, y]) => [Math.min(Math.max(x, 0), columns), Math.min(Math.max(y, 0), rows)];

stage.addEventListener("wheel", (event) => {
  event.preventDefault();
  if (!rows) return;
  const [x, y] = inField(event), notches = event.deltaY / (event.deltaMode ? 3 : 100);
  const zoom = Math.min(Math.max(camera.zoom * 1.25 ** -notches, 100 / columns), 40);
  camera.x += x * (camera.zoom - zoom);
  camera.y += y * (camera.zoom - zoom);
  Object.assign(camera, { zoom, fitted: false });
  place();
  pointer.zoom();
}, { passive: false });

stage.onpointerdown = (down) => {
  if (down.button > 1 || !rows || down.target.closest(".card, #gone")) return;
  const gesture = down.button === 0 && !down.shiftKey && pointer.drag(clamped(inField(down)));
  const start = { ...camera };
  let moved = false;
  stage.setPointerCapture(down.pointerId);
  stage.onpointermove = (event) => {
    const dx = event.clientX - down.clientX, dy = event.clientY - down.clientY;
    if (!(moved ||= Math.hypot(dx, dy) > 3)) return;
    if (gesture) return gesture.move(clamped(inField(event)));
    Object.assign(camera, { x: start.x + dx, y: start.y + dy, fitted: false });
    place();
  };
  stage.onlostpointercapture = () => {
    stage.onpointermove = null;
    const at = inField(down);
    if (gesture) gesture.end();
    else if (!moved && String(at) === String(clamped(at))) pointer.click(at);
  };
};

function showMap(on) {
  press("flick", on);
  $("map").style.opacity = on ? $("opacity").value : 0;
}

$("flick").onclick = () => showMap(!pressed("flick"));
$("opacity").oninput = () => showMap(true);
$("fit").onclick = fit;
new ResizeObserver(() => camera.fitted && fit()).observe(stage);
showMap(true);
