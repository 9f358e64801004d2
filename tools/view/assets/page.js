// Pan, zoom, folds, search and the panel. Text from the model reaches the page only through `textContent`.
const byId = (id) => document.getElementById(id);
const scene = JSON.parse(byId("data").textContent);
const [canvas, world, panel, search] = ["canvas", "world", "panel", "search"].map(byId);
const picture = new Picture(scene.items, world);
const boxes = scene.items.filter((item) => item.sources);
const folds = scene.items.filter((item) => item.title !== undefined);
for (const box of boxes) box.readers = [];
for (const box of boxes) for (const source of box.sources) boxes[source].readers.push(box);
let selected = null;
let hits = [];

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
const fittingScale = () => Math.min(freeWidth() / picture.width, canvas.clientHeight / picture.height, 1);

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

const fit = () => look(picture.width / 2, picture.height / 2, fittingScale());

// A mark on a box that is folded away goes on its fold.
function highlight() {
  for (const element of world.querySelectorAll(".selected, .hit")) element.classList.remove("selected", "hit");
  for (const id of hits) picture.shown(boxes[id]).shape.classList.add("hit");
  if (selected === null) return;
  const { id, shape } = picture.shown(boxes[selected]);
  for (const element of [shape, ...world.querySelectorAll(`[data-from="${id}"], [data-to="${id}"]`)]) element.classList.add("selected");
}

// Folds. One that opens keeps the middle of its top where it was, and one that closes keeps its title there.
function toggle(fold) {
  const before = fold.place;
  fold.closed = !fold.closed;
  picture.draw();
  highlight();
  const shift = (place) => place.x + (fold.closed ? 0 : place.width / 2);
  pan((shift(before) - shift(fold.place)) * camera.scale, (before.y - fold.place.y) * camera.scale);
}

// A graph too large to read as a whole opens at its top.
function start() {
  picture.draw();
  highlight();
  if (fittingScale() > 0.5) return fit();
  const scale = Math.min(Math.max(freeWidth() / picture.width, 0.7), 1);
  const top = scene.items.filter((item) => item.place && !item.level).reduce((a, b) => (b.place.y < a.place.y ? b : a));
  const x = picture.width * scale <= freeWidth() + 1 ? picture.width / 2 : top.place.x + top.place.width / 2;
  look(x, canvas.clientHeight / 2 / scale, scale);
}

// A fold that holds nearly everything stays open, or there would be nothing to see.
function foldAll(closed) {
  const size = (item) => item.items?.reduce((sum, id) => sum + size(scene.items[id]), 0) ?? 1;
  for (const fold of folds) fold.closed = closed && size(fold) < 0.7 * boxes.length;
  start();
}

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
    else add(add(list, "dt"), "button", name || boxes[link].op).onclick = () => goTo(link);
    add(list, "dd", text);
  }
}

function select(id) {
  selected = id;
  highlight();
  panel.replaceChildren();
  panel.hidden = id === null;
  if (id === null) return;
  const box = boxes[id];
  add(panel, "h2", box.op);
  for (const line of [box.nodeName, box.scope && `in ${box.scope}`, ...box.notes]) if (line) add(panel, "p", line);
  addRows("Attributes", box.attributes);
  addRows("Inputs", box.inputs);
  addRows("Outputs", box.outputs);
  addRows("Read by", box.readers.map((reader) => [reader.op, reader.name, reader.id]));
}

function goTo(id) {
  if (!boxes[id].place) {
    for (let fold = boxes[id].parent; fold; fold = fold.parent) fold.closed = false;
    picture.draw();
  }
  select(id);
  const { x, y, width, height } = boxes[id].place;
  look(x + width / 2, y + height / 2, camera.scale < 0.6 ? 1 : camera.scale);
}

// Search. "tag:NAME" finds exactly the boxes with that mark; otherwise whole names come first.
const words = boxes.map((box) => {
  const constants = box.inputs.filter((row) => row[2] === undefined);
  const names = [...box.outputs, ...constants].map((row) => row[0]);
  return [box.op, box.nodeName, ...names, ...box.tags].map((word) => word.toLowerCase());
});
let place = 0;

function matching(text) {
  const ids = [...boxes.keys()];
  if (text.startsWith("tag:")) return ids.filter((id) => boxes[id].tags.includes(text.slice(4)));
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
  hits = matching(search.value);
  highlight();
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
  const shape = event.target.closest(".box, .fold, .frame-title");
  press = { item: shape && scene.items[shape.dataset.item ?? shape.id.slice(1)], travel: 0 };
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
  if (!pointers.delete(event.pointerId) || press.travel >= 5) return;
  if (press.item?.items) toggle(press.item);
  else select(press.item?.id ?? null);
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
  "[": () => foldAll(true),
  "]": () => foldAll(false),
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
byId("fold").onclick = keys["["];
byId("unfold").onclick = keys["]"];
byId("fold").hidden = byId("unfold").hidden = folds.length === 0;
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

start();
const centre = world.querySelector(".centre");
if (centre && fittingScale() <= 0.5) goTo(Number(centre.id.slice(1)));
