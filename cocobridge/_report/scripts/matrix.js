// The confusion matrix, as a table. A cell is [actual label, predicted label, count]; the last label is for no class.

import { contains, count, fill, html, markWhatScrolls } from "cocobridge/dom.js";

const MOST_CLASSES = 100;
const PRINTED_COLUMNS = 22;

function table({ names, cells, nothing, in_percent: inPercent }, rows, columns) {
  const name = (label) => names[label] ?? nothing;
  const totals = new Float64Array(names.length + 1);
  const counts = new Map();
  for (const [actual, predicted, value] of cells) {
    totals[actual] += value;
    counts.set(actual * totals.length + predicted, value);
  }
  const cell = (actual, predicted) => {
    const value = counts.get(actual * totals.length + predicted);
    if (!value) return document.createElement("td");
    const depth = Math.round(12 + 55 * Math.sqrt(value / totals[actual]));
    const title = `actual ${name(actual)}, predicted ${name(predicted)}: ${count(value)}`;
    const text = inPercent ? Math.round((100 * value) / totals[actual]) || "<1" : value;
    const link = html("a", { class: "examples", href: `#pair=${actual}-${predicted}`, title }, text);
    return html("td", { class: actual === predicted ? "tp" : "fp", style: `--depth: ${depth}%` }, link);
  };
  const heading = (label) => html("th", { scope: "col" }, html("span", {}, name(label)));
  const row = (actual) => [html("th", { scope: "row" }, name(actual)), columns.map((each) => cell(actual, each))];
  return html(
    "table",
    {},
    html("thead", {}, html("tr", {}, html("th", {}, "actual ↓ predicted →"), columns.map(heading))),
    html(
      "tbody",
      {},
      rows.map((actual) => html("tr", {}, row(actual))),
    ),
  );
}

/** Return the labels that the search finds and those mixed up with them, and how many there is no room for. */
function labelsFor(names, cells, search) {
  const found = names.map((name) => contains(name, search));
  const weights = new Map();
  for (const [actual, predicted, value] of cells) {
    if (!found[actual] && !found[predicted]) continue;
    for (const label of [actual, predicted]) weights.set(label, (weights.get(label) ?? 0) + value);
  }
  weights.delete(names.length);
  const largest = [...weights.keys()].sort((a, b) => found[b] - found[a] || weights.get(b) - weights.get(a));
  const labels = largest.slice(0, MOST_CLASSES).sort((a, b) => a - b);
  const hasNothing = cells.some((cell) => cell[0] === names.length || cell[1] === names.length);
  return {
    labels: hasNothing ? [...labels, names.length] : labels,
    hasNothing,
    leftOut: largest.length - labels.length,
  };
}

/** Paper does not scroll, so there the columns come in blocks, each with the rows that have a count in it. */
function blocks(chart, labels) {
  const length = Math.ceil(labels.length / PRINTED_COLUMNS);
  const each = Math.ceil(labels.length / length);
  return Array.from({ length }, (_, block) => {
    const columns = labels.slice(block * each, (block + 1) * each);
    const used = new Set(chart.cells.filter((cell) => columns.includes(cell[1])).map((cell) => cell[0]));
    return table(
      chart,
      labels.filter((label) => used.has(label)),
      columns,
    );
  });
}

/** `chart` is as `charts.Matrix` describes it. */
export function drawMatrix(element, chart) {
  const { names, cells } = chart;
  const body = html("div");
  const draw = (search) => {
    const { labels, hasNothing, leftOut } = labelsFor(names, cells, search);
    const look = `matrix scroll screen${hasNothing ? " ends-in-nothing" : ""}`;
    fill(
      body,
      leftOut > 0 &&
        html("p", { class: "note" }, `The ${count(leftOut)} smallest classes are left out. Search to see them.`),
      html("div", { class: look, tabindex: 0 }, table(chart, labels, labels)),
      html("div", { class: "matrix paper" }, blocks(chart, labels)),
    );
    markWhatScrolls(body);
  };
  const search = { type: "search", placeholder: "Find a class", "aria-label": "Find a class", class: "screen" };
  fill(element, names.length > 12 && html("input", { ...search, input: (event) => draw(event.target.value) }), body);
  draw("");
}

/** List the largest cells between two classes, each as a link. */
export function mixUps(names, cells, most) {
  const mixed = cells.filter(([a, b]) => a !== b && a < names.length && b < names.length).sort((a, b) => b[2] - a[2]);
  if (!mixed.length) return [html("tr", {}, html("td", {}, "No class is taken for another."))];
  return mixed.slice(0, most).map(([actual, predicted, value]) => {
    const link = html("a", { class: "examples", href: `#pair=${actual}-${predicted}` });
    fill(link, `${names[actual]} taken for ${names[predicted]}`);
    return html("tr", {}, html("th", { scope: "row" }, link), html("td", {}, count(value)));
  });
}
