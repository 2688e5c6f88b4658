// The explorer's counts of detections and objects at the chosen threshold, as `overview.js` describes them.

import { count, rate, rates } from "cocobridge/dom.js";
import { inWords, KINDS, MISSED, outcomesOf, TP, UNDER_THRESHOLD } from "cocobridge/outcomes.js";
import { changed } from "cocobridge/selection.js";
import { chosenRuns, position } from "cocobridge/view.js";

const OUTCOMES = ["tp", "fp", "fn"];
const sum = (values) => values.reduce((total, value) => total + value, 0);
const link = (text, query) => ({ text, query });

/** Count each class's detections and objects by their kind, in the one pass that most parts share. */
function countByClass({ tables, kept, run, objects, objectKind }) {
  const [detections, missed] = [0, 0].map(() => new Int32Array(tables.classes.length * KINDS.length));
  for (let at = 0; at < kept.length; at++) detections[run.label[kept[at]] * KINDS.length + run.kind[kept[at]]]++;
  for (let row = 0; row < objectKind.length; row++) missed[objects.label[row] * KINDS.length + objectKind[row]]++;
  const of = (counts, label) => [...counts.subarray(label * KINDS.length, (label + 1) * KINDS.length)];
  return tables.classes.map((_, label) => {
    const [found, lost] = [of(detections, label), of(missed, label)];
    return {
      counts: [found[TP], sum(found.slice(0, TP)), sum(lost.slice(0, TP))],
      types: [...found.slice(0, MISSED), lost[MISSED] + lost[UNDER_THRESHOLD], lost[UNDER_THRESHOLD]],
    };
  });
}

function cellsOf(outcomes, items = outcomes) {
  const [counts, side] = [new Map(), outcomes.tables.classes.length + 1];
  items.forEach((item) => {
    const cell = outcomes.cell(item);
    if (cell >= 0) counts.set(cell, (counts.get(cell) ?? 0) + 1);
  });
  return [...counts].sort((a, b) => a[0] - b[0]).map(([cell, value]) => [Math.floor(cell / side), cell % side, value]);
}

const cachedCounts = new WeakMap();

function totals(byClass) {
  const counted = OUTCOMES.map((_, outcome) => sum(byClass.map((each) => each.counts[outcome])));
  const links = OUTCOMES.map((type, outcome) => link(count(counted[outcome]), { class: "", type }));
  return {
    header: ["TP", "FP", "FN", "P", "R", "F1"],
    rows: [[...links, ...Object.values(rates(...counted)).map(rate)]],
  };
}

function changes(baseline, outcomes) {
  const names = { fixed: "objects fixed", broke: "objects broken", more_fp: "FP on images that now have more" };
  const rows = Object.entries(names).map(([change, name]) => {
    const matches = changed(baseline, outcomes, change);
    let total = 0;
    outcomes.forEach((item) => {
      total += matches(item, outcomes);
    });
    return [link(name, { change }), count(total)];
  });
  return { rows };
}

/** Count the error types. If a class is chosen, only that class is counted. */
function types(byClass, names, label) {
  const among = label === undefined ? byClass : [byClass[label]];
  const rows = KINDS.slice(0, TP).map((type, kind) => [
    link(kind === UNDER_THRESHOLD ? "of those, under threshold" : inWords(type), { type }),
    count(sum(among.map((each) => each.types[kind]))),
  ]);
  return { caption: label !== undefined && `For the class ${names[label]}`, rows };
}

function classes(byClass, names) {
  const errors = (label) => byClass[label].counts[1] + byClass[label].counts[2];
  const labels = [...names.keys()].filter((label) => byClass[label].counts.some(Boolean));
  const row = (label) => [
    link(names[label], errors(label) ? { class: label } : { class: label, type: "tp" }),
    ...OUTCOMES.map((type, outcome) => link(count(byClass[label].counts[outcome]), { class: label, type })),
  ];
  return { header: ["", "TP", "FP", "FN"], rows: labels.sort((a, b) => errors(b) - errors(a)).map(row) };
}

export function counts({ tables }, view) {
  const chosen = chosenRuns(view, tables.runs.length);
  const [outcomes, baseline] = [chosen.run, chosen.baseline].map((each) => outcomesOf(tables, each, view));
  if (!cachedCounts.has(outcomes)) cachedCounts.set(outcomes, countByClass(outcomes));
  const byClass = cachedCounts.get(outcomes);
  return {
    key: `${chosen.run} ${chosen.baseline} ${outcomes.threshold}`,
    totals: () => totals(byClass),
    changes: outcomes !== baseline && (() => changes(baseline, outcomes)),
    types: () => types(byClass, tables.classes, position(view.class, byClass.length)),
    classes: () => classes(byClass, tables.classes),
    mixed: () => cellsOf(outcomes, [...outcomes.takenFor.keys()]),
    cells: () => cellsOf(outcomes),
  };
}
