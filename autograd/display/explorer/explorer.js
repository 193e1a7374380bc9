// Shows what Python has worked out. The user's text only ever goes into the page as text, never as markup.
"use strict";

const $ = (id) => document.getElementById(id);
const graph = JSON.parse($("graph").textContent);
const { boxes, layouts, steps } = graph;
const ROOT = 0, AGAIN = -1, LAST = steps.length - 1;
const MARGIN = 12, HEADING = 26, MOST_MATCHES = 8, MOST_BARS = 130;
const READABLE = 0.9; // the least scale, at which the smallest text is 10 pixels high

const opened = new Set(graph.open); // by the user
let visited = new Set(); // groups that are open only because the current step is inside them
let now = LAST, selected = null, matches = [];
let drawn = new Map(), arrows = []; // what is on the screen
const camera = { x: 0, y: 0, scale: 1 };

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}
const shape = (tag) => document.createElementNS($("markers").namespaceURI, tag);
const clamp = (x, least, most) => Math.min(Math.max(x, least), most);
const around = (id) => (id === ROOT ? [] : [boxes[id].parent, ...around(boxes[id].parent)]);
const isOpen = (id) => opened.has(id) || visited.has(id);
const holds = (outer, id) =>
  boxes[outer].stands ? boxes[outer].stands.includes(id) : outer === id || around(id).includes(outer);

// Layout. Graphviz has placed the members of each group as closed boxes. An open one stretches the space that it is in.

// Across, the space grows evenly. Down, it grows at the middle of the row, so that the whole row gets as high.
function stretching(needs, isDown) {
  const extras = [];
  const moved = (x) => extras.reduce((sum, [from, to, extra]) => sum + extra * clamp((x - from) / (to - from), 0, 1), x);
  for (const [centre, closed, wanted] of needs.sort((a, b) => a[1] - b[1])) {
    const from = centre - closed / 2, to = centre + closed / 2;
    const lacking = wanted - (moved(to) - moved(from));
    if (lacking > 0.5) extras.push(isDown ? [centre - 1, centre + 1, lacking] : [from, to, lacking]);
  }
  return moved;
}

function measure(id) {
  const box = boxes[id];
  if (!isOpen(id)) return { id, size: box.extent };
  const { size, centres, curves } = layouts[box.layout], parts = box.members.map(measure);
  const closed = box.members.map((member) => boxes[member].extent);
  const axes = [0, 1].map((k) => stretching(parts.map((part, i) => [centres[i][k], closed[i][k], part.size[k]]), k));
  const width = Math.max(axes[0](size[0]) + 2 * MARGIN, box.extent?.[0] ?? 0);
  const corner = [(width - axes[0](size[0])) / 2, HEADING];
  const moved = (point) => point.map((x, k) => corner[k] + axes[k](x));
  parts.forEach((part, i) => {
    const [low, high] = [-0.5, 0.5].map((side) => moved(centres[i].map((x, k) => x + side * closed[i][k])));
    part.centre = low.map((x, k) => (x + high[k]) / 2);
    if (!box.edges?.some(([, to]) => to === i)) part.centre[1] = high[1] - part.size[1] / 2; // near to its use
  });
  // The ends of an arrow keep to the edges of their boxes.
  const pinned = (point, i) => point.map((x, k) => {
    const offset = (x - centres[i][k]) / closed[i][k];
    return parts[i].centre[k] + parts[i].size[k] * (Math.abs(offset) > 0.46 ? Math.sign(offset) / 2 : offset);
  });
  const paths = curves.map((curve, e) => {
    const [from, to] = box.edges[e], start = pinned(curve[0], from), end = pinned(curve.at(-1), to);
    if (curve.length > 4 || box.edges[e][2] === AGAIN) return [start, ...curve.slice(1, -1).map(moved), end];
    const between = (point) => point.map((x, k) => {
      const span = curve[3][k] - curve[0][k], along = (curve[3][1] - point[1]) / (curve[3][1] - curve[0][1] || 1);
      return end[k] + (start[k] - end[k]) * along + (x - (curve[3][k] - span * along));
    });
    return [start, between(curve[1]), between(curve[2]), end];
  });
  return { id, size: [width, axes[1](size[1]) + HEADING + MARGIN], parts, paths };
}

function build({ id, size, parts, paths }, left, top) {
  const box = boxes[id], node = element("div", "", ...(id === ROOT ? [] : [element("b", "", box.title)]));
  Object.assign(node.style, { left: `${left}px`, top: `${top}px`, width: `${size[0]}px`, height: `${size[1]}px` });
  node.dataset.id = id;
  drawn.set(id, { node, left, top, size, isFrame: Boolean(parts) });
  $("world").append(node);
  if (!parts) return;
  const sheet = shape("svg");
  Object.assign(sheet.style, { left: `${left}px`, top: `${top}px` });
  $("world").append(sheet);
  paths.forEach((points, e) => {
    const [from, to, place] = box.edges[e], path = shape("path"), label = shape("text");
    path.setAttribute("d", `M${points[0]}C${points.slice(1).join(" ")}`);
    sheet.append(path, label);
    arrows.push({ path, label, from: box.members[from], to: box.members[to], place });
  });
  for (const part of parts) build(part, left + part.centre[0] - part.size[0] / 2, top + part.centre[1] - part.size[1] / 2);
}

// `anchor` is a box that is to stay where it is on the screen.
function redraw(anchor) {
  const before = drawn.get(anchor);
  drawn = new Map(), arrows = [];
  $("world").replaceChildren();
  build(measure(ROOT), 0, 0);
  const after = drawn.get(anchor);
  if (before && after) {
    const shift = before.left + before.size[0] / 2 - after.left - after.size[0] / 2;
    pan(shift * camera.scale, (before.top - after.top) * camera.scale);
  }
  paint();
}

// Colours and numbers, as they are at the current step

// The scale leaves out the very smallest gradients, which may be nothing but rounding.
const powers = boxes.filter((box) => box.size > 0).map((box) => Math.log10(box.size)).sort((a, b) => a - b);
const most = Math.ceil(powers.at(-1) ?? 0);
const least = Math.min(Math.floor(powers[Math.floor(powers.length / 20)] ?? 0), most - 5);

function tint(power) {
  const strength = clamp((power - least) / (most - least), 0, 1) * 2 - 1;
  return `color-mix(in oklab, ${strength > 0 ? "#ff9a3d" : "#74aef5"} ${Math.abs(strength) * 100}%, #fffbe8)`;
}

function paintBox(id, node) {
  const box = boxes[id], result = boxes[box.result] ?? box, source = box.sums ? box : result;
  const isMade = (result.made ?? 0) <= now, sum = source.sums?.findLast(([step]) => step <= now)?.[1];
  const trouble = (box.badValue && isMade && box.badValue) || (box.badGradient && sum && `${box.badGradient} grad`);
  const rows = [[box.shape, ""], [result.value && (isMade ? result.value : " "), ""], [sum, "sum"]];
  node.replaceChildren(node.firstChild, ...rows.filter(([text]) => text).map(([text, kind]) => element("span", kind, text)));
  node.className = `box ${box.kind}`;
  node.classList.toggle("waiting", !isMade);
  if (trouble) node.classList.add("bad");
  else if ($("colour").checked && sum && "size" in source) node.classList.add(source.size ? "tinted" : "zero");
  node.style.setProperty("--tint", tint(Math.log10(source.size)));
  const isFirst = graph.culprit && holds(id, graph.culprit.box) && graph.culprit.step <= now && !box.stands;
  const flag = isFirst ? `first ${graph.culprit.what}` : trouble || (isMade && box.dead);
  if (flag) node.dataset.flag = flag;
  else delete node.dataset.flag;
}

function paintArrow({ path, label, from, to, place }) {
  const step = steps[now], ends = step.sources ?? step.shares?.map(([id]) => id) ?? [];
  const isLit = step.box !== undefined && holds(to, step.box) && ends.some((id) => holds(from, id));
  path.setAttribute("class", place === AGAIN ? "again" : isLit ? step.phase : "");
  const share = boxes[to].walked <= now && steps[boxes[to].walked].shares.find((each) => each[1] === place);
  label.textContent = share ? share[2] : "";
  if (label.textContent) {
    const middleOf = (curve) => curve.getPointAtLength(curve.getTotalLength() / 2), middle = middleOf(path);
    const isLeft = arrows.some((other) => other.to === to && middleOf(other.path).x > middle.x);
    label.setAttribute("x", middle.x + (isLeft ? -6 : 6));
    label.setAttribute("y", middle.y + 4);
    label.setAttribute("text-anchor", isLeft ? "end" : "start");
  }
}

const onScreen = (id) => [id, ...around(id)].find((each) => drawn.has(each));

function paint() {
  for (const [id, { node, isFrame }] of drawn) {
    if (isFrame) node.className = id === ROOT ? "" : `frame ${boxes[id].kind}`;
    else paintBox(id, node);
  }
  arrows.forEach(paintArrow);
  const mark = (id, name) => drawn.get(onScreen(id)).node.classList.add(name);
  matches.forEach((id) => mark(id, "match"));
  if (selected !== null) mark(selected, "selected");
  if (steps[now].box !== undefined) mark(steps[now].box, steps[now].phase);
  $("legend").hidden = !$("colour").checked;
  $("profile").hidden = !$("colour").checked || selected !== null || now < LAST || $("bars").children.length < 4;
  showStep();
  showDetails();
}

// The panel

const HELP = [
  "Step through the forward pass and then the backward pass, with the buttons below or the arrow keys.",
  "Click a box for its values. One with a + opens, and its title closes it again.",
  "Drag to move. To zoom, pinch, or hold Ctrl and scroll.",
];
const paragraphs = (lines, kind = "") => lines.map((line) => element("p", kind, line));

function showStep() {
  const { phase, title, text } = steps[now], parts = [];
  if (text) {
    const first = steps.findIndex((x) => x.phase === phase), last = steps.findLastIndex((x) => x.phase === phase);
    parts.push(element("small", phase, `${phase} pass, step ${now - first + 1} of ${last - first + 1}`));
  }
  if (now < LAST || selected === null) parts.push(element("h2", "", title));
  for (const [heading, lines] of text ?? []) parts.push(heading && element("h3", "", heading), ...paragraphs(lines));
  if (!text && selected === null) parts.push(...paragraphs(graph.notes, "note"), ...paragraphs(HELP));
  $("step").replaceChildren(...parts.filter(Boolean));
  $("slider").value = now;
  $("previous").disabled = now === 0;
  $("next").textContent = now === LAST ? "Step through" : "Next";
}

function array(heading, [facts, grid]) {
  const rows = grid.map((row) => element("tr", "", ...row.map((cell) => element("td", "", cell))));
  return [element("h3", "", heading), element("p", "", facts), element("table", "", ...rows)];
}

function showDetails() {
  if (selected === null) return $("details").replaceChildren();
  const box = boxes[selected], result = boxes[box.result] ?? box, isCurrent = selected === steps[now].box;
  const parts = isCurrent ? [] : [element("h2", "", box.formula ?? box.name)];
  const home = boxes[box.parent].title, facts = [box.shape, ...(box.facts ?? []), home && `in ${home}`];
  parts.push(element("small", "", facts.filter(Boolean).join(", ")), ...paragraphs(box.notes ?? [], "note"));
  if (result.line) {
    const [place, before, op, after] = result.line;
    parts.push(element("h3", "", place), element("pre", "", before, element("mark", "", op), after));
  }
  if (!isCurrent || box.shape) {
    const of = box === result ? "" : ` of its result, ${result.name}`;
    if (result.values && (result.made ?? 0) <= now) parts.push(...array(`value${of}`, result.values));
    if (result.gradients && result.sums?.at(-1)?.[0] <= now) parts.push(...array(`gradient${of}`, result.gradients));
  }
  $("details").replaceChildren(...parts);
}

// The gradient from the first op to the last, on the scale of the colours. In a long graph a bar stands for several
// ops, and shows one that has a NaN or else the largest.
function showProfile() {
  const ops = steps.filter(({ phase, box }) => phase === "forward" && boxes[box].gradients).map(({ box }) => box);
  const size = (id) => (boxes[id].badGradient ? Infinity : boxes[id].size ?? 0), each = Math.ceil(ops.length / MOST_BARS);
  for (let i = 0; i < ops.length; i += each) {
    const id = ops.slice(i, i + each).reduce((a, b) => (size(b) > size(a) ? b : a)), power = Math.log10(size(id));
    const bar = element("i", boxes[id].badGradient ? "bad" : size(id) ? "" : "zero");
    bar.style.height = `${bar.className ? 100 : 4 + 96 * clamp((power - least) / (most - least), 0, 1)}%`;
    if (!bar.className) bar.style.background = tint(power);
    const text = `${boxes[boxes[id].parent].title || boxes[id].title}, ${boxes[id].sums.at(-1)?.[1] ?? ""}`;
    const actions = { onclick: () => reveal(id), onpointerenter: () => ($("pointed").textContent = text) };
    $("bars").append(Object.assign(element("span", "", bar), actions));
  }
}

// The camera

function pan(x, y) {
  camera.x += x, camera.y += y;
  $("world").style.transform = `translate(${camera.x}px, ${camera.y}px) scale(${camera.scale})`;
}

function zoom(factor, x = $("view").clientWidth / 2, y = $("view").clientHeight / 2) {
  const growth = clamp(camera.scale * factor, 0.02, 4) / camera.scale;
  camera.scale *= growth;
  pan((camera.x - x) * (growth - 1), (camera.y - y) * (growth - 1));
}

function fit(leastScale) {
  const [width, height] = drawn.get(ROOT).size, { clientWidth, clientHeight } = $("view");
  const scale = clamp(Math.min(clientWidth / width, (clientHeight - MARGIN) / height), leastScale, 1.2);
  Object.assign(camera, { scale, x: (clientWidth - width * scale) / 2, y: Math.max((clientHeight - height * scale) / 2, 0) });
  pan(0, -MARGIN / 2);
}

// Moves as little as it can, so that as many of these boxes as fit are in sight. The first matters most.
function bringIntoView(...ids) {
  for (const id of ids.reverse()) {
    const { left, top, size } = drawn.get(onScreen(id)), { clientWidth, clientHeight } = $("view");
    const shift = (start, length, room) => Math.max(Math.min(room - 30 - start - length, 0), 15 - start);
    pan(
      shift(camera.x + left * camera.scale, size[0] * camera.scale, clientWidth),
      shift(camera.y + top * camera.scale, size[1] * camera.scale, clientHeight),
    );
  }
}

// What the user does

function goTo(step) {
  now = clamp(step, 0, LAST);
  const { box, sources, shares } = steps[now], earlier = visited;
  selected = box ?? null;
  visited = new Set(box === undefined ? [] : around(box).filter((id) => !boxes[id].single));
  if (earlier.size === visited.size && [...visited].every((id) => earlier.has(id))) paint();
  else redraw(box === undefined ? ROOT : onScreen(box));
  if (box !== undefined) bringIntoView(box, ...(sources ?? shares?.map(([id]) => id) ?? []).slice(0, 3));
  else bringIntoView(steps[clamp(now, 1, LAST - 1)].box ?? ROOT);
}

function reveal(id) {
  around(id).forEach((group) => opened.add(group));
  selected = id;
  redraw();
  if (camera.scale < READABLE) zoom(READABLE / camera.scale);
  const { left, top, size } = drawn.get(id);
  camera.x = $("view").clientWidth / 2 - (left + size[0] / 2) * camera.scale;
  camera.y = $("view").clientHeight / 2 - (top + size[1] / 2) * camera.scale;
  bringIntoView(id);
}

function click(target) {
  const node = target.closest("[data-id]"), id = Number(node?.dataset.id ?? ROOT), box = boxes[id];
  if (box.stands) return reveal(box.stands[0]);
  const isBackground = id === ROOT || (isOpen(id) && target === node);
  selected = isBackground ? null : id;
  if (isBackground || !box.members) return paint();
  if (isOpen(id)) opened.delete(id), visited.delete(id);
  else [id, ...around(id)].forEach((group) => opened.add(group));
  redraw(id);
  bringIntoView(id);
}

function search() {
  const wanted = $("search").value.trim().toLowerCase();
  const names = (id) => [boxes[id].name, boxes[id].title].map((name) => name.toLowerCase());
  const isExact = (id) => names(id).some((name) => name === wanted || name.startsWith(`${wanted}:`));
  const isMatch = (id) => boxes[id].name && names(id).some((name) => name.includes(wanted));
  const isOnLine = (id) => boxes[id].line?.slice(1).join("").toLowerCase().includes(wanted);
  matches = wanted ? [...boxes.keys()].filter(isMatch).sort((a, b) => isExact(b) - isExact(a)) : [];
  if (wanted && !matches.length) matches = [...boxes.keys()].filter(isOnLine); // such as a variable inside a forward
  const buttons = matches.slice(0, MOST_MATCHES).map((id) => {
    const { name, title, formula, parent } = boxes[id], where = element("small", "", (formula && boxes[parent].title) || "");
    return Object.assign(element("button", "", formula ? title : name, where), { onclick: () => choose(id) });
  });
  const count = element("small", "", `${matches.length} found`);
  $("matches").replaceChildren(...(wanted ? [count, ...buttons] : []));
  paint();
}

function choose(id) {
  $("matches").replaceChildren();
  $("search").blur();
  matches = [];
  reveal(id);
}

const next = () => goTo(now === LAST ? 1 : now + 1);
const toBackward = () => goTo(steps.findIndex(({ phase }) => phase === "backward" || phase === "end"));
const KEYS = {
  ArrowRight: next, ArrowLeft: () => goTo(now - 1), Home: () => goTo(0), End: () => goTo(LAST), b: toBackward,
  "+": () => zoom(1.25), "=": () => zoom(1.25), "-": () => zoom(0.8), "/": () => $("search").select(),
  ArrowUp: () => pan(0, 60), ArrowDown: () => pan(0, -60),
};
const BUTTONS = {
  next, toBackward, previous: KEYS.ArrowLeft, toForward: KEYS.Home, larger: KEYS["+"], smaller: KEYS["-"],
  colour: paint, fit: () => fit(0.02),
  full: () => (document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen()),
  culprit: () => (goTo(graph.culprit.step), reveal(graph.culprit.box)),
};
for (const [id, action] of Object.entries(BUTTONS)) $(id).addEventListener("click", () => action());
$("slider").addEventListener("input", () => goTo($("slider").valueAsNumber));
$("search").addEventListener("input", search);
document.addEventListener("keydown", (event) => {
  if (event.target === $("search")) {
    if (event.key === "Enter") search();
    if (event.key === "Enter" && matches.length) choose(matches[0]);
  } else if (KEYS[event.key] && !(event.ctrlKey || event.metaKey || event.altKey)) {
    event.preventDefault();
    KEYS[event.key]();
  }
});

const pointers = new Map(); // a mouse, or the fingers on the screen
let press = null;
$("view").addEventListener("pointerdown", (event) => {
  if (event.button) return;
  pointers.set(event.pointerId, event);
  press = pointers.size === 1 ? event : null;
  $("view").setPointerCapture(event.pointerId);
});
$("view").addEventListener("pointermove", (event) => {
  const last = pointers.get(event.pointerId), other = [...pointers.values()].find((each) => each !== last);
  const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
  if (!last) return;
  if (press && distance(press, event) > 4) press = null;
  if (other) zoom(distance(event, other) / distance(last, other) || 1);
  else pan(event.clientX - last.clientX, event.clientY - last.clientY);
  pointers.set(event.pointerId, event);
});
$("view").addEventListener("pointerup", () => press && click(press.target));
$("view").addEventListener("lostpointercapture", (event) => (pointers.delete(event.pointerId), (press = null)));
// Until the explorer is clicked, the wheel scrolls the notebook around it.
$("view").addEventListener("wheel", (event) => {
  const isZoom = event.ctrlKey || event.metaKey, { left, top } = $("view").getBoundingClientRect();
  if (!isZoom && !document.hasFocus()) return;
  event.preventDefault();
  if (isZoom) zoom(1.01 ** -clamp(event.deltaY, -20, 20), event.clientX - left, event.clientY - top);
  else pan(-event.deltaX, -event.deltaY);
}, { passive: false });

$("slider").max = LAST;
$("colour").checked = graph.coloured;
$("full").hidden = !document.fullscreenEnabled;
$("culprit").hidden = !graph.culprit;
$("culprit").textContent = `Go to the first ${graph.culprit?.what}`;
$("least").textContent = `‖grad‖ ≤ 1e${least}`;
$("most").textContent = `1e${most}`;
$("ramp").style.background = `linear-gradient(to right, ${[least, (least + most) / 2, most].map(tint)})`;
showProfile();
redraw();
// A notebook may load the page before it has any room, and takes its room away while it is out of sight.
let room = "";
new ResizeObserver(([{ contentRect: { width, height } }]) => {
  if (!width || room === `${width} ${height}`) return;
  room = `${width} ${height}`;
  fit(READABLE);
  if (selected !== null) bringIntoView(selected);
}).observe($("view"));
