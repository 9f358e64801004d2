// Steps through the rewrites. Text from the model reaches the page only through `textContent`.
const byId = (id) => document.getElementById(id);
const steps = JSON.parse(byId("data").textContent);
const [list, rules] = ["steps", "rule"].map(byId);

const HEADING = 34, SCROLL_BAR = 20, SMALLEST_SCALE = 0.6;

// The two pictures go side by side or one above the other, whichever lets them be larger. They shrink together while
// their text can still be read, and beyond that they scroll.
function show() {
  const number = Number(list.value);
  byId("count").textContent = list.length > 0 ? `${list.selectedIndex + 1} of ${list.length}` : "";
  if (list.length === 0) return;
  byId("step").textContent = list.selectedOptions[0].text;
  const [a, b] = ["before", "after"].map((name, side) => {
    const svg = document.importNode(byId(`s${number}`).content.children[side], true);
    const picture = new Picture(steps[number].sides[side], svg);
    picture.draw();
    byId(name).replaceChildren(svg);
    return { svg, width: picture.width, height: picture.height };
  });
  const { offsetWidth: width, offsetHeight: height } = byId("sides");
  const beside = Math.min((width - 2) / (a.width + b.width), (height - HEADING) / Math.max(a.height, b.height), 1);
  const above = Math.min(width / Math.max(a.width, b.width), (height - 2 * HEADING - 2) / (a.height + b.height), 1);
  const isStacked = above > beside || (width - 2) / (a.width + b.width) < SMALLEST_SCALE;
  byId("sides").classList.toggle("stacked", isStacked);
  const across = (width - SCROLL_BAR) / (isStacked ? Math.max(a.width, b.width) : a.width + b.width);
  const whole = isStacked ? above : beside;
  const scale = whole >= SMALLEST_SCALE ? whole : Math.min(Math.max(across, SMALLEST_SCALE), 0.85);
  for (const { svg, width, height } of [a, b]) {
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    svg.setAttribute("width", Math.floor(width * scale));
    svg.setAttribute("height", Math.floor(height * scale));
  }
}

function move(by) {
  list.selectedIndex = Math.min(Math.max(list.selectedIndex + by, 0), list.length - 1);
  show();
}

function fillList() {
  list.replaceChildren();
  steps.forEach(({ rule, at }, number) => {
    if (!rules.value || rule === rules.value) list.add(new Option(`${number + 1}. ${rule}${at && ` at ${at}`}`, number));
  });
  move(0);
}

const counts = new Map();
for (const { rule } of steps) counts.set(rule, (counts.get(rule) ?? 0) + 1);
for (const [rule, count] of counts) rules.add(new Option(`${rule} (${count})`, rule));
rules.onchange = fillList;
list.onchange = window.onresize = show;
byId("back").onclick = () => move(-1);
byId("next").onclick = () => move(1);
document.onkeydown = (event) => {
  if (event.key !== "ArrowLeft" && event.key !== "ArrowRight") return;
  event.preventDefault();
  move(event.key === "ArrowLeft" ? -1 : 1);
};
fillList();
