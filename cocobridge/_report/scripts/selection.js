// Which items a view asks for, and in which order.

import { IGNORED, KINDS, MISSED, TP } from "cocobridge/outcomes.js";

/** A found object is shown by its detection, and so is the type of an error that was aimed at one. */
function ofType({ kind }, type) {
  const wanted = KINDS.indexOf(type);
  if (type === "all") return (item) => item >= 0 || kind(item) !== TP;
  if (type === "fp") return (item) => item >= 0 && kind(item) < TP;
  if (type === "fn") return (item) => item < 0 && kind(item) < TP;
  if (wanted < 0) return (item) => kind(item) < TP;
  if (wanted === IGNORED) return (item) => kind(item) === IGNORED;
  return (item) => kind(item) === wanted && item < 0 === (wanted >= MISSED && wanted !== TP);
}

/** A true positive goes with its object. So does a false one, unless it has the property itself, as it has a size. */
export function slotOf(outcomes, field) {
  const own = field.detections[outcomes.index];
  if (field.of_images) return (item) => field.slots[outcomes.image(item)];
  return (item) => {
    if (item < 0) return field.slots[~item];
    return own && outcomes.kind(item) < TP ? own[item] : field.slots[outcomes.run.object[item]];
  };
}

function inSlice(outcomes, name) {
  for (const field of outcomes.tables.fields) {
    const slice = field.slices.find(({ value }) => `${field.name}=${value}` === name);
    const slot = slotOf(outcomes, field);
    if (slice) return (item) => slice.chosen[slot(item)];
  }
  return () => false;
}

export function falsePositivesByImage(outcomes) {
  const counts = new Int32Array(outcomes.tables.images.id.length);
  for (const row of outcomes.kept) counts[outcomes.run.image[row]] += outcomes.run.kind[row] < TP;
  return counts;
}

export function changed(before, after, change) {
  if (change === "more_fp") {
    const [was, now] = [before, after].map(falsePositivesByImage);
    return (item, side) => item >= 0 && side.kind(item) < TP && now[side.image(item)] > was[side.image(item)];
  }
  const [finder, loser] = change === "fixed" ? [after, before] : [before, after];
  return (item) => item < 0 && finder.kind(item) === TP && loser.kind(item) < TP;
}

/** `doubts` maps items to suspect labels, and `change` is what `changed` returned, if the view has either. */
export function matcher(outcomes, view, doubts, change) {
  const tests = [];
  const [least, most] = [view.min, view.max].map(Number.parseFloat);
  const [actual, predicted] = (view.pair ?? "").split("-").map(Number);
  if (view.type || !(view.pair || view.suspect || change)) tests.push(ofType(outcomes, view.type));
  if (view.class) tests.push((item) => outcomes.label(item) === Number(view.class));
  if (view.pair)
    tests.push((item) => outcomes.cell(item) === actual * (outcomes.tables.classes.length + 1) + predicted);
  if (view.slice) tests.push(inSlice(outcomes, view.slice));
  if (!Number.isNaN(least)) tests.push((item) => outcomes.score(item) >= least);
  if (!Number.isNaN(most)) tests.push((item) => outcomes.score(item) <= most);
  if (view.suspect) tests.push((item) => doubts.has(item) && ["any", doubts.get(item).kind].includes(view.suspect));
  if (change) tests.push((item) => change(item, outcomes));
  return tests.reduce((first, second) => (item) => first(item) && second(item));
}

/** From 0 to 1: how sure the model was of what is false, or how far it was from finding what it missed. */
export function severity(outcomes, doubts) {
  const { thresholds } = outcomes;
  const scale = Math.max(1, ...thresholds) > 1 ? 100 : 1;
  return (item) => {
    if (doubts.size && doubts.has(item)) return doubts.get(item).suspicion;
    const score = Math.min(Math.max((outcomes.score(item) ?? 0) / scale, 0), 1);
    return item < 0 && outcomes.kind(item) !== TP ? 1 - score : score;
  };
}

/** Keep the `most` values with the highest keys, without sorting all. Of equals, the earlier comes first. */
export class Highest {
  #entries = [];
  #least = Number.NEGATIVE_INFINITY;

  constructor(most) {
    this.most = most;
  }

  add(key, value) {
    if (key > this.#least && this.#entries.push([key, value]) >= 2 * this.most + 500) this.#trim();
  }

  #trim() {
    this.#entries = this.#entries.sort((a, b) => b[0] - a[0]).slice(0, this.most);
    if (this.#entries.length === this.most) this.#least = this.#entries.at(-1)[0];
  }

  values() {
    this.#trim();
    return this.#entries.map(([, value]) => value);
  }
}
