// Name shapes without printing one name over another.

import { fill, svg } from "cocobridge/dom.js";

const [SIZE, HEIGHT, PADDING, LONGEST] = [12, 15, 3, 22];
/** Of a picture, what its names may cover. */
const SHARE = 0.12;
const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `${SIZE}px sans-serif`;

/** Cut the middle out of long names, but not of those that would then look alike. */
export function shortNames(names) {
  const short = names.map((name) => {
    const letters = [...name];
    return letters.length > LONGEST ? `${letters.slice(0, 11).join("")}…${letters.slice(-10).join("")}` : name;
  });
  const uses = new Map();
  for (const name of short) uses.set(name, (uses.get(name) ?? 0) + 1);
  return short.map((name, label) => (uses.get(name) > 1 ? names[label] : name));
}

const meet = (a, b) => a[0] < b[0] + b[2] && b[0] < a[0] + a[2] && a[1] < b[1] + b[3] && b[1] < a[1] + a[3];
const clamp = (value, least, most) => Math.max(least, Math.min(value, most));

/** Give each mark in turn the first free place at a corner of its box. One that finds none goes unnamed. */
export function placeLabels(group, marks, seen, unit) {
  // Nor may a name hide a shape that is not much larger than itself.
  const taken = marks.map(({ box }) => box).filter((box) => box[2] && Math.max(box[2], box[3]) < 3 * HEIGHT * unit);
  const labels = [];
  let room = SHARE * seen[2] * seen[3];
  for (const { box, text, look } of marks.filter((mark) => meet(mark.box, seen))) {
    if (room < 0) break;
    const [width, height] = [(ruler.measureText(text).width + 2 * PADDING) * unit, HEIGHT * unit];
    const [top, bottom] = [box[1], box[1] + box[3]];
    const places = [box[0], box[0] + box[2] - width].flatMap((x) =>
      [top - height - unit, bottom + unit, top, bottom - height].map((y) => [
        clamp(x, seen[0], seen[0] + seen[2] - width),
        clamp(y, seen[1], seen[1] + seen[3] - height),
        width,
        height,
      ]),
    );
    const place = places.find((each) => !taken.some((other) => meet(each, other)));
    if (!place) continue;
    taken.push(place);
    room -= width * height;
    const plate = svg("rect", { width: width / unit, height: HEIGHT });
    const words = svg("text", { x: PADDING, y: SIZE - 0.5, "font-size": SIZE }, text);
    labels.push(
      svg("g", { class: look, transform: `translate(${place[0]} ${place[1]}) scale(${unit})` }, plate, words),
    );
  }
  fill(group, labels);
}
