// Pan, zoom, search and the panel. Text from the model reaches the page only through `textContent`.
"use strict";
const byId = (id) => document.getElementById(id);
const scene = JSON.parse(byId("data").textContent);
const [canvas, world, panel, search] = ["canvas", "world", "panel", "search"].map(byId);
const shapes = scene.boxes.map((_, id) => byId(`b${id}`));
const edges = scene.boxes.map(() => []);
for (const edge of world.querySelectorAll(".edge")) {
  edges[edge.dataset.from].push(edge);
  edges[edge.dataset.to].push(edge);
}

// The camera: a point p of the graph appears at p * scale + (x, y).
const camera = { x: 0, y: 0, scale: 1 };

function redraw() {
  world.setAttribute("transform", `translate(${camera.x} ${camera.y}) scale(${camera.scale})`);
  world.classList.toggle("far", camera.scale < 0.3);
}

function pan(dx, dy) {
  camera.x += dx;
  camera.y += dy;
  redraw();
}

const freeWidth = () => canvas.clientWidth - panel.offsetWidth;
const fittingScale = () => Math.min(freeWidth() / scene.width, canvas.clientHeight / scene.height, 1);

function look(x, y, scale) {
  Object.assign(camera, { x: freeWidth() / 2 - x * scale, y: canvas.clientHeight / 2 - y * scale, scale });
  redraw();
}

function zoom(factor, x = freeWidth() / 2, y = canvas.clientHeight / 2) {
  const scale = Math.min(Math.max(camera.scale * factor, fittingScale() / 2), 4);
  const ratio = scale / camera.scale;
  camera.scale = scale;
  pan((x - camera.x) * (1 - ratio), (y - camera.y) * (1 - ratio));
}

const fit = () => look(scene.width / 2, scene.height / 2, fittingScale());

// The panel.
function add(parent, tag, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

function addRows(heading, rows) {
  if (rows.length === 0) return;
  add(panel, "h3", heading);
  const list = add(panel, "dl");
  for (const [name, text, link] of rows) {
    if (link === undefined) add(list, "dt", name || "(no name)");
    else add(add(list, "dt"), "button", name || scene.boxes[link].op).onclick = () => goTo(link);
    add(list, "dd", text);
  }
}

function select(id) {
  for (const element of world.querySelectorAll(".selected")) element.classList.remove("selected");
  panel.replaceChildren();
  panel.hidden = id === null;
  if (id === null) return;
  for (const element of [shapes[id], ...edges[id]]) element.classList.add("selected");
  const box = scene.boxes[id];
  add(panel, "h2", box.op);
  for (const line of [box.node, box.scope && `in ${box.scope}`, ...box.notes]) if (line) add(panel, "p", line);
  const readers = edges[id].map((edge) => Number(edge.dataset.to)).filter((to) => to !== id);
  addRows("Attributes", box.attributes);
  addRows("Inputs", box.inputs);
  addRows("Outputs", box.outputs);
  addRows("Read by", readers.map((to) => [scene.boxes[to].op, scene.boxes[to].name, to]));
}

function goTo(id) {
  select(id);
  look(scene.boxes[id].x, scene.boxes[id].y, camera.scale < 0.6 ? 1 : camera.scale);
}

// Search. "tag:NAME" finds exactly the boxes with that mark; otherwise whole names come first.
const words = scene.boxes.map((box) => {
  const constants = box.inputs.filter((row) => row[2] === undefined);
  const names = [...box.outputs, ...constants].map((row) => row[0]);
  return [box.op, box.node, ...names, ...box.tags].map((word) => word.toLowerCase());
});
let hits = [];
let place = 0;

function matching(text) {
  const ids = [...scene.boxes.keys()];
  if (text.startsWith("tag:")) return ids.filter((id) => scene.boxes[id].tags.includes(text.slice(4)));
  const query = text.trim().toLowerCase();
  const found = ids.filter((id) => query && words[id].some((word) => word.includes(query)));
  return found.sort((a, b) => words[b].includes(query) - words[a].includes(query));
}

function step(by) {
  if (hits.length === 0) {
    byId("count").textContent = search.value ? "none" : "";
    return;
  }
  place = (place + by + hits.length) % hits.length;
  byId("count").textContent = `${place + 1} of ${hits.length}`;
  goTo(hits[place]);
}

function find() {
  for (const id of hits) shapes[id].classList.remove("hit");
  hits = matching(search.value);
  for (const id of hits) shapes[id].classList.add("hit");
  place = 0;
  step(0);
}

search.oninput = find;
for (const key of scene.legend) {
  const button = add(byId("legend"), key.tag ? "button" : "span", key.text);
  button.className = key.style;
  if (!key.tag) continue;
  button.onclick = () => {
    if (search.value === `tag:${key.tag}`) return step(1);
    search.value = `tag:${key.tag}`;
    find();
  };
}

// Pointers: one drags or clicks, two pinch.
const pointers = new Map();
let press = null;

function local(event) {
  const bounds = canvas.getBoundingClientRect();
  return [event.clientX - bounds.left, event.clientY - bounds.top];
}

canvas.onpointerdown = (event) => {
  if (event.button !== 0) return;
  pointers.set(event.pointerId, local(event));
  press = { box: event.target.closest(".box"), travel: 0 };
  canvas.setPointerCapture(event.pointerId);
};
canvas.onpointermove = (event) => {
  if (!pointers.has(event.pointerId)) return;
  const [x0, y0] = pointers.get(event.pointerId);
  const [x, y] = local(event);
  pointers.set(event.pointerId, [x, y]);
  press.travel += Math.hypot(x - x0, y - y0);
  const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
  if (!other) return pan(x - x0, y - y0);
  const span = (a, b) => Math.hypot(a - other[0], b - other[1]) + 1;
  zoom(span(x, y) / span(x0, y0), ...other);
};
canvas.onpointerup = (event) => {
  if (pointers.delete(event.pointerId) && press.travel < 5) select(press.box ? Number(press.box.id.slice(1)) : null);
};
canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  const delta = (event.deltaY || event.deltaX) * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
  if (event.shiftKey) pan(0, -delta);
  else zoom(Math.exp(-delta / 400), ...local(event));
}, { passive: false });

const keys = {
  "/": () => search.select(),
  "+": () => zoom(1.4),
  "=": () => zoom(1.4),
  "-": () => zoom(1 / 1.4),
  0: fit,
  ArrowLeft: () => pan(120, 0),
  ArrowRight: () => pan(-120, 0),
  ArrowUp: () => pan(0, 120),
  ArrowDown: () => pan(0, -120),
  PageUp: () => pan(0, canvas.clientHeight * 0.8),
  PageDown: () => pan(0, -canvas.clientHeight * 0.8),
  Escape: () => select(null),
};
byId("zoom-in").onclick = keys["+"];
byId("zoom-out").onclick = keys["-"];
byId("fit").onclick = fit;
document.onkeydown = (event) => {
  if (event.target === search) {
    if (event.key === "Enter") step(event.shiftKey ? -1 : 1);
    if (event.key === "Escape") {
      event.preventDefault(); // which would clear the text, but not its results
      search.blur();
    }
  } else if (Object.hasOwn(keys, event.key) && !event.ctrlKey && !event.metaKey && !event.altKey) {
    event.preventDefault();
    keys[event.key]();
  }
};

// A graph too large to read as a whole opens at its first input.
if (fittingScale() > 0.5) fit();
else look(scene.boxes[0].x, scene.boxes[0].y + canvas.clientHeight / 2 - 60, 1);
