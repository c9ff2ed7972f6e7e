// What all charts share, the roofline and the Pareto front.

const styleOf = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);
const COLOURS = { ours: styleOf("--ours"), baseline: styleOf("--baseline") };
const SYMBOLS = { ours: "circle", baseline: "diamond" };
// More marks than this hide each other, and are slow to draw.
const MOST_MARKS = 300;

// Plotly reads tags and %{templates} in its labels, so users' text goes through this first.
const plain = (text) => text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);
const hover = (...lines) => lines.filter(Boolean).map(plain).join("<br>");
const titled = (text, more) => ({ title: { text: plain(text) }, automargin: true, ...more });

async function draw(id, traces, layout, clicked) {
  const chart = await Plotly.react(
    id,
    traces.map((trace) => ({ hoverinfo: "text", ...trace })),
    {
      font: { family: "system-ui, sans-serif", color: styleOf("--ink") },
      margin: { t: 36, r: 16, b: 48, l: 64 },
      hovermode: "closest",
      ...layout,
    },
    { responsive: true, displayModeBar: false },
  );
  chart.removeAllListeners("plotly_click");
  chart.on("plotly_click", ({ points: [point] }) => clicked(point));
}

const openPoint = (point) => point.customdata != null && openRow(rows[point.customdata]);

function marksOf(name, shown, position) {
  const own = shown.filter((row) => row[name]);
  const positions = own.map((row) => position(row, row[name]));
  return {
    name: SIDES[name],
    mode: "markers",
    marker: { color: COLOURS[name], symbol: SYMBOLS[name], size: 9, opacity: 0.85 },
    x: positions.map(([x]) => x),
    y: positions.map(([, y]) => y),
    customdata: own.map((row) => row.number),
    hovertext: own.map((row) =>
      hover(row.label, describe(row.setting), `${SIDES[name]}: ${duration(row[name].time)}`)),
  };
}

const onRoofline = ({ roofline: [operations] }, side) =>
  [operations / side.traffic, operations / side.time / 1e6];

// The highest and the lowest roof, where chips or types differ.
function roofsOf(shown, [left, right]) {
  const roofs = shown.map((row) => row.roofline.slice(1).map((rate) => rate / 1e6));
  roofs.sort(([peak, bandwidth], [other, otherBandwidth]) => other - peak || otherBandwidth - bandwidth);
  const extremes = String(roofs[0]) === String(roofs.at(-1)) ? [roofs[0]] : [roofs[0], roofs.at(-1)];
  return extremes.map(([peak, bandwidth], at) => {
    const ridge = peak / bandwidth;
    const x = [Math.min(left, ridge) / 1.5, ridge, Math.max(right, ridge) * 1.5];
    return {
      name: `${extremes.length > 1 ? ["highest ", "lowest "][at] : ""}roof: ${peak.toFixed(0)} TOP/s, ${bandwidth.toFixed(1)} TB/s from L2`,
      mode: "lines",
      line: { color: styleOf("--faint"), width: 1.5, dash: at ? "dash" : "solid" },
      x,
      y: [x[0] * bandwidth, peak, peak],
      hoverinfo: "skip",
    };
  });
}

function drawRoofline(listed) {
  const costed = listed.filter((row) => row.roofline);
  const shown = costed.slice(0, MOST_MARKS);
  byId("roofline").parentElement.hidden = shown.length === 0;
  if (shown.length === 0) return;
  const which = shown.length < costed.length ? `the first ${MOST_MARKS} rows` : "the rows";
  byId("roofline-hint").textContent =
    `Useful operations only, for ${which} of the table. A line joins the two tilings of a layer; higher is faster.`;
  const marks = ["baseline", "ours"].map((name) => marksOf(name, shown, onRoofline));
  const joins = shown
    .filter((row) => row.ours && row.baseline)
    .flatMap((row) => [onRoofline(row, row.baseline), onRoofline(row, row.ours), [null, null]]);
  const lines = {
    mode: "lines",
    line: { color: "#c3cbd4", width: 1 },
    x: joins.map(([x]) => x),
    y: joins.map(([, y]) => y),
    hoverinfo: "skip",
    showlegend: false,
  };
  const intensities = marks.flatMap((trace) => trace.x);
  const span = [Math.min(...intensities), Math.max(...intensities)];
  const layout = {
    xaxis: titled("operations per byte of global-memory traffic", { type: "log", dtick: "D2", minorloglabels: "complete" }),
    yaxis: titled("modelled TOP/s", { type: "log", dtick: "D2", minorloglabels: "complete" }),
    legend: { orientation: "h", y: 1.1 },
  };
  return draw("roofline", [...roofsOf(shown, span), lines, ...marks], layout, openPoint);
}

function drawFronts({ against, title, members }) {
  const fronts = members.map((numbers) => numbers.map((number) => rows[number]));
  const largest = (key) => fronts.flat().reduce((most, row) => Math.max(most, row.ours[key]), 0);
  const [sizeUnit, sizeScale] = unitOf(largest(against), SIZE_UNITS);
  const [timeUnit, timeScale] = unitOf(largest("time"), TIME_UNITS);
  const position = (_, side) => [side[against] / sizeScale, side.time / timeScale];
  const steps = fronts.map((front, at) => ({
    ...marksOf("ours", front, position),
    mode: "lines+markers",
    line: { shape: "vh", color: COLOURS.ours, width: 1 },
    showlegend: at === 0,
  }));
  const type = fronts.length > 1 ? "log" : "linear";
  const layout = {
    xaxis: titled(`${title} (${sizeUnit})`, { type }),
    yaxis: titled(`modelled time (${timeUnit})`, { type }),
    legend: { orientation: "h", y: 1.1 },
  };
  const baselines = marksOf("baseline", fronts.map((front) => front[0]), position);
  return draw("front", [...steps, baselines], layout, openPoint);
}
