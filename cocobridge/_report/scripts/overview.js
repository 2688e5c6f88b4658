// The explorer's counts at the chosen threshold, each of which leads to its examples.

import { contains, count, fill, html, one, rate, rates } from "cocobridge/dom.js";
import { drawMatrix, mixUps } from "cocobridge/matrix.js";
import { IGNORED, inWords, KINDS, MISSED, outcomesOf, TP } from "cocobridge/outcomes.js";
import { changed, slotOf } from "cocobridge/selection.js";
import { chosenRuns, follow } from "cocobridge/view.js";

const MOST_CLASSES = 100;

function row(query, name, ...cells) {
  const link = html("a", { class: "examples", href: `#${new URLSearchParams(query)}` }, name);
  return html(
    "tr",
    {},
    html("th", { scope: "row" }, link),
    cells.map((cell) => html("td", {}, cell)),
  );
}

/** Count TP, FP and FN for each of `groups` values of `groupOf`. */
function tally(outcomes, groups, groupOf) {
  const counts = new Int32Array(3 * groups);
  outcomes.forEach((item) => {
    const kind = outcomes.kind(item);
    if (kind === IGNORED || (item < 0 && kind === TP)) return;
    const group = groupOf(item);
    if (group !== undefined) counts[3 * group + (kind === TP ? 0 : item < 0 ? 2 : 1)]++;
  });
  return (group) => [...counts.subarray(3 * group, 3 * group + 3)];
}

function cellsOf(outcomes) {
  const [counts, side] = [new Map(), outcomes.tables.classes.length + 1];
  outcomes.forEach((item) => {
    const cell = outcomes.cell(item);
    if (cell >= 0) counts.set(cell, (counts.get(cell) ?? 0) + 1);
  });
  return [...counts].sort((a, b) => a[0] - b[0]).map(([cell, value]) => [Math.floor(cell / side), cell % side, value]);
}

const PARTS = {
  totals(outcomes) {
    const counts = tally(outcomes, 1, () => 0)(0);
    const { precision, recall, f1 } = rates(...counts);
    const link = (type, index) => html("a", { class: "examples", href: `#type=${type}` }, count(counts[index]));
    const cells = [...["tp", "fp", "fn"].map(link), ...[precision, recall, f1].map(rate)];
    return html(
      "tr",
      {},
      cells.map((cell) => html("td", {}, cell)),
    );
  },
  changes(outcomes, baseline) {
    const names = { fixed: "objects fixed", broke: "objects broken", more_fp: "FP on images that have more" };
    return Object.entries(names).map(([change, name]) => {
      const matches = changed(baseline, outcomes, change);
      let total = 0;
      outcomes.forEach((item) => {
        total += matches(item, outcomes);
      });
      return row({ change }, name, count(total));
    });
  },
  types(outcomes) {
    const counts = tally(outcomes, KINDS.length, outcomes.kind);
    return KINDS.slice(0, TP).map((type, kind) =>
      row({ type }, inWords(type), count(counts(kind)[kind < MISSED ? 1 : 2])),
    );
  },
  classes(outcomes) {
    const { classes } = outcomes.tables;
    const counts = tally(outcomes, classes.length, outcomes.label);
    const errors = (label) => counts(label)[1] + counts(label)[2];
    const search = one("#find-class").value;
    const labels = [...classes.keys()].filter(
      (label) => counts(label).some(Boolean) && contains(classes[label], search),
    );
    labels.sort((a, b) => errors(b) - errors(a));
    return labels
      .slice(0, MOST_CLASSES)
      .map((label) => row({ class: label }, classes[label], ...counts(label).map(count)));
  },
  confusions: (outcomes) => mixUps(outcomes.tables.classes, cellsOf(outcomes), 8),
  slices: (outcomes) =>
    outcomes.tables.fields.flatMap((field) => {
      const counts = tally(outcomes, field.slices[0]?.chosen.length ?? 0, slotOf(outcomes, field));
      return field.slices.map(({ value, chosen }) => {
        const sums = [0, 0, 0];
        chosen.forEach((inside, slot) => {
          if (inside) for (const [outcome, each] of counts(slot).entries()) sums[outcome] += each;
        });
        const slice = `${field.name}=${value}`;
        return row({ slice }, slice, count(sums[1]), count(sums[2]), rate(rates(...sums).recall));
      });
    }),
};

/** A part is worked out only while it is open, and again only when the runs or the threshold change. */
export function startOverview(tables) {
  let sides = [];
  function draw(id) {
    const part = one(`#${id}`);
    if (part.closest("details:not([open]), [hidden]")) return;
    if (id === "matrix") drawMatrix(one("div", part), tables.classes, cellsOf(sides[0]));
    else fill(one("tbody", part), PARTS[id](...sides));
  }
  const ids = [...Object.keys(PARTS), "matrix"];
  follow((view) => {
    const { run, baseline } = chosenRuns(view, tables.runs.length);
    const now = [run, baseline].map((each) => outcomesOf(tables, each, view));
    if (now.every((side, index) => side === sides[index])) return;
    sides = now;
    one("#changes").hidden = run === baseline;
    ids.forEach(draw);
  });
  for (const id of ids) one(`details#${id}:not([open])`)?.addEventListener("toggle", () => draw(id));
  for (const id of ids) one(`details#${id}[open] summary`)?.addEventListener("click", () => setTimeout(draw, 0, id));
  one("#find-class").addEventListener("input", () => draw("classes"));
}
