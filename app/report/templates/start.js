// Draws everything once, and marks the page as ready.

function openTarget(event) {
  const number = event.target.closest("[data-row]")?.dataset.row;
  if (number) openRow(rows[number]);
}

async function start() {
  document.addEventListener("click", openTarget);
  document.addEventListener("keydown", (event) => event.key === "Enter" && openTarget(event));
  drawFilters();
  const roofline = relist();
  const illegal = rows.find((row) => row.status === "illegal");
  await Promise.all([
    roofline,
    chooseRow(illegal ?? table.listed[0]),
    sweptAxes.length && drawSweep(),
    data.fronts && drawFronts(data.fronts),
  ]);
  document.body.dataset.ready = "true";
}

start();
