// Start the report, given the module that selects a task's examples.

import { all, contains, embedded, fill, markWhatScrolls, one } from "cocobridge/dom.js";
import { startGallery } from "cocobridge/gallery.js";
import { drawLines, drawScatter } from "cocobridge/lines.js";
import { drawMatrix, mixUps } from "cocobridge/matrix.js";
import { startSlider } from "cocobridge/slider.js";
import { enclosed, uncompressed } from "cocobridge/sources.js";
import { startRunChoice } from "cocobridge/view.js";

// Names are first sorted in ascending order, and numbers in descending order. Undefined values always come last.
function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const column = heading.cellIndex;
  const ascending = heading.ariaSort ? heading.ariaSort === "descending" : column === 0;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const key = (row) => row.cells[column].dataset.value ?? row.cells[column].textContent;
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  const order = (a, b) => (column && !Number.isNaN(a - b) ? a - b : compare(a, b));
  body.append(...[...body.rows].sort((a, b) => !key(a) - !key(b) || order(key(a), key(b)) * (ascending ? 1 : -1)));
}

function drawCharts() {
  for (const figure of all("figure.lines:has(script)")) drawLines(one(".plot", figure), embedded("script", figure));
  for (const figure of all("figure.scatter")) drawScatter(one(".plot", figure), embedded("script", figure));
  for (const figure of all("figure.matrix")) {
    const [chart, list] = [embedded("script", figure), figure.nextElementSibling];
    drawMatrix(one(".plot", figure), chart);
    fill(one("tbody", list), mixUps(chart.names, chart.cells, 10));
    list.hidden = !one("a", list);
  }
}

export async function start(task) {
  markWhatScrolls();
  drawCharts();
  for (const heading of all(".sortable thead th")) heading.addEventListener("click", () => sortBy(heading));
  one("#find-class")?.addEventListener("input", ({ target }) => {
    for (const row of all("#classes tbody tr")) row.hidden = !contains(row.cells[0].textContent, target.value);
  });
  // The address holds the view, so links to sections leave it alone.
  for (const link of all("nav a")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      one(link.hash).scrollIntoView();
    });
  }
  addEventListener("beforeprint", () => {
    for (const details of all("details")) details.open = true;
  });
  const source = await enclosed();
  startRunChoice(source.tables.runs.length);
  if (one("#by-threshold")) startSlider(await uncompressed(one("#by-threshold").textContent));
  task.completeLinks?.(source);
  startGallery(source, task, 12);
}
