// The examples of a task that scores each sample by itself: images ranked by their own metrics, and drawn by Python.

import { count, counted, metricText } from "cocobridge/dom.js";
import { describeDrawings } from "cocobridge/drawings.js";
import { Highest, imageName, inSliceOfImages } from "cocobridge/gallery.js";
import { chosenRuns, position } from "cocobridge/view.js";

export const PER_PAGE = 12;
const finite = (value) => Math.min(Math.max(value, -1e300), 1e300);

/** Return the test of a cell of the confusion matrix that the view asks for, if it asks for any. */
function cellTest({ classes }, view) {
  const [nothing, label] = [classes.length, position(view.class, classes.length)];
  const is = (own) => (label === undefined ? own !== nothing : own === label);
  const types = {
    fp: (truth, predicted) => truth !== predicted && is(predicted),
    fn: (truth, predicted) => truth !== predicted && is(truth),
    tp: (truth, predicted) => truth === predicted && is(truth),
    wrong_class: (truth, predicted) => truth !== predicted && Math.max(truth, predicted) < nothing,
  };
  const tests = Object.hasOwn(types, view.type) ? [types[view.type]] : [];
  if (label !== undefined) tests.push((truth, predicted) => truth === label || predicted === label);
  if (view.pair) tests.push((truth, predicted) => `${truth}-${predicted}` === view.pair);
  return tests.length ? (truth, predicted) => tests.every((test) => test(truth, predicted)) : undefined;
}

/** Count, by image, what is in the cells that pass. */
function amounts({ cells: { image, truth, predicted, count: counts } }, images, test) {
  const sums = new Float64Array(images);
  for (let row = 0; row < counts.length; row++) if (test(truth[row], predicted[row])) sums[image[row]] += counts[row];
  return sums;
}

class Selection {
  constructor(source, view, most) {
    const { tables } = source;
    const { run, baseline } = chosenRuns(view, tables.runs.length);
    Object.assign(this, { source, tables, view, indices: [...new Set([baseline, run])], run: tables.runs[run] });
    this.sides = this.indices.map((index) => tables.runs[index]);
    this.label = tables.class_metric.name ? position(view.class, tables.classes.length) : undefined;
    this.test = cellTest(tables, view);
    this.sums = this.test && amounts(this.run, tables.images.id.length, this.test);
    this.overall = this.sides.map(({ metrics }) => metrics.find(({ name }) => name === tables.unit_metric.name).values);
    this.ofClass = this.label === undefined ? undefined : this.sides.map((side) => this.#classValues(side));
    this.#rank(most);
  }

  #classValues({ by_class: { image, label, value } }) {
    const values = new Float64Array(this.tables.images.id.length).fill(Number.NaN);
    for (let row = 0; row < label.length; row++) if (label[row] === this.label) values[image[row]] = value[row];
    return values;
  }

  /** With a class, images go by that class's own metric. With only a type or a confusion, by how much of it they have. */
  #rank(most) {
    const { tables, view, sums } = this;
    const signed = (values, { lower }) => values.map((each) => (image) => finite(lower ? each[image] : -each[image]));
    const whole = signed(this.overall, tables.unit_metric);
    const badness = this.ofClass ? signed(this.ofClass, tables.class_metric) : whole;
    const [before, now] = [badness[0], badness.at(-1)];
    const gain = (image) => (before(image) - now(image)) * (view.change === "broke" ? -1 : 1);
    const [changes, inSlice] = [view.change && this.sides.length > 1, inSliceOfImages(tables, view) ?? (() => true)];
    const byAmount = sums && !this.ofClass;
    const worst = changes ? gain : byAmount ? (image) => sums[image] : now;
    const weigh = view.sort === "order" ? () => 0 : view.sort === "best" ? (image) => -now(image) : worst;
    const defined = (value) => (Number.isNaN(value) ? -Number.MAX_VALUE : value);
    this.images = [...tables.images.id.keys()].filter(
      (image) => (!sums || sums[image]) && (!changes || gain(image) > 0) && inSlice(image),
    );
    const ties = (image) => (view.sort ? 0 : defined(whole.at(-1)(image)));
    const highest = new Highest(most);
    for (const image of this.images.toSorted((a, b) => ties(b) - ties(a))) highest.add(defined(weigh(image)), image);
    this.entries = highest.values().map((image) => ({ image }));
    this.total = this.images.length;
    this.summary = counted(this.total, tables.unit);
    this.isCounted = Boolean(sums && (view.type || view.pair)) && tables.counts !== tables.unit;
    if (this.isCounted) {
      const total = this.images.reduce((sum, image) => sum + sums[image], 0);
      this.summary = `${counted(total, tables.counts)} in ${this.summary}`;
    }
  }

  #metric(column, image) {
    const { name, is_whole: isWhole } = this.run.metrics[column];
    const text = ({ metrics }) => metricText(metrics[column].values[image], isWhole ? 0 : this.tables.decimals);
    return `${name} ${[...new Set(this.sides.map(text))].join(" → ")}`;
  }

  #caption(image) {
    const { tables, view, run } = this;
    const isBrief = ({ name, values }) =>
      [tables.unit_metric.name, "TP", "FP", "FN"].includes(name) || typeof values[image] === "string";
    const lines = [
      run.metrics.flatMap((each, column) => (isBrief(each) ? this.#metric(column, image) : [])).join(", "),
    ];
    if (this.ofClass && tables.counts !== tables.unit) {
      const values = this.ofClass.map((each) => metricText(each[image], tables.decimals)).join(" → ");
      lines.unshift(`${tables.class_metric.name} of ${tables.classes[this.label]}: ${values}`);
    }
    if (this.isCounted) {
      const pair = view.pair?.split("-").map((label) => tables.classes[label] ?? tables.nothing);
      const types = { fp: "falsely predicted", fn: "not found", tp: "found", wrong_class: "of the wrong class" };
      const what = pair ? `of ${pair.join(" taken for ")}` : (types[view.type] ?? "");
      lines.unshift(`${counted(this.sums[image], tables.counts)} ${what}`);
    }
    return [imageName(tables, image), ...lines];
  }

  /** Without a filter, the errors stand out. A confusion has two shapes, of which a type may mean only one. */
  #isAsked({ look, classes }) {
    const { tables, view } = this;
    if (!this.test) return look === "fp" || look === "fn";
    const cell = classes.map((name) => (name === null ? tables.classes.length : tables.classes.indexOf(name)));
    const isOtherSide = [view.type, look].sort().join() === "fn,fp";
    return look !== "ignored" && !isOtherSide && this.test(...cell);
  }

  async describe(entry, opened) {
    const isAsked = (shape) => this.#isAsked(shape);
    const { rows, list } = await describeDrawings(this.source, entry, this.indices, isAsked, opened);
    const metrics = this.run.metrics.map((_, column) => ({ text: this.#metric(column, entry.image) }));
    return { rows, caption: this.#caption(entry.image), list: [...metrics, ...list] };
  }

  table() {
    const { run, tables, ofClass } = this;
    const further = ofClass ? [[`${tables.class_metric.name} of ${tables.classes[this.label]}`, ofClass.at(-1)]] : [];
    const columns = [...run.metrics.map(({ key, values }) => [key, values]), ...further];
    return [
      ["run", tables.unit, ...columns.map(([name]) => name)],
      ...this.images.map((image) => [run.name, imageName(tables, image), ...columns.map(([, each]) => each[image])]),
    ];
  }
}

export const select = (source, view, most) => new Selection(source, view, most);

/** Return the explorer's counts, as `overview.js` describes them. */
export function counts({ tables }, view) {
  const { run, baseline } = chosenRuns(view, tables.runs.length);
  const { class_columns: columns, class_rows: rows, confusion } = tables.runs[run];
  const changed = (change) => count(new Selection({ tables }, { run, baseline, change }, 1).total);
  const cell = (label) => (text, at) => {
    const [type] = columns[at];
    return type === "fp" || type === "fn" ? { text, query: { class: label, type } } : text;
  };
  const row = ([label, ...texts]) => [
    { text: tables.classes[label], query: { class: label } },
    ...texts.map(cell(label)),
  ];
  const change = (name, text) => [{ text: `${tables.unit}s that got ${text}`, query: { change: name } }, changed(name)];
  return {
    key: `${run} ${baseline}`,
    changes:
      run !== baseline &&
      "metrics" in tables.runs[run] &&
      (() => ({ rows: [change("fixed", "better"), change("broke", "worse")] })),
    classes: rows.length > 0 && (() => ({ header: ["", ...columns.map(([, title]) => title)], rows: rows.map(row) })),
    cells: confusion.length > 0 && (() => confusion),
    inPercent: tables.counts === "pixel",
  };
}
