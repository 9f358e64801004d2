// Steps through the rewrites. Text from the model reaches the page only through `textContent`.
const byId = (id) => document.getElementById(id);
const steps = JSON.parse(byId("data").textContent);
const [list, rules] = ["steps", "rule"].map(byId);

// A wide picture shrinks while its text can still be read, and beyond that it scrolls.
function show() {
  const number = Number(list.value);
  byId("count").textContent = list.length > 0 ? `${list.selectedIndex + 1} of ${list.length}` : "";
  if (list.length === 0) return;
  ["before", "after"].forEach((name, side) => {
    const svg = document.importNode(byId(`s${number}`).content.children[side], true);
    const picture = new Picture(steps[number].sides[side], svg);
    picture.draw();
    const pane = byId(name);
    const scale = Math.max(Math.min(pane.clientWidth / picture.width, pane.clientHeight / picture.height, 1), 0.7);
    svg.setAttribute("viewBox", `0 0 ${picture.width} ${picture.height}`);
    svg.setAttribute("width", Math.floor(picture.width * scale));
    svg.setAttribute("height", Math.floor(picture.height * scale));
    pane.replaceChildren(svg);
  });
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
list.onchange = show;
byId("back").onclick = () => move(-1);
byId("next").onclick = () => move(1);
document.onkeydown = (event) => {
  if (event.key !== "ArrowLeft" && event.key !== "ArrowRight") return;
  event.preventDefault();
  move(event.key === "ArrowLeft" ? -1 : 1);
};
fillList();
