// The report's section on the score threshold: a table and three plots, for all classes or one.

import { all, count, fill, one, rate, rates, stepFromPlaceholder } from "cocobridge/dom.js";
import { drawLines } from "cocobridge/lines.js";

const sum = (labels, value) => labels.reduce((total, label) => total + value(label), 0);

/** Turn counts between levels into counts at or above each. Above the last level, there are none. */
function atOrAbove({ label, level, count: counts }, chosen, levels) {
  const totals = new Float64Array(levels.length + 1);
  for (let row = 0; row < counts.length; row++) if (chosen.has(label[row])) totals[level[row]] += counts[row];
  for (let at = levels.length - 1; at >= 0; at--) totals[at] += totals[at + 1];
  return totals;
}

function firstReaching(levels, threshold) {
  let [low, high] = [0, levels.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    [low, high] = levels[middle] < threshold ? [middle + 1, high] : [low, middle];
  }
  return low;
}

function tally(data, run, labels) {
  const objects = sum(labels, (label) => data.objects[label]);
  const point = (threshold, tp, fp) => ({ threshold, tp, fp, fn: objects - tp, ...rates(tp, fp, objects - tp) });
  const [tp, fp] = [run.tp, run.fp].map((between) => atOrAbove(between, new Set(labels), data.levels));
  const thresholds = new Set(labels.map((label) => run.thresholds[label]));
  const own = [0, 1].map((outcome) => sum(labels, (label) => run.own[label][outcome]));
  /** A large run's page does not hold every score. It then counts at the next level, and shows that one. */
  const at = (threshold) => {
    const level = firstReaching(data.levels, threshold);
    return point(data.has_every_score ? threshold : (data.levels[level] ?? threshold), tp[level], fp[level]);
  };
  return { at, own: point(thresholds.size === 1 ? [...thresholds][0] : "per class", ...own) };
}

export function startSlider(data) {
  const [slider, field, choice, reset] = ["#slider", "#score", "#class", "#own"].map((selector) => one(selector));
  /** Undefined while each run and class keeps its own. */
  let threshold;
  slider.max = data.stops.length - 1;
  stepFromPlaceholder(field);

  function show() {
    const labels = choice.value === "" ? [...data.objects.keys()] : [Number(choice.value)];
    const tallies = data.runs.map((run) => tally(data, run, labels));
    const moved = threshold !== undefined;
    const reached = data.stops.findLastIndex((stop) => stop <= (threshold ?? tallies[0].own.threshold));
    slider.value = reached < 0 && !moved ? data.stops.length / 2 : reached;
    slider.setAttribute("aria-valuetext", threshold ?? "the operating point");
    [reset.disabled, field.placeholder] = [!moved, tallies[0].own.threshold];
    if (field !== document.activeElement) field.value = threshold ?? "";
    tallies.forEach((each, index) => {
      const at = moved ? each.at(threshold) : each.own;
      const texts = [at.threshold, ...[at.tp, at.fp, at.fn].map(count), ...[at.precision, at.recall, at.f1].map(rate)];
      for (const [column, cell] of all("td", one("#counts tbody").rows[index]).entries()) fill(cell, texts[column]);
    });
    for (const plot of all("[data-rate]")) {
      const { rate: key, title } = plot.dataset;
      const lines = tallies.map(({ at: counted, own }, index) => {
        const defined = data.stops.map(counted).filter((at) => Number.isFinite(at[key]));
        const [x, y] = ["threshold", key].map((name) => defined.map((at) => at[name]));
        return [data.runs[index].name, data.colours[index], x, y, [own.threshold, own[key]]];
      });
      const limits = [data.stops[0], data.stops.at(-1)];
      drawLines(plot, { lines, limits, across: "score threshold", up: title }, threshold);
    }
    for (const name of all(".chosen-class")) fill(name, choice.selectedOptions[0].text);
  }

  const follow = (read) => () => {
    threshold = read();
    show();
  };
  slider.oninput = follow(() => data.stops[slider.value]);
  field.oninput = follow(() => (field.value === "" ? undefined : field.valueAsNumber));
  reset.onclick = follow(() => undefined);
  choice.addEventListener("input", show);
  show();
}
