// One picture: a photo, and over it whatever is drawn in the annotated image's own pixels.

import { html, svg } from "cocobridge/dom.js";

const OTHER_SHAPE = 0.02;

/** `annotated` is 0 by 0 where unknown, and 1 by 1 where shapes are fractions. `reach` is how far the shapes go. */
export function frameOf(annotated, photo, reach) {
  const fractions = annotated[0] === 1 && annotated[1] === 1;
  const known = !fractions && Math.min(...annotated) > 0;
  const size = known ? annotated : (photo?.size ?? (fractions ? [640, 480] : reach));
  const misfit = known && photo && Math.abs(photo.size[0] / photo.size[1] / (size[0] / size[1]) - 1) > OTHER_SHAPE;
  return {
    size,
    scale: fractions ? size : [1, 1],
    // A photo of another shape keeps its own pixels, which shows at a glance whether it was turned or cropped.
    photoSize: misfit ? photo.size : size,
    problem: misfit && `The photo is ${photo.size.join("×")}, but was annotated as ${size.join("×")}.`,
  };
}

const measure = (picture) => [picture.clientWidth || 320, picture.clientHeight || 240];

/** All are measured before any is changed, so that the browser lays the page out once. */
export function layOut(panes) {
  const sizes = panes.map(({ picture }) => measure(picture));
  for (const [index, each] of panes.entries()) each.show(each.region, sizes[index]);
}

export const layer = (url, [width, height], attributes = {}) =>
  svg("image", { href: url, width, height, preserveAspectRatio: "none", ...attributes });

/**
 * `region` is the [x, y, width, height] to begin with. `laidOut` is called with the region that is really seen and
 * with the image's pixels to one of the screen, whenever either changes.
 */
export function pane({ title, size, region, problem, children, laidOut }) {
  const picture = svg("svg", { role: "img", "aria-label": title || "picture" });
  picture.append(svg("rect", { class: "blank", width: size[0], height: size[1] }), ...children.filter(Boolean));
  const notes = [title && html("b", {}, title), problem && html("span", { class: "problem" }, problem)];
  const self = {
    picture,
    element: html("div", { class: "pane" }, picture, html("div", {}, notes.filter(Boolean))),
    whole: [0, 0, ...size],
    region: region ?? [0, 0, ...size],
    /** Widen the region to the picture's shape, and show it. */
    show([x, y, width, height] = self.region, [across, down] = measure(picture)) {
      self.region = [x, y, width, height];
      self.unit = Math.max(width / across, height / down);
      const [wider, higher] = [across * self.unit, down * self.unit];
      self.seen = [x - (wider - width) / 2, y - (higher - height) / 2, wider, higher];
      picture.setAttribute("viewBox", self.seen.join(" "));
      laidOut?.(self.seen, self.unit);
    },
  };
  return self;
}
