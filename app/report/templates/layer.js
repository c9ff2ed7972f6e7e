// One layer in full: our tiling beside the baseline, on the same scales.

const PIPE_WORK = {
  MTE2: "fetch", MTE1: "load L0", CUBE: "multiply", FIX: "write out",
  scalar: "issue steps", HBM: "spill past L2",
};

function bar(label, share, amount) {
  const fill = html("i", { style: `width: ${100 * Math.min(share, 1)}%` });
  return html(
    "tr",
    { class: share > 1 && "over" },
    html("td", {}, label),
    html("td", {}, html("div", { class: "stack" }, fill)),
    html("td", { class: "number" }, amount),
  );
}

function pipeBars(side, longest) {
  const timed = (label, cycles) => {
    const time = (side.time * cycles) / side.cycles;
    return bar(label, Math.min(time / longest, 1), duration(time));
  };
  const pipes = Object.entries(side.pipes).map(([pipe, cycles]) =>
    timed(`${pipe} (${PIPE_WORK[pipe]})`, cycles));
  return html("table", { class: "bars" }, timed(html("b", {}, "whole layer"), side.cycles), pipes);
}

function bufferBars(side) {
  const bars = side.buffers.map(([buffer, used, capacity]) =>
    bar(buffer, used / capacity, `${size(used)} of ${size(capacity)}`));
  return html("table", { class: "bars" }, bars);
}

function flowTable(side) {
  const line = (tag, cells) =>
    html("tr", {}, cells.map((cell, at) => html(tag, { class: at > 2 && "number" }, cell)));
  const flows = side.flows.map(([label, source, target, pipe, bytes, instructions, cycles]) => {
    const amounts = [pipe === "CUBE" ? "" : size(bytes), whole(instructions), whole(cycles)];
    return line("td", [label, `${source} → ${target}`, pipe, ...amounts]);
  });
  const head = line("th", ["transfer", "path", "pipe", "bytes", "instructions", "cycles"]);
  const table = html("table", { class: "flows" }, head, flows);
  return html("details", {}, html("summary", {}, "Every transfer"), table);
}

function loopNest(side) {
  const loops = side.loops.filter(([, trips, moves]) => trips > 1 || moves);
  const lines = loops.map(([over, trips, moves], depth) => {
    const indent = "  ".repeat(depth);
    return [`${indent}${whole(trips)} x ${over}\n`, moves && html("i", {}, `${indent}  ${moves}\n`)];
  });
  return html("pre", {}, lines);
}

function costsOf(side, scales) {
  return [
    html("h4", {}, "Cost graph", html("small", {}, "Bytes that the busiest core moves; HBM's are the whole chip's")),
    costGraph(side, scales.bytes),
    flowTable(side),
    html("h4", {}, "Busy time of each pipe"),
    pipeBars(side, scales.time),
    html("h4", {}, "Buffer occupancy"),
    bufferBars(side),
    side.loops.length > 0 && [html("h4", {}, "Loop nest"), loopNest(side)],
  ];
}

function sideView(name, side, scales) {
  const fields = Object.entries(side.tiling).map(([field, value]) => `${field}=${value}`);
  const time = side.flows ? `: ${duration(side.time)} ` : " ";
  const figures = side.flows &&
    `${whole(side.cycles)} cycles, ${side.cores} busy cores, ${size(side.traffic)} of global-memory traffic`;
  return html(
    "div",
    { class: name },
    html("h3", {}, SIDES[name], time, side.violations.length > 0 && statusBadge("illegal"), html("small", {}, figures)),
    side.flows && costsOf(side, scales),
    html("h4", {}, "Tiling"),
    html("pre", {}, fields.join("  ")),
  );
}

function remarksOn(row, detail) {
  // A verdict's message already lists the broken rules.
  const faults = row.status === "illegal" ? [] : (detail.baseline?.violations ?? []);
  const [ours, theirs] = detail.replay ?? [];
  const replayed = detail.replay &&
    `The replay, a second opinion, takes ${whole(ours)} cycles for ours and ${whole(theirs)} for the ${SIDES.baseline} tiling.`;
  const [low, high] = detail.sensitivity ?? [];
  const spread = detail.sensitivity &&
    `As the guessed constants vary, the speed-up runs from ${times(low)} to ${times(high)}.`;
  return html(
    "ul",
    {},
    faults.map(([rule, message]) =>
      html("li", { class: "fault" }, `The ${SIDES.baseline} tiling breaks ${rule}: ${message}`)),
    [replayed, spread, ...detail.notes].filter(Boolean).map((note) => html("li", {}, note)),
  );
}

async function showLayer(row) {
  const detail = await detailOf(row);
  const names = Object.keys(SIDES).filter((name) => detail[name]);
  const costed = names.map((name) => detail[name]).filter((side) => side.flows);
  const scales = {
    bytes: Math.max(...costed.map(mostBytes), 1),
    time: Math.max(...costed.map((side) => side.time)),
  };
  const facts = [row.shape, detail.kernel, describe(row.setting)].filter(Boolean);
  const record = html("pre", {}, JSON.stringify(detail.problem));
  refill(
    "layer",
    html("h2", {}, row.label, " ", statusBadge(row.status), html("small", {}, facts.join(" · "))),
    html("p", { class: "advice" }, detail.message),
    remarksOn(row, detail),
    html("div", { class: "pair" }, names.map((name) => sideView(name, detail[name], scales))),
    detail.problem && html("details", {}, html("summary", {}, "The problem as a record"), record),
  );
}
