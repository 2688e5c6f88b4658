// The viewer of every task: its filters, and a page of tiles of which one may be opened.
//
// A task's `select(source, view, most)` returns {entries, total, summary, describe, table}, with the first `most` of
// `total` entries, each an {image, pick}. `describe(entry, opened)` returns {rows, caption, list}: for each run a row of
// scenes, as `pane.js` draws them; lines of text; and, if opened, what `opened.js` lists.

import { all, count, fill, html, one } from "cocobridge/dom.js";
import { captionOf, startOpened } from "cocobridge/opened.js";
import { drawPane, layOut } from "cocobridge/pane.js";
import { change, chosenRuns, current, follow, position, showExamples } from "cocobridge/view.js";

export const imageName = (tables, image) => tables.images.file_name[image] || tables.images.id[image];

/** Return a function that says whether an image is in the view's slice, if that is a slice of images. */
export function inSliceOfImages({ slices, fields }, view) {
  const slice = slices.find(({ name }) => name === view.slice);
  if (!slice) return view.slice ? () => false : undefined;
  return slice.chosen && ((image) => slice.chosen[fields[slice.field][image]]);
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

/** Text that a spreadsheet would run as a formula gets an apostrophe. */
function csvCell(value) {
  if (typeof value !== "string") return Number.isNaN(value) ? "" : `${value ?? ""}`.replace("Infinity", "inf");
  return `"${value.replace(/^(?= *[=+\-@\t\r])/, "'").replaceAll('"', '""')}"`;
}

function download(rows) {
  const lines = Array.from(rows, (row) => `${row.map(csvCell).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("")], { type: "text/csv" }));
  html("a", { href, download: "selection.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function moveFocus(event, tiles) {
  const at = tiles.indexOf(document.activeElement);
  const across = tiles.filter((tile) => tile.offsetTop === tiles[0].offsetTop).length;
  const by = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
  if (!by || event.altKey) return;
  event.preventDefault();
  tiles[at + by]?.focus();
}

/** Offer only what can be chosen: changes between two runs, and a confused pair while one is chosen. */
function startFilters({ classes, nothing, slices, runs }) {
  const control = (name) => one(`#filters [name=${name}]`);
  const add = (name, options) =>
    control(name).append(...options.map(([value, text]) => html("option", { value }, text)));
  add("class", [...classes.entries()]);
  add(
    "slice",
    slices.map(({ name }) => [name, name]),
  );
  follow((view) => {
    const { run, baseline } = chosenRuns(view, runs.length);
    const pair = view.pair?.split("-").map((label) => classes[label] ?? nothing);
    control("pair").length = 1;
    if (pair) add("pair", [[view.pair, pair.join(" taken for ")]]);
    for (const select of all("#filters select")) select.parentElement.hidden = select.length < 2;
    control("change").parentElement.hidden ||= run === baseline;
  });
}

/** Runs with one picture each stand side by side. Otherwise each run has its own row, in the shape of its maps. */
function tileOf({ rows, caption }, attributes) {
  const isSingle = rows.every((row) => row.length < 2);
  const drawn = (isSingle ? [rows.flat()] : rows).map((row) => row.map((scene) => drawPane(scene, false)));
  const pictures = drawn.map((panes) => {
    const [, , width, height] = panes.at(-1)?.region ?? [];
    const shape = !isSingle && `--aspect: ${Math.min(Math.max(width / height, 1), 4)}`;
    const look = isSingle ? "panes" : `panes maps${width > 2 * height ? " wide" : ""}`;
    const elements = panes.map(({ element }) => element);
    return html("div", { class: look, style: shape }, elements);
  });
  const element = html("button", attributes, pictures, html("div", { class: "caption" }, captionOf(caption)));
  return { element, panes: drawn.flat(), across: drawn[0].length };
}

export function startGallery(source, task, perPage) {
  const [grid, status, filters, { tables }] = [one("#tiles"), one("#status"), one("#filters"), source];
  const pageOf = (view) => position(view.page, 1e6, 0);
  let [selection, selected, panes, turn] = [undefined, undefined, [], 0];
  startFilters(tables);

  function step(by) {
    const view = current();
    const here = (entry) => `${entry.image}` === view.open;
    const exact = selection.entries.findIndex((entry) => here(entry) && `${entry.pick}` === view.pick);
    const at = (exact < 0 ? selection.entries.findIndex(here) : exact) + by;
    const entry = selection.entries[at];
    if (entry) change({ open: entry.image, pick: entry.pick, page: Math.floor(at / perPage) || "" }, true);
  }
  const showOpened = startOpened(step);

  async function drawTiles(view, key) {
    const first = pageOf(view) * perPage;
    const chosen = await task.select(source, view, first + perPage + 1);
    const entries = chosen.entries.slice(first, first + perPage);
    const described = await Promise.all(entries.map((entry) => chosen.describe(entry, false)));
    if (key !== keyOf(current())) return;
    if (first && !entries.length)
      return change({ page: Math.max(Math.ceil(chosen.total / perPage) - 1, 0) || "" }, true);
    const tiles = entries.map(({ image, pick }, index) =>
      tileOf(described[index], { type: "button", "data-image": image, click: () => change({ open: image, pick }) }),
    );
    [selection, selected, panes] = [chosen, key, tiles.flatMap((tile) => tile.panes)];
    fill(
      grid,
      tiles.map((tile) => tile.element),
    );
    grid.dataset.across = Math.max(0, ...tiles.map((tile) => tile.across));
    const held = tables.images.id.length;
    const sample = tables.sampled_from > held && `, in a sample of ${count(held)} of the ${count(tables.sampled_from)}`;
    fill(status, chosen.summary, sample);
    fill(one("#place"), entries.length ? `${first + 1} to ${first + entries.length} of ${count(chosen.total)}` : "");
    one("#earlier").disabled = first === 0;
    one("#later").disabled = first + perPage >= chosen.total;
    layOut(panes);
  }

  const keyOf = ({ open, pick, ...rest }) => JSON.stringify(rest);

  async function draw(view) {
    const mine = ++turn;
    [grid.ariaBusy, one("#export").disabled] = ["true", true];
    for (const control of all("[name]", filters)) {
      if (control.type !== "number" || control !== document.activeElement) control.value = view[control.name] ?? "";
    }
    if (selected !== keyOf(view)) await drawTiles(view, keyOf(view));
    if (mine !== turn) return;
    const image = position(view.open, tables.images.id.length);
    const entry = { image, pick: view.pick };
    const opened = image === undefined ? undefined : { ...entry, ...(await selection.describe(entry, true)) };
    if (mine !== turn) return;
    showOpened(opened);
    [grid.ariaBusy, one("#export").disabled] = ["false", false];
  }

  /** Clear the previous selection, so that it cannot be mistaken for this one. */
  function fail(view, error) {
    if (JSON.stringify(view) !== JSON.stringify(current())) return;
    [selection, selected, panes, grid.ariaBusy] = [undefined, undefined, [], "false"];
    for (const each of [grid, one("#place")]) fill(each);
    for (const button of all("#earlier, #later")) button.disabled = true;
    one("dialog").close();
    fill(status, `This view cannot be shown (${error.message}). Is cocobridge still running?`);
  }

  filters.addEventListener("input", ({ target }) => {
    change({ [target.name]: target.value, page: "" }, target.tagName === "INPUT");
  });
  one("#clear").addEventListener("click", () => showExamples(""));
  one("#export").addEventListener("click", () => download(selection.table()));
  for (const [button, by] of [
    [one("#earlier"), -1],
    [one("#later"), 1],
  ]) {
    button.addEventListener("click", () => {
      change({ page: pageOf(current()) + by || "" });
      one("#images").scrollIntoView();
    });
  }
  grid.addEventListener("keydown", (event) => moveFocus(event, [...grid.children]));
  new ResizeObserver(() => layOut(panes)).observe(grid);
  matchMedia("print").addEventListener("change", () => layOut(panes));
  follow((view) => draw(view).catch((error) => fail(view, error)));
}
