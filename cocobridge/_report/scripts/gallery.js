// A page of tiles, of which one may be opened. What they show is up to `select`.
//
// `select(view, most)` returns {entries, total, summary, tile, open, table}: the first `most` of `total` entries, each
// an {image, pick}; and functions that draw an entry as {panes, caption}, or opened with a `list` as well.

import { all, count, fill, html, one } from "cocobridge/dom.js";
import { startOpened } from "cocobridge/opened.js";
import { layOut } from "cocobridge/pane.js";
import { change, chosenRuns, current, follow, position, showExamples } from "cocobridge/view.js";

/** Text that a spreadsheet would run as a formula gets an apostrophe. */
function csvCell(value) {
  if (typeof value !== "string") return Number.isFinite(value) ? value : "";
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

export function addOptions(name, options) {
  one(`#filters [name=${name}]`).append(...options.map(([value, text]) => html("option", { value }, text)));
}

/** Offer changes only between two runs, and show a confused pair only while one is chosen. */
export function followFilters(classes, runs) {
  const name = (label) => classes[label] ?? "(background)";
  follow((view) => {
    const { run, baseline } = chosenRuns(view, runs);
    one("#filters [name=change]").parentElement.hidden = run === baseline;
    const pair = one("#filters [name=pair]");
    pair.length = 1;
    pair.parentElement.hidden = !view.pair;
    if (view.pair) addOptions("pair", [[view.pair, view.pair.split("-").map(name).join(" taken for ")]]);
  });
}

export function startGallery(select, perPage, images) {
  const [grid, status, filters] = [one("#tiles"), one("#status"), one("#filters")];
  const pageOf = (view) => position(view.page, 1e6, 0);
  let [selection, selected, panes, turn] = [undefined, undefined, [], 0];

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
    const chosen = await select(view, first + perPage + 1);
    const entries = chosen.entries.slice(first, first + perPage);
    const drawn = await Promise.all(entries.map(chosen.tile));
    if (key !== keyOf(current())) return;
    [selection, selected, panes] = [chosen, key, drawn.flatMap((each) => each.panes)];
    const tiles = drawn.map((each, index) => {
      const { image, pick } = entries[index];
      const attributes = { type: "button", "data-image": image, click: () => change({ open: image, pick }) };
      const pictures = html(
        "div",
        { class: "panes" },
        each.panes.map(({ element }) => element),
      );
      return html("button", attributes, pictures, html("div", { class: "caption" }, each.caption));
    });
    fill(grid, tiles);
    grid.dataset.panes = drawn[0]?.panes.length ?? 1;
    fill(status, chosen.summary);
    fill(one("#place"), entries.length ? `${first + 1} to ${first + entries.length} of ${count(chosen.total)}` : "");
    one("#earlier").disabled = first === 0;
    one("#later").disabled = first + perPage >= chosen.total;
    layOut(panes);
  }

  const keyOf = ({ open, pick, ...rest }) => JSON.stringify(rest);

  async function draw(view) {
    const mine = ++turn;
    grid.ariaBusy = "true";
    for (const control of all("[name]", filters)) {
      if (control.type !== "number" || control !== document.activeElement) control.value = view[control.name] ?? "";
    }
    if (selected !== keyOf(view)) await drawTiles(view, keyOf(view));
    if (mine !== turn) return;
    const image = position(view.open, images);
    const opened = image === undefined ? undefined : { image, ...(await selection.open({ image, pick: view.pick })) };
    if (mine !== turn) return;
    showOpened(opened);
    grid.ariaBusy = "false";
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
  follow((view) =>
    draw(view).catch((error) =>
      fill(status, `This view cannot be shown (${error.message}). Is cocobridge still running?`),
    ),
  );
}
