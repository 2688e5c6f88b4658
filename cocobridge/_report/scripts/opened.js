// The opened image: large, with its caption and the list of what is on it.

import { all, fill, html, one, swatch } from "cocobridge/dom.js";
import { drawPane, layOut, MOST_SHAPES } from "cocobridge/pane.js";
import { change, current, undo } from "cocobridge/view.js";
import { startZoom } from "cocobridge/zoom.js";

export const captionOf = ([title, ...rest]) => [html("b", {}, title), rest.map((text) => html("span", {}, text))];

/** A row with an `item` can be picked. The others are plain text, perhaps with a colour. */
function listRow({ item, look, title, text, colour }, pick) {
  if (item === undefined) return html("p", {}, colour && swatch(colour), text);
  const attributes = { type: "button", class: look, "data-item": item, "aria-pressed": `${`${item}` === pick}` };
  return html("button", attributes, captionOf([title, text]));
}

/** Lay the panes out so that they are largest. Several runs each keep a row, or each a column. */
function arrange(stage, { panes, rows }) {
  if (!panes.length) return;
  const [, , width, height] = panes[0].whole;
  const inRows = (across) => [across, Math.ceil(panes.length / across), "row"];
  const each = panes.length / rows.length;
  const layouts =
    rows.length > 1 ? [inRows(each), [rows.length, each, "column"]] : panes.map((_, index) => inRows(index + 1));
  const scale = ([across, down]) => Math.min(stage.clientWidth / across / width, stage.clientHeight / down / height);
  const [across, down, flow] = layouts.sort((a, b) => scale(b) - scale(a))[0];
  stage.style.grid = `repeat(${down}, minmax(0, 1fr)) / repeat(${across}, minmax(0, 1fr))`;
  stage.style.gridAutoFlow = flow;
}

/** `step` moves to a neighbour. Returns a function that shows what a task described, or closes if given nothing. */
export function startOpened(step) {
  const dialog = one("dialog");
  const [stage, list] = [one(".stage", dialog), one(".listed", dialog)];
  let shown = { panes: [] };
  const zoom = startZoom(stage, () => shown.panes);

  const pick = (item) => change({ pick: item === current().pick ? "" : item }, true);
  function pickNext(by) {
    const items = all("[data-item]", list).map((each) => each.dataset.item);
    const at = items.indexOf(current().pick);
    if (items.length) change({ pick: items.at((at < 0 ? Math.min(by, 0) : at + by) % items.length) }, true);
  }
  const close = () => undo("open", "pick");
  const actions = {
    ArrowLeft: () => step(-1),
    ArrowRight: () => step(1),
    ArrowUp: () => pickNext(-1),
    ArrowDown: () => pickNext(1),
    " ": () => one("[value=' ']", dialog).setAttribute("aria-pressed", stage.classList.toggle("bare")),
    Escape: close,
    "+": () => zoom(1.5),
    "=": () => zoom(1.5),
    "-": () => zoom(1 / 1.5),
    0: () => zoom(),
  };

  addEventListener("keydown", (event) => {
    if (!dialog.open || !Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  });
  // Firefox presses a focused button when Space comes up, whatever was done when it went down.
  dialog.addEventListener("keyup", (event) => event.key === " " && event.preventDefault());
  dialog.addEventListener("close", () => current().open && !dialog.open && close());
  dialog.addEventListener("click", ({ target }) => {
    const item = target.closest("[data-item]")?.dataset.item;
    if (item === undefined) actions[target.closest("button")?.value]?.();
    else if (Number(item) < 0 || !target.closest(".earlier")) pick(item);
  });
  new ResizeObserver(() => {
    arrange(stage, shown);
    layOut(shown.panes);
  }).observe(stage);

  return (drawn) => {
    const before = shown;
    shown = { ...drawn, panes: drawn?.rows.flat().map((scene) => drawPane(scene, true)) ?? [] };
    fill(
      stage,
      shown.panes.map((each) => each.element),
    );
    if (!drawn) return dialog.close();
    fill(one(".caption", dialog), captionOf(drawn.caption));
    fill(
      list,
      drawn.list.slice(0, 2 * MOST_SHAPES).map((row) => listRow(row, drawn.pick)),
    );
    if (!dialog.open) dialog.showModal();
    arrange(stage, shown);
    for (const each of shown.panes) each.show(before.image === drawn.image ? before.panes[0]?.region : undefined);
    one("[aria-pressed=true]", list)?.scrollIntoView({ block: "nearest" });
  };
}
