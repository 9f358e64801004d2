// Draws items, which are boxes and folds, into an SVG group. Each open fold is laid out by itself, with a port on its
// border for each value that crosses it, and then counts as one large node of the fold around it.
"use strict";
const FRAME_SIDE = 16, FRAME_TITLE = 24, MARGIN = 16;

function addShape(parent, tag, attributes, text = "") {
  const shape = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  shape.textContent = text;
  return shape;
}

function pathThrough(points) {
  const steps = points.map(([x, y], index) => {
    if (index === 0) return `M${x},${y}`;
    const [x0, y0] = points[index - 1];
    return y === y0 ? "" : Math.abs(x - x0) < 0.5 ? `V${y}` : `C${x0},${(y0 + y) / 2} ${x},${(y0 + y) / 2} ${x},${y}`;
  });
  return steps.join("");
}

class Picture {
  // The last item is the whole. `world` holds a shape for each of the others.
  constructor(items, world) {
    Object.assign(this, { items, root: items.at(-1) });
    const shapes = [...world.children];
    items.forEach((item, id) => {
      Object.assign(item, { id, shape: shapes[id] });
      for (const inner of item.items ?? []) items[inner].parent = item;
    });
    [this.frames, this.edges, this.titles] = [0, 1, 2].map(() => addShape(world, "g", {}));
    world.prepend(this.frames, this.edges);
  }

  // What stands for the item: itself, or the outermost closed fold around it.
  shown(item) {
    for (let fold = item.parent; fold; fold = fold.parent) if (fold.closed) item = fold;
    return item;
  }

  isOpen(item) {
    return item.items !== undefined && !item.closed;
  }

  // Sets `place`, { x, y, width, height }, of each item that is shown, and of the root.
  draw() {
    for (const layer of [this.frames, this.edges, this.titles]) layer.replaceChildren();
    for (const item of this.items) {
      item.place = null;
      item.node = { width: item.width, height: item.height };
      item.level = this.isOpen(item) ? { nets: new Map(), top: new Map(), bottom: new Map() } : null;
    }
    const edges = this.findEdges();
    this.measure(this.root);
    this.place(this.root, MARGIN, MARGIN);
    for (const { shape, place, level } of this.items) {
      shape?.setAttribute("display", place && !level ? "inline" : "none");
      if (place && !level) shape.setAttribute("transform", `translate(${place.x} ${place.y})`);
    }
    for (const edge of edges) this.drawEdge(edge);
    this.width = this.root.place.width + 2 * MARGIN;
    this.height = this.root.place.height + 2 * MARGIN;
  }

  findEdges() {
    const edges = new Map();
    for (const box of this.items) {
      for (const source of box.sources ?? []) {
        const [from, to] = [this.shown(this.items[source]), this.shown(box)];
        const key = from.id * this.items.length + to.id;
        if (from !== to && !edges.has(key)) edges.set(key, { from, to, hops: this.hops(from, to) });
      }
    }
    return edges.values();
  }

  // The parts of an edge: out of the folds around `from`, across, and into those around `to`.
  hops(from, to) {
    const chain = (item) => (item.parent ? [...chain(item.parent), item] : [item]);
    const [up, down] = [chain(from), chain(to)];
    const fork = up.findIndex((item, depth) => item !== down[depth]);
    const port = (fold, side) => {
      if (!fold.level[side].has(from)) fold.level[side].set(from, { width: 0, height: 0, side });
      return fold.level[side].get(from);
    };
    const end = (item, side) => ({ node: item.node, port: item.level ? port(item, side) : null });
    const hop = (fold, tail, head) => {
      const { nets } = fold.level;
      if (!nets.has(from)) nets.set(from, { from: tail.node, port: tail.port, byNode: new Map() });
      const { byNode } = nets.get(from);
      if (!byNode.has(head.node)) byNode.set(head.node, { to: head.node, port: head.port, fold });
      return byNode.get(head.node);
    };
    return [
      ...up.slice(fork + 1).reverse().map((item) => hop(item.parent, end(item, "bottom"), { node: port(item.parent, "bottom") })),
      hop(up[fork - 1], end(up[fork], "bottom"), end(down[fork], "top")),
      ...down.slice(fork + 1).map((item) => hop(item.parent, { node: port(item.parent, "top") }, end(item, "top"))),
    ];
  }

  // From the inside out: gives the fold's node its size, and its ports their offsets.
  measure(fold) {
    const { level } = fold;
    const inner = fold.items.map((id) => this.items[id]);
    for (const item of inner) if (item.level) this.measure(item);
    const nets = [...level.nets.values()];
    for (const net of nets) net.sinks = [...net.byNode.values()];
    for (const end of nets.flatMap((net) => [net, ...net.sinks])) end.offset = end.port?.offset;
    const size = layOut([...level.top.values(), ...inner.map((item) => item.node), ...level.bottom.values()], nets);
    const isRoot = fold === this.root;
    const width = isRoot ? size.width : Math.max(size.width, 8 * fold.title.length + 24) + 2 * FRAME_SIDE;
    level.inset = [(width - size.width) / 2, isRoot ? 0 : level.top.size > 0 ? FRAME_TITLE / 2 : FRAME_TITLE + 6];
    Object.assign(fold.node, { width, height: size.height + level.inset[1] + (isRoot || level.bottom.size > 0 ? 0 : FRAME_SIDE) });
    for (const port of [...level.top.values(), ...level.bottom.values()]) port.offset = port.x + level.inset[0] - width / 2;
  }

  place(item, x, y) {
    const { width, height } = item.node;
    item.place = { x, y, width, height };
    if (!item.level) return;
    if (item !== this.root) {
      addShape(this.frames, "rect", { class: "frame", x, y, width, height, rx: 8 });
      const title = addShape(this.titles, "text", { class: "frame-title", x: x + 8, y: y + 17 }, `− ${item.title}`);
      title.dataset.item = item.id;
    }
    item.level.origin = [x + item.level.inset[0], y + item.level.inset[1]];
    for (const id of item.items) {
      const { node } = this.items[id];
      this.place(this.items[id], item.level.origin[0] + node.x - node.width / 2, item.level.origin[1] + node.y);
    }
  }

  drawEdge({ from, to, hops }) {
    const isWhole = hops.every((hop) => hop.points);
    const { x, y } = to.place;
    const points = !isWhole
      ? [[x - 10, y - 24], [x + 14, y]]
      : hops.flatMap(({ points, fold }) => points.map(([x, y]) => [x + fold.level.origin[0], y + fold.level.origin[1]]));
    const isRemoved = to.shape.classList.contains("removed") || from.shape.classList.contains("removed");
    addShape(this.edges, "path", {
      class: `edge${isWhole ? "" : " direct"}${isRemoved ? " removed" : ""}`,
      d: pathThrough(points.map((point) => point.map((value) => Math.round(value * 10) / 10))),
      "data-from": from.id,
      "data-to": to.id,
    });
  }
}
