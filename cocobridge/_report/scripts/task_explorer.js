// Bring the explorer of a task other than detection to life. The server draws its label maps and error maps.

import { count, counted, fill, html, one, svg, swatch } from "cocobridge/dom.js";
import { addOptions, followFilters, startGallery } from "cocobridge/gallery.js";
import { placeLabels } from "cocobridge/labels.js";
import { drawMatrix, mixUps } from "cocobridge/matrix.js";
import { layer, pane } from "cocobridge/pane.js";
import { startRunChoice } from "cocobridge/runs.js";
import { Highest } from "cocobridge/selection.js";
import { askJson, askTables, remembering } from "cocobridge/sources.js";
import { chosenRuns, follow } from "cocobridge/view.js";

const WIDTH = 1000;
const { key, less_is_better: lessIsBetter, runs } = await askTables();
const badness = (run, image) => run.figures[key][image] * (lessIsBetter ? 1 : -1);
const written = (value) => (typeof value === "string" || Number.isInteger(value) ? value : value.toFixed(4));

const cellsOf = remembering(({ classes, cells: { truth, predicted, count: counts } }) => {
  const [sums, side] = [new Map(), classes.length + 1];
  for (const [row, value] of counts.entries()) {
    const cell = truth[row] * side + predicted[row];
    sums.set(cell, (sums.get(cell) ?? 0) + value);
  }
  return [...sums].map(([cell, value]) => [Math.floor(cell / side), cell % side, value]);
});

/** By image, how many pixels or objects are in the cells that the view asks for. Nothing if it asks for none. */
function amounts({ ids, images, cells: { image, truth, predicted, count: counts } }, view) {
  if (!view.class && !view.pair) return undefined;
  const [label, sums] = [ids.indexOf(Number(view.class)), new Float64Array(images.length)];
  const pair = view.pair?.split("-").map(Number);
  for (let row = 0; row < counts.length; row++) {
    if (view.class && (truth[row] === label) === (predicted[row] === label)) continue;
    if (!pair || (truth[row] === pair[0] && predicted[row] === pair[1])) sums[image[row]] += counts[row];
  }
  return sums;
}

/** All panes are of one width, so that they zoom together. */
function paneOf([, url, [width, height], regions], title) {
  const size = [WIDTH, (WIDTH * height) / width];
  const marks = regions.map(([text, x, y]) => ({ text, box: [x * size[0], y * size[1], 0, 0], look: "truth" }));
  const labels = svg("g", { class: "labels" });
  const children = [layer(url, size, { class: url.startsWith("data:image/png") ? "map" : "drawn" }), labels];
  const made = pane({ title, size, children, laidOut: (seen, unit) => placeLabels(labels, marks, seen, unit) });
  made.element.classList.add("titled-below");
  return made;
}

/** What the runs share, such as the photo and the truth, is shown once. A run's own pictures are the last two. */
async function drawn(sides, image, size) {
  const views = await Promise.all(sides.map((run) => askJson(`views/${runs.indexOf(run)}/${image}/${size}`)));
  const panes = views.flatMap(({ pictures }, side) =>
    pictures.flatMap((picture, place) => {
      const [caption, url] = picture;
      const shared = place < pictures.length - 2 && views.every((each) => each.pictures[place]?.[1] === url);
      if (shared && side) return [];
      return paneOf(picture, shared || sides.length < 2 ? caption : `${sides[side].name}: ${caption}`);
    }),
  );
  return { panes, legend: [...new Map(views.flatMap((each) => each.legend))] };
}

function select(view, most) {
  const chosen = chosenRuns(view, runs.length);
  const sides = [...new Set([runs[chosen.baseline], runs[chosen.run]])];
  const [run, sums] = [sides.at(-1), amounts(sides.at(-1), view)];
  const gain = (image) => (badness(sides[0], image) - badness(run, image)) * (view.change === "broke" ? -1 : 1);
  const changes = view.change && sides.length > 1;
  const images = [...run.images.keys()].filter((image) => (!sums || sums[image]) && (!changes || gain(image) > 0));
  const severity = (image) => (changes ? gain(image) : (sums?.[image] ?? badness(run, image)));
  const highest = new Highest(most);
  for (const image of images) {
    const weight = view.sort === "order" ? 0 : view.sort === "best" ? -badness(run, image) : severity(image);
    highest.add(Number.isNaN(weight) ? -Number.MAX_VALUE : Math.max(weight, -Number.MAX_VALUE), image);
  }
  const figure = (name, image) => `${name} ${sides.map((side) => written(side.figures[name][image])).join(" → ")}`;
  const caption = (image) => {
    const names = [key, ...Object.keys(run.figures).filter((name) => name === "truth" || name === "predicted")];
    const words = [...names.map((name) => figure(name, image)), ...(sums ? [`${count(sums[image])} as asked`] : [])];
    return [html("b", {}, run.images[image]), html("span", {}, words.join(", "))];
  };
  return {
    entries: highest.values().map((image) => ({ image })),
    total: images.length,
    summary: counted(images.length, "image"),
    tile: async ({ image }) => ({ ...(await drawn(sides, image, "small")), caption: caption(image) }),
    async open({ image }) {
      const { panes, legend } = await drawn(sides, image, "large");
      const figures = Object.keys(run.figures).map((name) => html("p", {}, figure(name, image)));
      return {
        panes,
        caption: caption(image),
        list: [figures, legend.map(([name, colour]) => html("p", {}, swatch(colour), name))],
      };
    },
    table: () => [
      ["run", "image", ...Object.keys(run.figures)],
      ...images.map((image) => [run.name, run.images[image], ...Object.values(run.figures).map((each) => each[image])]),
    ],
  };
}

const [first] = runs;
startRunChoice(runs.length);
addOptions(
  "class",
  first.ids.map((id, label) => [id, first.classes[label]]),
);
one("#filters [name=class]").parentElement.hidden = !first.ids.length;
followFilters(first.classes, runs.length);
let shown;
follow((view) => {
  const run = runs[chosenRuns(view, runs.length).run];
  if (run === shown) return;
  shown = run;
  fill(one("#confusions tbody"), mixUps(run.classes, cellsOf(run), 8));
  drawMatrix(one("#matrix div"), run.classes, cellsOf(run));
});
startGallery(select, 12, first.images.length);
