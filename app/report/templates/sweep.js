// Curves and a heat map over one or two axes of a sweep, with the other axes held.

const PALETTE = ["#1f6fb5", "#2a9d6f", "#c2452d", "#7a52b3", "#b8860b", "#1b9aaa", "#c0508f", "#5f6b79"];
const MOST_LABELLED_CELLS = 120;
const MOST_TICKS = 16;

const longestFirst = sweptAxes.toSorted((a, b) => b.labels.length - a.labels.length);
const speedupAt = (setting) => data.totals[setting]?.[2] ?? 0;
const bestSetting = [...data.totals.keys()].reduce((a, b) => (speedupAt(b) > speedupAt(a) ? b : a));
const view = {
  across: longestFirst[0],
  by: longestFirst[1],
  held: new Map(sweptAxes.map((axis) => [axis, placeOn(axis, bestSetting)])),
};
const heldAxes = () => sweptAxes.filter((axis) => axis !== view.across && axis !== view.by);

// One list of cells for each value of the second axis.
function sweepGrid() {
  const base = heldAxes().reduce((sum, axis) => sum + view.held.get(axis) * axis.stride, 0);
  return (view.by?.labels ?? [""]).map((_, line) =>
    view.across.labels.map((_, column) => {
      const setting = base + line * (view.by?.stride ?? 0) + column * view.across.stride;
      const [ours, baseline, speedup, traffic] = data.totals[setting] ?? [];
      const text = hover(
        describe(setting),
        ours ? `${SIDES.ours}: ${duration(ours)}, ${size(traffic)} of traffic` : "no total",
        baseline && `${SIDES.baseline}: ${duration(baseline)} (${times(speedup)})`,
      );
      return { setting, ours, baseline, speedup, text };
    }));
}

// Values stand at equal steps in the order of the study file, whatever their type.
function stepsOf(axis) {
  const every = Math.ceil(axis.labels.length / MOST_TICKS);
  const tickvals = [...axis.labels.keys()].filter((at) => at % every === 0);
  const ticktext = tickvals.map((at) => plain(axis.labels[at]));
  return titled(axis.name, { tickvals, ticktext, zeroline: false });
}

const curve = (cells, value, more) => ({
  mode: cells.length > MOST_MARKS ? "lines" : "lines+markers",
  y: cells.map((cell) => value(cell) ?? null),
  hovertext: cells.map((cell) => cell.text),
  ...more,
});

const chartTitle = (text) => ({ text, font: { size: 14 }, x: 0, xref: "paper" });

function drawCurves(grid) {
  const known = grid.flat().map((cell) => cell.ours).filter(Boolean).sort((a, b) => a - b);
  const [unit, scale] = unitOf(known.at(-1) ?? 0, TIME_UNITS);
  const every = Math.ceil(grid.length / PALETTE.length);
  const lines = [...grid.keys()].filter((line) => line % every === 0);
  const traces = lines.flatMap((line, at) =>
    Object.keys(SIDES).map((name) =>
      curve(grid[line], (cell) => cell[name] && cell[name] / scale, {
        name: view.by ? plain(view.by.labels[line]) : SIDES[name],
        legendgroup: view.by ? String(line) : name,
        showlegend: !view.by || name === "ours",
        line: { color: view.by ? PALETTE[at] : COLOURS[name], dash: name === "ours" ? "solid" : "dot" },
        marker: { symbol: name === "ours" ? "circle" : "diamond-open" },
        meta: line,
      })));
  const wide = known.at(-1) > 20 * known[0];
  const layout = {
    title: chartTitle(`Modelled time: ${SIDES.ours} solid, ${SIDES.baseline} dotted`),
    xaxis: stepsOf(view.across),
    yaxis: titled(`time (${unit})`, wide ? { type: "log", minorloglabels: "complete" } : { type: "linear", rangemode: "tozero" }),
    legend: { title: { text: plain(view.by?.name ?? "") } },
  };
  return draw("curves", traces, layout, (point) => listSetting(grid[point.data.meta][point.x].setting));
}

function drawGains(grid) {
  const title = chartTitle(`Speed-up over the ${SIDES.baseline} tiling`);
  const xaxis = stepsOf(view.across);
  const clicked = (point) => listSetting(grid[view.by ? point.y : 0][point.x].setting);
  if (!view.by) {
    const trace = curve(grid[0], (cell) => cell.speedup, { line: { color: COLOURS.ours } });
    return draw("gains", [trace], { title, xaxis, yaxis: { ticksuffix: "x", rangemode: "tozero" } }, clicked);
  }
  const map = {
    type: "heatmap",
    z: grid.map((cells) => cells.map((cell) => cell.speedup ?? null)),
    hovertext: grid.map((cells) => cells.map((cell) => cell.text)),
    texttemplate: grid.flat().length <= MOST_LABELLED_CELLS ? "%{z:.2f}" : "",
    colorscale: [[0, "#f3f5f8"], [1, COLOURS.ours]],
    zmin: 1,
    zmax: Math.max(speedupAt(bestSetting), 1.1),
    colorbar: { ticksuffix: "x", thickness: 12, outlinewidth: 0 },
  };
  const ungridded = (axis) => ({ ...axis, showgrid: false, ticks: "" });
  return draw("gains", [map], { title, xaxis: ungridded(xaxis), yaxis: ungridded(stepsOf(view.by)) }, clicked);
}

function drawSweep() {
  const role = (label, own, other) =>
    chooser(label, sweptAxes.map((axis) => axis.name), sweptAxes.indexOf(view[own]), (at) => {
      if (view[other] === sweptAxes[at]) view[other] = view[own];
      view[own] = sweptAxes[at];
      drawSweep();
    });
  const held = heldAxes().map((axis) =>
    chooser(`at ${axis.name}`, axis.labels, view.held.get(axis), (at) => {
      view.held.set(axis, at);
      drawSweep();
    }));
  refill("sweep-controls", view.by && [role("across", "across", "by"), role("by", "by", "across")], held);
  const grid = sweepGrid();
  return Promise.all([drawCurves(grid), drawGains(grid)]);
}
