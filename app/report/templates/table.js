// The table: filtered, sorted, and drawn one page at a time.

const ROWS_PER_PAGE = 15;

const figure = (title, value, written) =>
  ({ title, value, cell: (row) => (value(row) == null ? "–" : written(value(row))), number: true });
const leading = (row) => row.ours ?? row.baseline;

const MEASURED = figure("measured", (row) => row.measured, duration);
const SAVED = figure("saved", (row) => row.speedup && row.saved, duration);
const profiled = rows.some((row) => row.measured != null);

const COLUMNS = [
  {
    title: "layer",
    class: "name",
    value: (row) => row.label,
    cell: (row) => [row.label, row.shape !== `conv3d ${row.label}` && html("small", {}, row.shape)],
  },
  ...sweptAxes.map((axis) => ({
    title: axis.name,
    value: (row) => placeOn(axis, row.setting),
    cell: (row) => axis.labels[placeOn(axis, row.setting)],
  })),
  { title: "status", value: (row) => row.status, cell: (row) => statusBadge(row.status) },
  figure("calls", (row) => row.count, whole),
  ...(profiled ? [MEASURED] : []),
  figure(SIDES.baseline, (row) => row.baseline?.time, duration),
  figure(SIDES.ours, (row) => row.ours?.time, duration),
  figure("speed-up", (row) => row.speedup, times),
  SAVED,
  figure("traffic", (row) => leading(row)?.traffic, size),
  figure("L1 use", (row) => leading(row)?.l1_bytes, size),
  figure("cube busy", (row) => leading(row)?.utilisation, percent),
  { ...figure("bottleneck", (row) => leading(row)?.bottleneck, String), number: false },
];

const table = {
  sortedBy: data.fronts ? COLUMNS[0] : profiled ? MEASURED : SAVED,
  descending: !data.fronts,
  page: 0,
  search: "",
  status: null,
  places: new Map(),
  listed: [],
  chosen: null,
};

const passes = (row) =>
  (!table.status || row.status === table.status) &&
  [...table.places].every(([axis, place]) => place < 0 || placeOn(axis, row.setting) === place) &&
  `${row.label} ${row.shape}`.toLowerCase().includes(table.search.toLowerCase());

const alphabet = new Intl.Collator("en", { numeric: true });

// Rows without a value come last in either direction.
function compare(first, second) {
  const [a, b] = [first, second].map(table.sortedBy.value);
  if (a == null || b == null) return (a == null) - (b == null);
  const order = typeof a === "string" ? alphabet.compare(a, b) : a - b;
  return table.descending ? -order : order;
}

function relist(changes = {}) {
  Object.assign(table, changes, { page: 0 });
  table.listed = rows.filter(passes).sort(compare);
  drawPage();
  return drawRoofline(table.listed);
}

const classOf = (column) => column.class ?? (column.number && "number");

function heading(column) {
  const current = column === table.sortedBy;
  const onclick = () => relist({ sortedBy: column, descending: current ? !table.descending : !!column.number });
  const order = current && (table.descending ? "descending" : "ascending");
  return html("th", { class: classOf(column), "aria-sort": order }, html("button", { onclick }, column.title));
}

function drawPage() {
  const first = table.page * ROWS_PER_PAGE;
  const shown = table.listed.slice(first, first + ROWS_PER_PAGE);
  const line = (row) =>
    html(
      "tr",
      { "data-row": row.number, class: row === table.chosen && "chosen", tabindex: 0 },
      COLUMNS.map((column) => html("td", { class: classOf(column) }, column.cell(row))),
    );
  refill("rows", html("tr", {}, COLUMNS.map(heading)), shown.map(line));
  const turn = (label, step, disabled) => {
    const onclick = () => {
      table.page += step;
      drawPage();
    };
    return html("button", { onclick, disabled }, label);
  };
  const [last, count] = [first + shown.length, table.listed.length];
  refill(
    "pager",
    count > ROWS_PER_PAGE && [turn("previous", -1, first === 0), turn("next", 1, last === count)],
    count ? `${whole(first + 1)} to ${whole(last)} of ${whole(count)}` : "No row matches.",
  );
}

function drawFilters() {
  const statuses = [...new Set(rows.map((row) => row.status))];
  const oninput = (event) => relist({ search: event.target.value });
  refill(
    "filters",
    html("input", { type: "search", placeholder: "find a layer", "aria-label": "find a layer", oninput }),
    statuses.length > 1 && chooser("status", ["all", ...statuses], 0, (at) => relist({ status: statuses[at - 1] })),
    sweptAxes.map((axis) =>
      chooser(axis.name, ["all", ...axis.labels], (table.places.get(axis) ?? -1) + 1, (at) => {
        table.places.set(axis, at - 1);
        relist();
      })),
  );
}

function listSetting(setting) {
  table.places = new Map(sweptAxes.map((axis) => [axis, placeOn(axis, setting)]));
  drawFilters();
  relist({ search: "", status: null });
  chooseRow(table.listed[0]);
  byId("listing").scrollIntoView({ behavior: "smooth" });
}

function chooseRow(row) {
  table.chosen = row;
  drawPage();
  return showLayer(row);
}

async function openRow(row) {
  await chooseRow(row);
  byId("layer").scrollIntoView({ behavior: "smooth" });
}
