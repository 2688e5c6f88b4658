// The explorer's left side and its confusion matrix. Each count leads to its examples.
//
// A task's `counts(source, view)` returns a `key`, which changes when they do, and a function for each part that it has.
// `cells` gives those of the confusion matrix. The others give {caption, header, rows}, where a cell is a text, or
// {text, query} for a link.

import { contains, fill, html, one } from "cocobridge/dom.js";
import { drawMatrix, mixUps } from "cocobridge/matrix.js";
import { chosenRuns, follow } from "cocobridge/view.js";

const MOST_CLASSES = 100;

function fillTable(table, { caption, header, rows }) {
  const content = (cell) =>
    cell.query ? html("a", { class: "examples", href: `#${new URLSearchParams(cell.query)}` }, cell.text) : cell;
  const line = (cells, tagOf) =>
    html(
      "tr",
      {},
      cells.map((cell, column) => html(tagOf(column), {}, content(cell))),
    );
  const head = header && line(header, () => "th");
  const body = rows.map((cells) => line(cells, (column) => (column ? "td" : "th")));
  fill(table, caption && html("caption", {}, caption), head && html("thead", {}, head), html("tbody", {}, body));
}

/** Python scores the slices, as it does for `--where`. That takes a while, so only the latest view waits its turn. */
function sliceCounter(source, table) {
  let [wanted, busy] = [];
  return async (view) => {
    wanted = `${chosenRuns(view, source.tables.runs.length).run}?threshold=${encodeURIComponent(view.threshold)}`;
    if (busy) return;
    [busy, table.ariaBusy] = [true, "true"];
    try {
      for (let asked; asked !== wanted; ) {
        asked = wanted;
        const { header, rows } = await source.sliceCounts(asked);
        const names = source.tables.slices.map(({ name }) => ({ text: name, query: { slice: name } }));
        fillTable(table, { header: ["", ...header], rows: rows.map((cells, at) => [names[at], ...cells]) });
      }
    } catch (error) {
      fillTable(table, { caption: `The slices cannot be counted (${error.message}).`, rows: [] });
    }
    [busy, table.ariaBusy] = [false, "false"];
  };
}

/** A part is worked out only while it is open, and again only when what it depends on has changed. */
export function startOverview(source, task) {
  const { classes: names, nothing, slices } = source.tables;
  let [view, counts] = [];
  const countSlices = sliceCounter(source, one("#slices table"));
  const asTable = (id) => (part) => fillTable(one("table", part), counts[id]());
  const parts = {
    totals: ["totals", asTable("totals")],
    changes: ["changes", asTable("changes")],
    types: ["types", asTable("types")],
    classes: [
      "classes",
      (part) => {
        const { header, rows } = counts.classes();
        const found = rows.filter(([{ text }]) => contains(text, one("#find-class").value));
        fillTable(one("table", part), { header, rows: found.slice(0, MOST_CLASSES) });
      },
    ],
    confusions: [
      "cells",
      (part) => fill(one("table", part), html("tbody", {}, mixUps(names, (counts.mixed ?? counts.cells)(), 8))),
    ],
    matrix: [
      "cells",
      (part) => drawMatrix(one("div", part), { names, nothing, cells: counts.cells(), in_percent: counts.inPercent }),
    ],
    slices: ["slices", () => countSlices(view)],
  };
  function draw(id, opening = false) {
    const [part, [needs, paint]] = [one(`#${id}`), parts[id]];
    if (part) part.hidden = !counts[needs];
    if (part && !part.hidden && part.open !== opening) paint(part);
  }
  follow((now) => {
    const [before, earlier] = [counts, view];
    [view, counts] = [now, { ...task.counts(source, now), slices: slices.length > 0 }];
    if (counts.key !== before?.key) for (const id in parts) draw(id);
    else if (view.class !== earlier.class) draw("types");
  });
  for (const id in parts) one(`#${id} summary`)?.addEventListener("click", () => draw(id, true));
  one("#find-class").addEventListener("input", () => draw("classes"));
}
