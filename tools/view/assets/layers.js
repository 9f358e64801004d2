// Lays out one graph without cycles from top to bottom: ranks, then the order in each rank by barycentres, then
// places by the method of Brandes and Köpf. All the edges from one source share a lane, so a mask that every layer
// reads costs one point in each rank.
"use strict";
const RANK_GAP = 30, BOX_GAP = 22, LANE_GAP = 14, MOST_LANE_POINTS = 100000;

// `nodes` are in dependency order. Each has a `width` and a `height`, and a port has the `side` "top" or "bottom".
// A net is { from, offset, sinks: [{ to, offset }] }, where an offset, if it has one, is from its node's centre.
// Sets `x` (the centre) and `y` (the top) of each node, and the `points` of each sink, and gives the size.
function layOut(nodes, nets) {
  for (const node of nodes) Object.assign(node, { ups: [], downs: [] });
  const ranks = rankNodes(nodes, nets);
  const all = [...nodes, ...addLanes(nets)];
  const rows = orderRows(all, ranks);
  placeAcross(all, rows);
  const left = all.reduce((least, node) => Math.min(least, node.x - node.width / 2), Infinity);
  let width = 0;
  for (const node of all) {
    node.x -= left;
    width = Math.max(width, node.x + node.width / 2);
  }
  const height = placeDown(rows);
  for (const node of nodes) spreadArrivals(node);
  for (const net of nets) for (const sink of net.sinks) sink.points = route(net, sink);
  return { width, height };
}

// As early as may be; but what would then wait long, as the sizes for a late layer would, goes to its reader.
function rankNodes(nodes, nets) {
  const readers = new Map(nodes.map((node) => [node, []]));
  for (const net of nets) for (const sink of net.sinks) readers.get(net.from).push(sink.to);
  const first = nodes.some((node) => node.side === "top") ? 1 : 0;
  for (const node of nodes) node.rank = node.side === "top" ? 0 : first;
  let last = 0;
  for (const node of nodes) {
    last = Math.max(last, node.rank);
    for (const reader of readers.get(node)) reader.rank = Math.max(reader.rank, node.rank + 1);
  }
  const pinned = new Set();
  for (const node of nodes) {
    if (node.side || pinned.has(node) || readers.get(node).length > 1) for (const reader of readers.get(node)) pinned.add(reader);
    if (node.side !== "bottom") continue;
    if (nodes.some((other) => !other.side && other.rank === last)) last += 1;
    node.rank = last;
  }
  for (const node of nodes.toReversed()) {
    const inner = readers.get(node).filter((reader) => !reader.side);
    const latest = inner.reduce((least, reader) => Math.min(least, reader.rank - 1), Infinity);
    if (!node.side && inner.length > 0 && (!pinned.has(node) || latest - node.rank > 8)) node.rank = latest;
  }
  return last + 1;
}

function link(upper, upperOffset, lower, lowerOffset) {
  const joint = { upper, lower, upperOffset: upperOffset ?? 0, lowerOffset: lowerOffset ?? 0, isFree: lowerOffset === undefined };
  upper.downs.push(joint);
  lower.ups.push(joint);
  return joint;
}

// Gives the points of the lanes. Once there are too many, the longest edges get no `joint`, and only their ends are drawn.
function addLanes(nets) {
  const span = (net) => net.sinks.reduce((most, sink) => Math.max(most, sink.to.rank), 0) - net.from.rank - 1;
  let room = MOST_LANE_POINTS;
  for (const [net, length] of nets.map((net) => [net, span(net)]).sort((a, b) => a[1] - b[1])) {
    net.length = length <= room ? length : 0;
    room -= net.length;
  }
  return nets.flatMap((net) => {
    net.lane = [];
    const end = (index) => (index === 0 ? [net.from, net.offset] : [net.lane[index - 1], 0]);
    for (let index = 0; index < net.length; ++index) {
      net.lane.push({ width: 0, height: 0, rank: net.from.rank + index + 1, isLane: true, ups: [], downs: [] });
      link(...end(index), net.lane[index], 0);
    }
    for (const sink of net.sinks) {
      const index = sink.to.rank - net.from.rank - 1;
      sink.joint = index <= net.length ? link(...end(index), sink.to, sink.offset) : null;
    }
    return net.lane;
  });
}

const numberRow = (row) => row.forEach((node, place) => (node.place = place));
const along = (node, offset) => node.place + offset / (node.width + 1);

function countCrossings(rows) {
  let count = 0;
  for (const row of rows) {
    const joints = row.flatMap((node) => node.ups);
    joints.sort((a, b) => along(a.upper, a.upperOffset) - along(b.upper, b.upperOffset) || a.lower.place - b.lower.place);
    const sums = new Uint32Array(row.length + 1); // a Fenwick tree of the lower ends so far
    joints.forEach(({ lower }, earlier) => {
      count += earlier;
      for (let i = lower.place + 1; i > 0; i -= i & -i) count -= sums[i];
      for (let i = lower.place + 1; i <= row.length; i += i & -i) sums[i] += 1;
    });
  }
  return count;
}

// A node with no neighbour on that side keeps its place.
function sortRow(row, side, end) {
  const movable = row.filter((node) => node[side].length > 0);
  for (const node of movable) {
    node.key = node[side].reduce((sum, joint) => sum + along(joint[end], joint[`${end}Offset`]), 0) / node[side].length;
  }
  const places = movable.map((node) => node.place);
  movable.sort((a, b) => a.key - b.key).forEach((node, index) => (row[places[index]] = node));
  numberRow(row);
}

// Starts depth first from the results, so that inputs lie in the order of their operands and lanes to one side.
function orderRows(all, ranks) {
  const rows = Array.from({ length: ranks }, () => []);
  const seen = new Set();
  const stack = all.filter((node) => node.downs.length === 0).sort((a, b) => a.rank - b.rank);
  while (stack.length > 0) {
    const node = stack.pop();
    if (seen.has(node)) continue;
    seen.add(node);
    rows[node.rank].push(node);
    const sources = node.ups.map((joint) => joint.upper).sort((a, b) => !!a.isLane - !!b.isLane);
    for (const source of sources.reverse()) stack.push(source);
  }
  rows.forEach(numberRow);
  let best = rows.map((row) => [...row]);
  let least = countCrossings(rows);
  for (let sweep = 0; least > 0 && sweep < (all.length > 20000 ? 2 : 10); ++sweep) {
    if (sweep % 2 === 0) for (const row of rows) sortRow(row, "ups", "upper");
    else for (const row of rows.toReversed()) sortRow(row, "downs", "lower");
    const crossings = countCrossings(rows);
    if (crossings < least) [best, least] = [rows.map((row) => [...row]), crossings];
  }
  best.forEach(numberRow);
  return best;
}

// Lanes stay straight, so no joint that crosses one may be made so.
function markCrossers(row) {
  let left = -1;
  let waiting = [];
  for (const node of row) {
    const lane = node.isLane && node.ups[0].upper.isLane ? node.ups[0].upper.place : null;
    if (lane === null) {
      for (const joint of node.ups) joint.crosses = joint.upper.place < left;
      waiting.push(...node.ups);
      continue;
    }
    for (const joint of waiting) joint.crosses ||= joint.upper.place > lane;
    [left, waiting] = [Math.max(left, lane), []];
  }
}

// One of the four placements: nodes join the block of a median neighbour above or below, and blocks are packed to
// one side. Boxes go with boxes and lanes with lanes, so that the main path is straight beside a residual.
function alignAndPack(all, rows, downwards, sign) {
  const [side, back, far, near] = downwards ? ["ups", "downs", "upper", "lower"] : ["downs", "ups", "lower", "upper"];
  const ordered = (downwards ? rows : rows.toReversed()).map((row) => (sign > 0 ? row : row.toReversed()));
  const isAlike = (joint) => !joint.upper.isLane === !joint.lower.isLane;
  for (const node of all) Object.assign(node, { block: { x: 0, next: [], waits: 0 }, shift: 0, hasAlike: node[back].some(isAlike) });
  for (const row of ordered) {
    let reached = -Infinity;
    for (const node of row) {
      const alike = node[side].filter(isAlike);
      const joints = alike.length > 0 ? alike : node[side].filter((joint) => !joint[far].hasAlike);
      joints.sort((a, b) => sign * (a[far].place - b[far].place));
      const medians = [joints[(joints.length - 1) >> 1], joints[joints.length >> 1]];
      const joint = medians.find((median) => median && !median.crosses && sign * median[far].place > reached);
      if (!joint) continue;
      node.block = joint[far].block;
      node.shift = joint[far].shift + sign * (joint[`${far}Offset`] - joint[`${near}Offset`]);
      reached = sign * joint[far].place;
    }
  }
  for (const row of ordered) {
    for (let i = 1; i < row.length; ++i) {
      const [a, b] = [row[i - 1], row[i]];
      const gap = (a.width + b.width) / 2 + (a.width > 0 && b.width > 0 ? BOX_GAP : LANE_GAP);
      a.block.next.push([b.block, gap + a.shift - b.shift]);
      b.block.waits += 1;
    }
  }
  const blocks = [...new Set(all.map((node) => node.block))].filter((block) => block.waits === 0);
  for (const block of blocks) {
    for (const [next, gap] of block.next) {
      next.x = Math.max(next.x, block.x + gap);
      if (--next.waits === 0) blocks.push(next);
    }
  }
  for (const block of blocks.reverse()) {
    if (block.next.length > 0) block.x = block.next.reduce((least, [next, gap]) => Math.min(least, next.x - gap), Infinity);
  }
  return all.map((node) => sign * (node.block.x + node.shift));
}

function placeAcross(all, rows) {
  rows.forEach(markCrossers);
  const placements = [[true, 1], [true, -1], [false, 1], [false, -1]].map((way) => {
    const xs = alignAndPack(all, rows, ...way);
    const mean = xs.reduce((sum, x) => sum + x, 0) / xs.length;
    return xs.map((x) => x - mean);
  });
  all.forEach((node, index) => {
    const xs = placements.map((placement) => placement[index]).sort((a, b) => a - b);
    node.x = (xs[1] + xs[2]) / 2;
  });
}

// A gap grows where edges go far sideways in it. Gives the height.
function placeDown(rows) {
  let y = 0;
  rows.forEach((row, rank) => {
    const joints = row.flatMap((node) => node.ups);
    const reach = joints.reduce((most, j) => Math.max(most, Math.abs(j.upper.x + j.upperOffset - j.lower.x - j.lowerOffset)), 0);
    const isBorder = row[0]?.side || rows[rank - 1]?.[0]?.side;
    if (rank > 0) y += (isBorder ? RANK_GAP / 2 : RANK_GAP) + Math.min(reach / 14, 70);
    const height = row.reduce((most, node) => Math.max(most, node.height), 0);
    for (const node of row) Object.assign(node, { top: y, bottom: y + height, y: y + (height - node.height) / 2 });
    y += height;
  });
  return y;
}

// So that each arrow has a head of its own. One that comes straight down stays so.
function spreadArrivals(node) {
  const from = (joint) => joint.upper.x + joint.upperOffset - node.x;
  const joints = node.ups.filter((joint) => joint.isFree).sort((a, b) => from(a) - from(b));
  const straight = joints.findIndex((joint) => Math.abs(from(joint)) < 1);
  const middle = straight >= 0 ? straight : (joints.length - 1) / 2;
  const step = Math.min(26, node.width / 2 / (Math.max(middle, joints.length - 1 - middle) + 1));
  joints.forEach((joint, index) => (joint.lowerOffset = (index - middle) * step));
}

// Consecutive points are joined by a curve that leaves and arrives vertically. Null if the edge has no lane.
function route({ from, offset, lane }, { to, joint }) {
  if (!joint) return null;
  const points = [[from.x + (offset ?? 0), from.y + from.height]];
  const passed = lane.slice(0, to.rank - from.rank - 1);
  for (const [x, top, bottom] of [[points[0][0], from.bottom, from.bottom], ...passed.map((p) => [p.x, p.top, p.bottom]), [to.x + joint.lowerOffset, to.top, to.y]]) {
    if (points.length > 1 && Math.abs(x - points.at(-1)[0]) < 0.5) points.at(-1)[1] = bottom;
    else points.push([x, top], [x, bottom]);
  }
  return points;
}
