// Bring the report to life.

import { all, contains, embedded, fill, one } from "cocobridge/dom.js";
import { drawLines } from "cocobridge/lines.js";
import { drawMatrix, mixUps } from "cocobridge/matrix.js";
import { startRunChoice } from "cocobridge/runs.js";
import { startSlider } from "cocobridge/slider.js";
import { enclosed } from "cocobridge/sources.js";
import { startViewer } from "cocobridge/viewer.js";

// Names start from the first and numbers from the largest. What is undefined is always last.
function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const column = heading.cellIndex;
  const ascending = heading.ariaSort ? heading.ariaSort === "descending" : column === 0;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const key = (row) => row.cells[column].dataset.value ?? row.cells[column].textContent;
  const order = column ? (a, b) => a - b : new Intl.Collator(undefined, { numeric: true }).compare;
  body.append(...[...body.rows].sort((a, b) => !key(a) - !key(b) || order(key(a), key(b)) * (ascending ? 1 : -1)));
}

const slider = embedded("#slider-data");
startRunChoice(slider.runs.length);
startSlider(slider);
for (const figure of all("figure.lines:has(script)")) drawLines(one(".plot", figure), embedded("script", figure));
for (const figure of all("[data-chart=confusion]")) {
  const { names, cells } = embedded("script", figure);
  drawMatrix(one(".plot", figure), names, cells);
  const list = one(".mix-ups", figure.parentElement);
  fill(one("tbody", list), mixUps(names, cells, 10));
  list.hidden = !one("td", list);
}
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
startViewer(await enclosed(), 12);
