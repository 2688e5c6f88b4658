// The report's section on the score threshold: a table and three plots, for all classes or one.

import { all, count, fill, one, rate, rates } from "cocobridge/dom.js";
import { drawLines } from "cocobridge/lines.js";

const sum = (labels, value) => labels.reduce((total, label) => total + value(label), 0);

/** Turn counts between stops into counts at or above each. */
function atOrAbove(between, labels, stops) {
  const totals = stops.map((_, stop) => sum(labels, (label) => between[label][stop]));
  for (let stop = totals.length - 2; stop >= 0; stop--) totals[stop] += totals[stop + 1];
  return totals;
}

function tally(data, run, labels) {
  const objects = sum(labels, (label) => data.objects[label]);
  const point = (threshold, tp, fp) => ({ threshold, tp, fp, fn: objects - tp, ...rates(tp, fp, objects - tp) });
  const [tp, fp] = [run.tp, run.fp].map((between) => atOrAbove(between, labels, data.stops));
  const thresholds = new Set(labels.map((label) => run.thresholds[label]));
  const own = [0, 1].map((outcome) => sum(labels, (label) => run.own[label][outcome]));
  return {
    stops: data.stops.map((threshold, stop) => point(threshold, tp[stop], fp[stop])),
    own: point(thresholds.size === 1 ? [...thresholds][0] : "per class", ...own),
  };
}

export function startSlider(data) {
  const [slider, choice, reset] = ["#slider", "#class", "#own"].map((selector) => one(selector));

  function show() {
    const labels = choice.value === "" ? [...data.objects.keys()] : [Number(choice.value)];
    const tallies = data.runs.map((run) => tally(data, run, labels));
    const moved = !reset.disabled;
    if (!moved) {
      const reached = data.stops.findLastIndex((stop) => stop <= tallies[0].own.threshold);
      slider.value = reached < 0 ? data.stops.length / 2 : reached;
    }
    const threshold = moved ? data.stops[slider.value] : undefined;
    slider.setAttribute("aria-valuetext", threshold ?? "the operating point");
    tallies.forEach((each, index) => {
      const at = moved ? each.stops[slider.value] : each.own;
      const texts = [at.threshold, ...[at.tp, at.fp, at.fn].map(count), ...[at.precision, at.recall, at.f1].map(rate)];
      for (const [column, cell] of all("td", one("#counts tbody").rows[index]).entries()) fill(cell, texts[column]);
    });
    for (const plot of all("[data-rate]")) {
      const { rate: key, title } = plot.dataset;
      const lines = tallies.map(({ stops, own }, index) => {
        const defined = stops.filter((at) => Number.isFinite(at[key]));
        const [x, y] = ["threshold", key].map((name) => defined.map((at) => at[name]));
        return [data.runs[index].name, data.runs[index].colour, x, y, [own.threshold, own[key]]];
      });
      const limits = [data.stops[0], data.stops.at(-1)];
      drawLines(plot, { lines, limits, across: "score threshold", up: title }, threshold);
    }
    for (const name of all(".chosen-class")) fill(name, choice.selectedOptions[0].text);
  }

  const follow = (moved) => () => {
    reset.disabled = !moved;
    show();
  };
  slider.addEventListener("input", follow(true));
  reset.addEventListener("click", follow(false));
  choice.addEventListener("input", show);
  show();
}
