// The opened image: large, with its caption and the list of what is on it.

import { all, fill, one } from "cocobridge/dom.js";
import { layOut } from "cocobridge/pane.js";
import { change, current } from "cocobridge/view.js";
import { startZoom } from "cocobridge/zoom.js";

/** `step` moves to a neighbour. Returns a function that shows what the viewer drew, or closes if given nothing. */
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
  const close = () => change({ open: "", pick: "" }, true);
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
  new ResizeObserver(() => layOut(shown.panes)).observe(stage);

  return (drawn) => {
    const before = shown;
    shown = drawn ?? { panes: [] };
    fill(
      stage,
      shown.panes.map((each) => each.element),
    );
    if (!drawn) return dialog.close();
    fill(one(".caption", dialog), drawn.caption);
    fill(list, drawn.list);
    stage.dataset.panes = drawn.panes.length;
    if (!dialog.open) dialog.showModal();
    for (const each of drawn.panes) each.show(before.image === drawn.image ? before.panes[0].region : each.whole);
    one("[aria-pressed=true]", list)?.scrollIntoView({ block: "nearest" });
  };
}
