// One picture of any task: a photo, a map over it, and shapes over both, in the annotated image's own pixels.
//
// A scene is {title, size, photo, layer, is_opaque, borders, regions, shapes, crop}. A shape is {item, look, label,
// paths, box, stands, named}: its lines and dots, or else an upright box; whether it stands out; whether it is labelled.

import { count, html, svg } from "cocobridge/dom.js";
import { placeLabels } from "cocobridge/labels.js";

export const MOST_SHAPES = 1000;
const MOST_LABELS = 150;
const OTHER_SHAPE = 0.02;

/** `annotated` is 0 by 0 where unknown, and 1 by 1 where shapes are fractions. */
function frameOf({ size: annotated, photo, shapes }) {
  const fractions = annotated[0] === 1 && annotated[1] === 1;
  const known = !fractions && Math.min(...annotated) > 0;
  const reach = (axis) => Math.max(1, ...shapes.map(({ box }) => (box ? box[axis] + box[axis + 2] : 0))) * 1.02;
  const size = known ? annotated : (photo?.size ?? (fractions || !shapes.length ? [640, 480] : [0, 1].map(reach)));
  const misfit = photo?.size && Math.abs(photo.size[0] / photo.size[1] / (size[0] / size[1]) - 1) > OTHER_SHAPE;
  return {
    size,
    scale: fractions ? size : [1, 1],
    // A photo of another shape keeps its own pixels, which shows at a glance whether it was turned or cropped.
    photoSize: misfit ? photo.size : size,
    problem: misfit ? `The photo is ${photo.size.join("×")}, but was annotated as ${size.join("×")}.` : photo?.problem,
  };
}

/** Undo `packing.svg_paths`: return each line as its points. */
function linesOf(path) {
  return Array.from(path.matchAll(/M([^lh]+)(?:l([^M]+)|h0)/g), ([, start, steps]) => {
    const [points, moves] = [[start.split(" ").map(Number)], steps?.split(" ").map(Number) ?? []];
    for (let at = 0; at < moves.length; at += 2) {
      points.push([points.at(-1)[0] + moves[at], points.at(-1)[1] + moves[at + 1]]);
    }
    return points;
  });
}

function extentOf(points) {
  const [low, high] = [Math.min, Math.max].map((end) =>
    [0, 1].map((axis) => points.reduce((value, point) => end(value, point[axis]), points[0][axis])),
  );
  return [...low, high[0] - low[0], high[1] - low[1]];
}

const cornersOf = ([x, y, width, height]) =>
  [0, 1, 3, 2, 0].map((corner) => [x + (corner & 1) * width, y + (corner >> 1) * height]);
const rectangle = ([x, y, width, height]) => `M${x} ${y}h${width}v${height}h${-width}z`;

/** Add what drawing and labelling need. A shape with neither paths nor a box is too small to be drawn. */
function measured(shape, scale) {
  const scaled = (point) => point.map((value, axis) => value * scale[axis % 2]);
  const [lines, dots] = shape.paths ?? [];
  if (!lines && !dots) {
    const box = shape.box && scaled([...shape.box]);
    return box && { ...shape, box, drawn: rectangle(shape.box), outline: shape.named && cornersOf(box) };
  }
  const parts = linesOf(dots || lines);
  const extent = extentOf(parts.flat());
  const box = scaled(extent);
  if (dots) {
    const isPoint = parts.length === 1;
    return {
      ...shape,
      box,
      drawn: lines,
      dots,
      isPoint,
      extent: !isPoint && rectangle(extent),
      outline: cornersOf(box),
    };
  }
  const largest = parts.map((line) => [extentOf(line), line]).sort(([a], [b]) => b[2] * b[3] - a[2] * a[3])[0][1];
  const area = scale[0] === 1 ? lines : undefined;
  return { ...shape, box, drawn: lines, isArea: true, area, outline: largest.map(scaled) };
}

/** A halo sets a line off from any photo, and is what a click hits. */
function draw({ item, look, stands, drawn, dots, extent, isPoint, isArea }, opened) {
  const path = (part, d) => Boolean(d) && svg("path", { class: part, d });
  return svg(
    "g",
    { "data-item": item, class: `${look} ${stands ? "chosen" : "faint"}${isPoint ? " point" : extent ? " pose" : ""}` },
    (opened || stands) && path("halo", drawn),
    path(isArea ? "line area" : "line", drawn),
    (opened || stands) && path("halo frame", extent),
    path("extent", extent),
    Boolean(dots) && ["dots halo", "dots", "dots hole"].map((part) => path(part, dots)),
  );
}

function around(boxes, size) {
  const [left, top, width, height] = extentOf(boxes.flatMap(cornersOf));
  const margin = Math.max(0.25 * Math.max(width, height), 0.03 * Math.max(...size));
  return [left - margin, top - margin, width + 2 * margin, height + 2 * margin];
}

const measure = (picture) => [picture.clientWidth || 320, picture.clientHeight || 240];

/** All are measured before any is changed, so that the browser lays the page out once. */
export function layOut(panes) {
  const sizes = panes.map(({ picture }) => measure(picture));
  for (const [index, each] of panes.entries()) each.show(each.region, sizes[index]);
}

const layer = (href, [width, height], attributes) =>
  svg("image", { href, width, height, preserveAspectRatio: "none", ...attributes });

/** The shapes that matter most come first. `left_out` says how many more the scene has than it lists. */
export function drawPane(scene, opened) {
  const { title, photo, regions = [], crop } = scene;
  const frame = frameOf(scene);
  const size = frame.size.map((side, axis) => Math.max(side, frame.photoSize[axis]));
  const total = scene.shapes.length + (scene.left_out ?? 0);
  const shapes = scene.shapes.slice(0, MOST_SHAPES).flatMap((shape) => measured(shape, frame.scale) ?? []);
  const depth = ({ stands, look, isPoint }) => 2 * stands + (look === (isPoint ? "fp" : "fn"));
  const painted = shapes.toReversed().sort((a, b) => depth(a) - depth(b));
  const named = shapes.filter((shape) => shape.named);
  named.sort((a, b) => b.stands - a.stands || b.box[2] * b.box[3] - a.box[2] * a.box[3]);
  const names = regions.map(([name, x, y]) => ({ label: ["", name, ""], box: [x, y, 0, 0], look: "truth" }));
  const marks = [...named, ...names].slice(0, opened ? MOST_LABELS : MOST_LABELS / 10);

  const problem =
    scene.problem ||
    frame.problem ||
    (total > MOST_SHAPES && `Only ${count(MOST_SHAPES)} of ${count(total)} are drawn.`);
  const notes = html("div", {}, Boolean(title) && html("b", { title }, title));
  const note = (text) => notes.append(html("span", { class: "problem" }, text));
  if (problem) note(problem);
  const labels = svg("g", { class: "labels" });
  const looks = [scene.layer?.startsWith("data:image/png") && "map", photo?.url && "over"].filter(Boolean).join(" ");
  const picture = svg(
    "svg",
    { role: "img", "aria-label": title || "picture" },
    svg("rect", { class: "blank", width: size[0], height: size[1] }),
    Boolean(photo?.url) && layer(photo.url, frame.photoSize, { error: () => note("The photo cannot be read.") }),
    Boolean(scene.layer) && layer(scene.layer, frame.size, { class: looks }),
    Boolean(scene.borders) && svg("path", { class: "borders", d: scene.borders }),
    svg(
      "g",
      { class: "shapes", transform: `scale(${frame.scale.join(" ")})` },
      painted.map((shape) => draw(shape, opened)),
    ),
    labels,
  );
  const cropped = crop?.map((box) => [...box].map((value, axis) => value * frame.scale[axis % 2]));
  const self = {
    picture,
    element: html("div", { class: scene.earlier ? "pane earlier" : "pane" }, picture, notes),
    whole: [0, 0, ...size],
    region: cropped ? around(cropped, size) : [0, 0, ...size],
    /** Widen a region of [x, y, width, height] to the picture's shape, and show it. */
    show([x, y, width, height] = self.region, [across, down] = measure(picture)) {
      self.region = [x, y, width, height];
      self.unit = Math.max(width / across, height / down);
      const [wider, higher] = [across * self.unit, down * self.unit];
      self.seen = [x - (wider - width) / 2, y - (higher - height) / 2, wider, higher];
      picture.setAttribute("viewBox", self.seen.join(" "));
      placeLabels(labels, marks, shapes, self.seen, self.unit);
    },
  };
  return self;
}
