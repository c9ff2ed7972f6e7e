// The cost graph: memories as boxes, and what moves between them as arrows.

const PLACES = {
  HBM: [40, 20], L2: [40, 150], L1: [205, 150],
  L0A: [400, 80], L0B: [400, 220], BT: [400, 150],
  cube: [535, 150], L0C: [535, 20],
};
// Arrows that would cross a box or cover another if they ran straight go by way of these corners.
const DETOURS = { "L0C L2": [[170, 20]], "L2 L0B": [[80, 220]], "L1 L2": [[170, 185], [90, 185]] };
const [BOX_WIDTH, BOX_HEIGHT] = [54, 28];

// The bytes between each pair of places; zero for the cube's own arrows, which carry none.
function edgesOf(side) {
  const edges = new Map([["L0A cube", 0], ["L0B cube", 0], ["HBM L2", side.spilled]]);
  for (const [, source, target, pipe, bytes] of side.flows) {
    const ends = `${source} ${target}`;
    if (source !== target) edges.set(ends, (edges.get(ends) ?? 0) + (pipe === "CUBE" ? 0 : bytes));
    if (target === "BT") edges.set("BT cube", 0);
  }
  return edges;
}

// HBM's bytes are the whole chip's, so they are not on the scale of one core's.
const onCore = (ends) => ends !== "HBM L2";
const mostBytes = (side) =>
  Math.max(...[...edgesOf(side)].map(([ends, bytes]) => (onCore(ends) ? bytes : 0)));

// Where the line from the middle of a box towards a point leaves the box.
function onBorder([x, y], [towardsX, towardsY]) {
  const [dx, dy] = [towardsX - x, towardsY - y];
  const share = Math.min(BOX_WIDTH / 2 / Math.abs(dx), BOX_HEIGHT / 2 / Math.abs(dy));
  return [x + dx * share, y + dy * share];
}

function arrow(ends, bytes, largest) {
  const [source, target] = ends.split(" ").map((place) => PLACES[place]);
  const corners = DETOURS[ends] ?? [];
  const start = onBorder(source, corners[0] ?? target);
  const tip = onBorder(target, corners.at(-1) ?? source);
  const before = corners.at(-1) ?? start;
  const width = 1 + (onCore(ends) ? (9 * bytes) / largest : 0);
  const head = 6 + width;
  const angle = Math.atan2(tip[1] - before[1], tip[0] - before[0]);
  const neck = [tip[0] - head * Math.cos(angle), tip[1] - head * Math.sin(angle)];
  const points = [start, ...corners, neck];
  // The label sits on the longest stretch, clear of the line.
  const stretches = points.slice(1).map((end, at) => [points[at], end]);
  const length = ([from, to]) => Math.hypot(to[0] - from[0], to[1] - from[1]);
  const [from, to] = stretches.sort((a, b) => length(b) - length(a))[0];
  const falling = Math.sign(to[1] - from[1]);
  const lift = onCore(ends) ? (falling || -1) * (9 + width / 2 + 8 * Math.abs(falling)) : 0;
  const x = 0.4 * from[0] + 0.6 * to[0];
  const y = 0.4 * from[1] + 0.6 * to[1] + lift;
  return [
    svg("path", { d: `M${points.join("L")}`, "stroke-width": width }),
    svg("polygon", {
      points: `0,0 ${-head},${head / 2 + 1} ${-head},${-head / 2 - 1}`,
      transform: `translate(${tip}) rotate(${(angle * 180) / Math.PI})`,
    }),
    bytes > 0 && svg("text", { class: "amount", x, y }, size(bytes)),
  ];
}

function costGraph(side, largest) {
  const edges = [...edgesOf(side)];
  const places = new Set(edges.flatMap(([ends]) => ends.split(" ")));
  const box = (place) => {
    const [x, y] = PLACES[place];
    const corner = { x: x - BOX_WIDTH / 2, y: y - BOX_HEIGHT / 2 };
    return [
      svg("rect", { ...corner, width: BOX_WIDTH, height: BOX_HEIGHT, rx: 4 }),
      svg("text", { x, y }, place),
    ];
  };
  return svg(
    "svg",
    { class: "graph", viewBox: "0 0 570 240", role: "img", "aria-label": "cost graph" },
    [...places].map(box),
    edges.map(([ends, bytes]) => arrow(ends, bytes, largest)),
  );
}
