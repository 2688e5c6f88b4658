// Draw one run on one image.

import { svg } from "cocobridge/dom.js";
import { placeLabels, shortNames } from "cocobridge/labels.js";
import { inWords, KINDS, TP } from "cocobridge/outcomes.js";
import { frameOf, layer, pane } from "cocobridge/pane.js";
import { remembering } from "cocobridge/sources.js";

export const MOST_SHAPES = 1000;
const MOST_LABELS = 150;
const SIGNS = { tp: "TP", fp: "FP", fn: "FN", ignored: "ignored", below_threshold: "low", truth: "label" };

const namesOf = remembering(shortNames);

/** Index a table by image, as a linked list through its rows. */
const indexOf = remembering((table) => {
  const [first, next] = [new Map(), new Int32Array(table.image.length)];
  for (let row = next.length - 1; row >= 0; row--) {
    const image = table.image[row];
    next[row] = table.image[row + 1] === image ? row + 1 : (first.get(image) ?? -1);
    if (table.image[row - 1] !== image) first.set(image, row);
  }
  return { first, next };
});

function* rowsOn(table, image) {
  const { first, next } = indexOf(table);
  for (let row = first.get(image) ?? -1; row >= 0; row = next[row]) yield row;
}

/** List an image's detections that count, and all its objects. */
export function itemsOn(outcomes, image) {
  const detections = [...rowsOn(outcomes.run, image)].filter(outcomes.counts);
  return [...detections, ...[...rowsOn(outcomes.objects, image)].map((row) => ~row)];
}

/** Cut off and not rounded, so that it never seems to reach a threshold that it is under. */
const cutOff = (value) => (Math.floor(value * 100 + 1e-5) / 100).toFixed(2);
const scoreText = (outcomes, row) =>
  outcomes.counts(row) ? outcomes.score(row).toFixed(2) : cutOff(outcomes.score(row));

export const lookOf = (outcomes, item) => (item < 0 && outcomes.kind(item) === TP ? "truth" : outcomes.outcome(item));

export function labelOf(outcomes, item, names = outcomes.tables.classes) {
  const look = lookOf(outcomes, item);
  const sign = look === "ignored" && outcomes.objects.crowd[~item] ? "crowd" : SIGNS[look];
  return `${sign} ${names[outcomes.label(item)]}${item < 0 ? "" : ` ${scoreText(outcomes, item)}`}`;
}

/** Say why an item has its outcome. */
export function reasonOf(outcomes, item) {
  const [kind, other] = [outcomes.kind(item), outcomes.other(item)];
  const type = kind < TP ? inWords(KINDS[kind]) : "";
  if (other === undefined) return type;
  const name = outcomes.tables.classes[outcomes.label(other)];
  const fit = `${outcomes.tables.overlap} ${cutOff(outcomes.overlap(item))}`;
  const about = item < 0 ? `${name} ${scoreText(outcomes, other)} at ${fit}` : `${fit} with ${name}`;
  return type ? `${type}: ${about}` : about;
}

function around(boxes, size) {
  const [left, top] = [0, 1].map((axis) => Math.min(...boxes.map((box) => box[axis])));
  const [right, bottom] = [0, 1].map((axis) => Math.max(...boxes.map((box) => box[axis] + box[axis + 2])));
  const margin = Math.max(0.25 * Math.max(right - left, bottom - top), 0.03 * Math.max(...size));
  return [left - margin, top - margin, right - left + 2 * margin, bottom - top + 2 * margin];
}

async function outlinesOf(source, outcomes, items) {
  if (!source.tables.outlined) return new Map();
  const [objects, detections] = [items.filter((item) => item < 0), items.filter((item) => item >= 0)];
  const rows = objects.map((item) => ~item);
  const found = await Promise.all([source.outlines(0, rows), source.outlines(outcomes.index + 1, detections)]);
  const paths = found.flat();
  return new Map([...objects, ...detections].map((item, index) => [item, paths[index]]));
}

/** A halo sets a line off from any photo, and is what a click hits. */
function shape(item, box, [lines, dots] = [], look, haloed) {
  const [x, y, width, height] = box;
  const d = lines || (dots ? "" : `M${x} ${y}h${width}v${height}h${-width}z`);
  return svg(
    "g",
    { "data-item": item, class: look },
    haloed && svg("path", { class: "halo", d }),
    svg("path", { class: lines && !dots ? "line area" : "line", d }),
    Boolean(dots) && svg("path", { class: "dots", d: dots }),
  );
}

/**
 * Items that are `chosen` stand out, or else those of `focus`. `crop` is a list of boxes to narrow the picture to.
 */
export async function drawScene(source, outcomes, image, { title, chosen, focus, crop, opened }) {
  const { tables } = outcomes;
  const stands = remembering((item) => (focus ? focus.includes(item) : chosen(item)));
  const counted = itemsOn(outcomes, image).filter((item) => item >= 0 || outcomes.kind(item) !== TP);
  const all = [...new Set([...(focus ?? []), ...counted])].sort((a, b) => stands(b) - stands(a));
  const items = all.slice(0, MOST_SHAPES);
  const [photo, outlines] = await Promise.all([
    source.photo(image, Boolean(opened || crop)),
    outlinesOf(source, outcomes, items),
  ]);
  const ends = (axis) => items.map(outcomes.box).map((box) => box[axis] + box[axis + 2]);
  const reach = [0, 1].map((axis) => Math.max(1, ...ends(axis)) * 1.02);
  const frame = frameOf([...tables.images.size.subarray(2 * image, 2 * image + 2)], photo, reach);
  const scaled = (box) => [...box].map((value, index) => value * frame.scale[index % 2]);

  const shapes = items.toReversed().map((item) => {
    const look = `${lookOf(outcomes, item)} ${stands(item) ? "chosen" : "faint"}`;
    return shape(item, outcomes.box(item), outlines.get(item), look, opened || stands(item));
  });
  const named = items.filter((item) => (opened && !focus) || stands(item));
  named.sort((a, b) => stands(b) - stands(a) || outcomes.area(b) - outcomes.area(a));
  const marks = named.slice(0, opened ? MOST_LABELS : MOST_LABELS / 10).map((item) => ({
    box: scaled(outcomes.box(item)),
    text: labelOf(outcomes, item, namesOf(tables.classes)),
    look: lookOf(outcomes, item),
  }));
  const labels = svg("g", { class: "labels" });
  const size = frame.size.map((side, axis) => Math.max(side, frame.photoSize[axis]));
  return pane({
    title,
    size,
    problem: frame.problem || (all.length > items.length && `Only ${MOST_SHAPES} of ${all.length} shapes are drawn.`),
    region: crop && around(crop.map(scaled), size),
    children: [
      photo && layer(photo.url, frame.photoSize),
      svg("g", { class: "shapes", transform: `scale(${frame.scale.join(" ")})` }, shapes),
      labels,
    ],
    laidOut: (seen, unit) => placeLabels(labels, marks, seen, unit),
  });
}
