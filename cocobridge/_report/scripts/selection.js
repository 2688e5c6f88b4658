// Which detections and objects a view asks for, and in which order.

import { inSliceOfImages } from "cocobridge/gallery.js";
import { IGNORED, KINDS, MISSED, TP, typeOf, UNDER_THRESHOLD } from "cocobridge/outcomes.js";

/**
 * An object that was found is represented by its detection. So is an object with a wrong-class or poorly localised
 * detection.
 */
function ofType({ kind }, type) {
  const wanted = KINDS.indexOf(type);
  if (type === "all") return (item) => item >= 0 || kind(item) !== TP;
  if (type === "fp") return (item) => item >= 0 && kind(item) < TP;
  if (type === "fn") return (item) => item < 0 && kind(item) < TP;
  if (wanted < 0) return (item) => kind(item) < TP;
  if (wanted === MISSED) return (item) => kind(item) === MISSED || kind(item) === UNDER_THRESHOLD;
  if (wanted === IGNORED) return (item) => kind(item) === IGNORED;
  return (item) => kind(item) === wanted && item < 0 === (wanted >= MISSED && wanted !== TP);
}

function falsePositivesByImage(outcomes) {
  const counts = new Int32Array(outcomes.tables.images.id.length);
  for (const row of outcomes.kept) counts[outcomes.run.image[row]] += outcomes.run.kind[row] < TP;
  return counts;
}

/** For an object that was fixed or broken, `type` is the error type in the run that does not find it. */
export function changed(before, after, change, type) {
  if (change === "more_fp") {
    const [was, now] = [before, after].map(falsePositivesByImage);
    const isOfType = new Map([before, after].map((side) => [side, ofType(side, type || "fp")]));
    const isFalse = (item, side) => item >= 0 && side.kind(item) < TP && isOfType.get(side)(item);
    return (item, side) => isFalse(item, side) && now[side.image(item)] > was[side.image(item)];
  }
  const [finder, loser] = change === "fixed" ? [after, before] : [before, after];
  const fits = (kind) => [undefined, "all", "fn", KINDS[kind], typeOf(kind)].includes(type);
  return (item) => item < 0 && finder.kind(item) === TP && loser.kind(item) < TP && fits(loser.kind(item));
}

/** `suspects` maps items to suspect labels, and `change` is what `changed` returned, if the view has either. */
export function matcher(outcomes, view, suspects, change) {
  const tests = [];
  const [least, most] = [view.min, view.max].map(Number.parseFloat);
  const [actual, predicted] = (view.pair ?? "").split("-").map(Number);
  if (!change && (view.type || !(view.pair || view.suspect))) tests.push(ofType(outcomes, view.type));
  if (view.class) tests.push((item) => outcomes.label(item) === Number(view.class));
  if (view.pair)
    tests.push((item) => outcomes.cell(item) === actual * (outcomes.tables.classes.length + 1) + predicted);
  const inSlice = inSliceOfImages(outcomes.tables, view);
  if (inSlice) tests.push((item) => inSlice(outcomes.image(item)));
  else if (view.slice && view.suspect) tests.push((item) => outcomes.kind(item) !== IGNORED);
  if (!Number.isNaN(least)) tests.push((item) => outcomes.score(item) >= least);
  if (!Number.isNaN(most)) tests.push((item) => outcomes.score(item) <= most);
  if (view.suspect) tests.push((item) => suspects.has(item) && ["any", suspects.get(item).kind].includes(view.suspect));
  if (change) tests.push((item) => change(item, outcomes));
  return tests.reduce((first, second) => (item) => first(item) && second(item));
}

/** The severity, from 0 to 1: the score of a false positive, or how far the model was from finding a missed object. */
export function severity(outcomes, suspects) {
  const { thresholds } = outcomes;
  const scale = Math.max(1, ...thresholds) > 1 ? 100 : 1;
  return (item) => {
    if (suspects.size && suspects.has(item)) return suspects.get(item).suspicion;
    const score = Math.min(Math.max((outcomes.score(item) ?? 0) / scale, 0), 1);
    return item < 0 && outcomes.kind(item) !== TP ? 1 - score : score;
  };
}
