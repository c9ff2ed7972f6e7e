// The data that page.py embeds, and how its numbers are written.

const data = JSON.parse(document.getElementById("data").textContent);
const SIDES = { ours: "tilesat", baseline: data.baseline };

const sideOf = (cells) => {
  if (!cells) return null;
  const [time, traffic, l1_bytes, utilisation, bottleneck] = cells;
  return { time, traffic, l1_bytes, utilisation, bottleneck };
};

const rows = data.rows.map((cells, number) => {
  const [label, shape, setting, count, status, speedup, saved, measured, ours, baseline, roofline] = cells;
  const sides = { ours: sideOf(ours), baseline: sideOf(baseline) };
  return { number, label, shape, setting, count, status, speedup, saved, measured, roofline, ...sides };
});

const sweptAxes = data.axes.filter((axis) => axis.labels.length > 1);
const placeOn = (axis, setting) => Math.floor(setting / axis.stride) % axis.labels.length;
const describe = (setting) =>
  data.axes.map((axis) => `${axis.name} = ${axis.labels[placeOn(axis, setting)]}`).join(", ");

async function detailOf(row) {
  const block = data.blocks[Math.floor(row.number / data.rowsPerBlock)];
  const packed = Uint8Array.from(atob(block), (character) => character.charCodeAt(0));
  const stream = new Response(packed).body.pipeThrough(new DecompressionStream("gzip"));
  const details = await new Response(stream).json();
  const [message, problem, detail] = details[row.number % data.rowsPerBlock];
  return { message, problem, notes: [], ...detail };
}

// The largest of `units` that `value` fills, as [name, scale].
const unitOf = (value, units) => units.find(([, scale]) => Math.abs(value) >= scale) ?? units.at(-1);
const TIME_UNITS = [["s", 1e6], ["ms", 1e3], ["us", 1]];
const SIZE_UNITS = [["TiB", 2 ** 40], ["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 2 ** 10], ["B", 1]];

function duration(microseconds) {
  const [unit, scale] = unitOf(microseconds, TIME_UNITS);
  return `${(microseconds / scale).toFixed(scale > 1 ? 2 : 1)} ${unit}`;
}

function size(bytes) {
  const [unit, scale] = unitOf(bytes, SIZE_UNITS);
  return `${(bytes / scale).toFixed(scale > 1 ? 1 : 0)} ${unit}`;
}

const whole = (number) => number.toLocaleString("en-US");
const percent = (share) => `${Math.round(100 * share)}%`;
const times = (ratio) => `${ratio.toFixed(2)}x`;
