// The explorer's counts at the chosen threshold, each of which leads to its examples.

import { contains, count, fill, html, one, rate, rates } from "cocobridge/dom.js";
import { drawMatrix, mixUps } from "cocobridge/matrix.js";
import { IGNORED, inWords, KINDS, MISSED, outcomesOf, TP } from "cocobridge/outcomes.js";
import { changed, slotOf } from "cocobridge/selection.js";
import { chosenRuns, follow } from "cocobridge/view.js";

const MOST_CLASSES = 100;
const sum = (values) => values.reduce((total, value) => total + value, 0);

function row(query, name, ...cells) {
  const link = html("a", { class: "examples", href: `#${new URLSearchParams(query)}` }, name);
  return html(
    "tr",
    {},
    html("th", { scope: "row" }, link),
    cells.map((cell) => html("td", {}, cell)),
  );
}

/** Count each class's detections and objects by their kind, in the one pass that most parts share. */
function census({ tables, kept, run, objects, objectKind }) {
  const [detections, missed] = [0, 0].map(() => new Int32Array(tables.classes.length * KINDS.length));
  for (let at = 0; at < kept.length; at++) detections[run.label[kept[at]] * KINDS.length + run.kind[kept[at]]]++;
  for (let row = 0; row < objectKind.length; row++) missed[objects.label[row] * KINDS.length + objectKind[row]]++;
  const of = (counts, label) => [...counts.subarray(label * KINDS.length, (label + 1) * KINDS.length)];
  return tables.classes.map((_, label) => {
    const [found, lost] = [of(detections, label), of(missed, label)];
    return {
      counts: [found[TP], sum(found.slice(0, TP)), sum(lost.slice(0, TP))],
      types: [...found.slice(0, MISSED), ...lost.slice(MISSED, TP)],
    };
  });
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

function cellsOf(outcomes, items = outcomes) {
  const [counts, side] = [new Map(), outcomes.tables.classes.length + 1];
  items.forEach((item) => {
    const cell = outcomes.cell(item);
    if (cell >= 0) counts.set(cell, (counts.get(cell) ?? 0) + 1);
  });
  return [...counts].sort((a, b) => a[0] - b[0]).map(([cell, value]) => [Math.floor(cell / side), cell % side, value]);
}

const PARTS = {
  totals({ byClass }) {
    const counts = [0, 1, 2].map((outcome) => sum(byClass.map((each) => each.counts[outcome])));
    const { precision, recall, f1 } = rates(...counts);
    const link = (type, index) => html("a", { class: "examples", href: `#type=${type}` }, count(counts[index]));
    const cells = [...["tp", "fp", "fn"].map(link), ...[precision, recall, f1].map(rate)];
    return html(
      "tr",
      {},
      cells.map((cell) => html("td", {}, cell)),
    );
  },
  changes({ outcomes, baseline }) {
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
  types: ({ byClass }) =>
    KINDS.slice(0, TP).map((type, kind) =>
      row({ type }, inWords(type), count(sum(byClass.map((each) => each.types[kind])))),
    ),
  classes({ outcomes, byClass }) {
    const { classes } = outcomes.tables;
    const counts = (label) => byClass[label].counts;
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
  confusions: ({ outcomes }) => mixUps(outcomes.tables.classes, cellsOf(outcomes, [...outcomes.takenFor.keys()]), 8),
  slices: ({ outcomes }) =>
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
  let shown = {};
  function draw(id, opening = false) {
    const part = one(`#${id}`);
    if (part.hidden || part.open === opening) return;
    if (id === "matrix") drawMatrix(one("div", part), tables.classes, cellsOf(shown.outcomes));
    else fill(one("tbody", part), PARTS[id](shown));
  }
  const ids = [...Object.keys(PARTS), "matrix"];
  follow((view) => {
    const { run, baseline } = chosenRuns(view, tables.runs.length);
    const now = [run, baseline].map((each) => outcomesOf(tables, each, view));
    if (now[0] === shown.outcomes && now[1] === shown.baseline) return;
    shown = { outcomes: now[0], baseline: now[1], byClass: census(now[0]) };
    one("#changes").hidden = run === baseline;
    for (const id of ids) draw(id);
  });
  for (const id of ids) one(`#${id} summary`)?.addEventListener("click", () => draw(id, true));
  one("#find-class").addEventListener("input", () => draw("classes"));
}
