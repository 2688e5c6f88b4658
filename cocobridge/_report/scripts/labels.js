// Place the labels of shapes. A label touches its own shape, avoids the others, and never covers another label.

import { fill, svg } from "cocobridge/dom.js";

const [SIZE, HEIGHT, PADDING, LONGEST, ANCHORS] = [12, 15, 3, 22, 16];
/** The share of a picture that its labels may cover. */
const SHARE = 0.12;
const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `${SIZE}px sans-serif`;

function cut(name, most) {
  const letters = [...name];
  if (letters.length <= most) return name;
  const [start, end] = [most >> 1, letters.length - ((most - 1) >> 1)];
  return [...letters.slice(0, start), "…", ...letters.slice(end)].join("");
}

/** Cut the middle out of long names, but not of those that would then look alike. */
export function shortNames(names) {
  const short = names.map((name) => cut(name, LONGEST));
  const uses = new Map();
  for (const name of short) uses.set(name, (uses.get(name) ?? 0) + 1);
  return short.map((name, label) => (uses.get(name) > 1 ? names[label] : name));
}

export const labelText = (parts) => parts.filter(Boolean).join(" ");

/** Shorten the name until the label is no wider than the picture. The sign and the score stay. */
function fitted([sign, name, score], room) {
  for (let most = [...name].length; ; most = Math.floor(most * 0.9)) {
    const text = labelText([sign, cut(name, most), score]);
    const width = ruler.measureText(text).width + 2 * PADDING;
    if (width <= room || most < 4) return [text, width];
  }
}

const meet = (a, b) => a[0] < b[0] + b[2] && b[0] < a[0] + a[2] && a[1] < b[1] + b[3] && b[1] < a[1] + a[3];
const holds = (box, [x, y]) => x >= box[0] && x <= box[0] + box[2] && y >= box[1] && y <= box[1] + box[3];
const clamp = (value, least, most) => Math.max(least, Math.min(value, most));

const fromTop = (points) => points.sort((a, b) => a[1] - b[1] || a[0] - b[0]);

/** Yield groups of points that a label may start from: a line's corners or outermost points, then some all along it. */
function* anchorsOn(line, seen) {
  const outermost = (axis, sign) => line.reduce((a, b) => (sign * b[axis] > sign * a[axis] ? b : a));
  const corners = line.length < 9 ? line.slice(1) : [0, 1].flatMap((axis) => [outermost(axis, -1), outermost(axis, 1)]);
  yield fromTop(corners.filter((at) => holds(seen, at)));
  const steps = Math.ceil((2 * ANCHORS) / line.length);
  const between = ([x, y], [u, v]) =>
    Array.from({ length: steps }, (_, step) => [x + ((u - x) * step) / steps, y + ((v - y) * step) / steps]);
  const along = line.slice(1).flatMap((end, index) => between(line[index], end).filter((at) => holds(seen, at)));
  yield fromTop(along.filter((_, index) => index % Math.ceil(along.length / ANCHORS) === 0));
}

function covers(shape, point) {
  if (!holds(shape.box, point)) return false;
  shape.path ??= shape.area && new Path2D(shape.area);
  return !shape.path || ruler.isPointInPath(shape.path, ...point, "evenodd");
}

/**
 * Rate how misleading a position is. It is worst if it lies only on another shape, and best if it is on no shape,
 * directly above or below its own.
 */
function costOf([x, y, width, height], own, near) {
  let cost = 0;
  for (const share of [0.1, 0.5, 0.9]) {
    const point = [x + share * width, y + height / 2];
    const [onOwn, onOther] = [covers(own, point), near.some((shape) => covers(shape, point))];
    cost += onOther ? (onOwn ? 1 : 10) : onOwn ? 0.25 : 0;
    if (point[0] < own.box[0] || point[0] > own.box[0] + Math.max(own.box[2], width)) cost += 1;
  }
  return cost;
}

/**
 * Give each of the `marks` in turn its best free place. One that finds none goes unnamed. They and all `shapes` have a
 * `box`, the `outline` to touch, and perhaps the path of an `area`. A mark without an outline is centred on its box.
 */
export function placeLabels(group, marks, shapes, seen, unit) {
  const grown = ([x, y, width, height], across, down) => [x - across, y - down, width + 2 * across, height + 2 * down];
  // Nor may a label hide a shape that is not much larger than itself.
  const isSmall = ({ box }) => Math.max(box[2], box[3]) < 3 * HEIGHT * unit;
  const small = shapes.filter((shape) => shape.isPoint || (shape.named && isSmall(shape)));
  const taken = small.map(({ box, isPoint }) => (isPoint ? grown(box, 4 * unit, 4 * unit) : box));
  const labels = [];
  let room = SHARE * seen[2] * seen[3];
  for (const mark of marks.filter(({ box }) => meet(box, seen))) {
    if (room < 0) break;
    const [text, across] = fitted(mark.label, (0.95 * seen[2]) / unit);
    const [width, height, gap] = [across * unit, HEIGHT * unit, (mark.isPoint ? 5 : 1) * unit];
    const reach = grown(mark.box, width, height);
    const near = shapes.filter((shape) => shape !== mark && shape.look !== "ignored" && meet(shape.box, reach));
    const offsets = [0, -width].flatMap((x) => [-height - gap, gap].map((y) => [x, y]));
    if (!mark.outline) offsets.unshift([-width / 2, -height / 2]);
    let best;
    const consider = (anchor, [right, down]) => {
      const left = clamp(anchor[0] + right, seen[0], seen[0] + seen[2] - width);
      const place = [left, clamp(anchor[1] + down, seen[1], seen[1] + seen[3] - height), width, height];
      if (best?.cost === 0 || taken.some((other) => meet(place, other))) return;
      const cost = mark.outline ? costOf(place, mark, near) : 0;
      if (!best || cost < best.cost) best = { place, cost, anchor };
    };
    for (const anchors of mark.outline ? anchorsOn(mark.outline, seen) : [[mark.box]]) {
      for (const anchor of anchors) for (const offset of offsets) consider(anchor, offset);
      if (best && (!mark.area || best.cost < 1)) break;
    }
    if (!best) continue;
    taken.push(best.place);
    room -= width * height;
    const [x, y] = best.place;
    const attributes = { class: mark.look, "data-of": mark.item, transform: `translate(${x} ${y}) scale(${unit})` };
    const pin = { cx: (best.anchor[0] - x) / unit, cy: (best.anchor[1] - y) / unit, r: 2.5 };
    labels.push(
      svg(
        "g",
        attributes,
        svg("rect", { width: across, height: HEIGHT }),
        Boolean(mark.outline && !mark.isPoint) && svg("circle", pin),
        svg("text", { x: PADDING, y: SIZE - 0.5, "font-size": SIZE }, text),
      ),
    );
  }
  fill(group, labels);
}
